// Preloaded into any DPDK program, this takes over its net_null port: it delivers scripted packets,
// checks what comes back, and times it. So every contender runs unchanged, under one instrument.
// Between turns the polling thread sleeps here. feed.py is the other end.

#include <dlfcn.h>
#include <fcntl.h>
#include <rte_ethdev.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string>
#include <utility>

#include "experiments/peers/network.h"
#include "workers/packet/checksum.h"
#include "workers/threads/cycle_clock.h"

namespace flowshift::peers {
namespace {

// A packet of the script.
struct Cue {
  std::uint32_t flow : 24;
  std::uint32_t size : 8;  // The frame's length with its check sequence, in units of 8 bytes.
};

struct Turn {
  std::uint64_t first;    // In the script.
  std::uint64_t untimed;  // These warm the caches, and are inspected as they leave.
  std::uint64_t timed;
  std::uint64_t cpu;
};

// The counts are since the start.
struct Score {
  Nanos cpu_time;
  std::uint64_t sent;
  std::uint64_t inspected;
  std::uint64_t translated;
  std::uint64_t balanced;
};

UdpFrame blank_frame() {
  UdpFrame frame{};
  frame.ethernet.destination = {2, 0, 0, 0, 0, 2};
  frame.ethernet.source = {2, 0, 0, 0, 0, 1};
  frame.ethernet.type = Be16{ether_type::kIpv4};
  frame.ip.version_and_length = 0x45;
  frame.ip.time_to_live = 64;
  frame.ip.protocol = protocol::kUdp;
  frame.ip.destination = Be32{kServer};
  frame.udp.ports.destination = Be16{443};
  frame.udp.checksum = Be16{0x1234};  // Not zero, so that it has to be updated.
  return frame;
}

class Feed {
 public:
  Feed(const std::string& folder, rte_mempool* pool)
      : pool_(pool), socket_(socket(AF_UNIX, SOCK_SEQPACKET, 0)) {
    const int file = open((folder + "/../script").c_str(), O_RDONLY);
    script_ = static_cast<const Cue*>(
        mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0));
    sockaddr_un address{.sun_family = AF_UNIX};
    (folder + "/turns").copy(address.sun_path, sizeof(address.sun_path) - 1);
    if (script_ == MAP_FAILED ||
        connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
      rte_exit(EXIT_FAILURE, "no feed at %s\n", folder.c_str());
    }
    blank_sum_.add({reinterpret_cast<const std::uint8_t*>(&blank_.ip), sizeof(blank_.ip)});
  }

  // Buffers come and go in bulk, as with a NIC's vector driver. net_null's own way costs more than
  // some contenders do.
  std::size_t receive(std::span<rte_mbuf*> mbufs) {
    if (next_ == end_) [[unlikely]]
      begin_stretch();
    const std::size_t count = std::min<std::size_t>(mbufs.size(), end_ - next_);
    if (rte_mempool_get_bulk(pool_, reinterpret_cast<void**>(mbufs.data()), count) != 0) return 0;
    const Cue* cues = std::exchange(next_, next_ + count);
    __builtin_prefetch(cues + kCuesAhead);
    __builtin_prefetch(cues + kCuesAhead + 16);
    const UdpFrame blank = blank_;
    const Checksum blank_sum = blank_sum_;
    for (std::size_t i = 0; i < count; ++i) write(cues[i], blank, blank_sum, *mbufs[i]);
    return count;
  }

  void transmit(std::span<rte_mbuf*> mbufs) {
    score_.sent += mbufs.size();
    if (!is_timing_) inspect(mbufs);
    rte_mempool_put_bulk(pool_, reinterpret_cast<void**>(mbufs.data()), mbufs.size());
  }

 private:
  static constexpr std::size_t kCuesAhead = 256;

  void inspect(std::span<rte_mbuf*> mbufs) {
    for (const rte_mbuf* mbuf : mbufs) {
      const Ipv4Header& ip = rte_pktmbuf_mtod(mbuf, const UdpFrame*)->ip;
      ++score_.inspected;
      if (ip.source.value() - kFirstOutside < kOutsideAddresses) ++score_.translated;
      if (ip.destination.value() - kFirstBackend < kBackends) ++score_.balanced;
    }
  }

  // Only the headers: a NIC would write the rest at no cost to the core.
  static void write(Cue cue, const UdpFrame& blank, Checksum sum, rte_mbuf& mbuf) {
    const auto length = static_cast<std::uint16_t>(8 * cue.size - RTE_ETHER_CRC_LEN);
    const Be16 ip_length{static_cast<std::uint16_t>(length - sizeof(EthernetHeader))};
    const Be32 client{kFirstClient + cue.flow};
    mbuf.data_off = RTE_PKTMBUF_HEADROOM;
    UdpFrame& frame = *rte_pktmbuf_mtod(&mbuf, UdpFrame*) = blank;
    frame.ip.total_length = ip_length;
    frame.ip.source = client;
    frame.ip.checksum = sum.add(ip_length).add(client).field();
    frame.udp.ports.source = Be16{static_cast<std::uint16_t>(cue.flow * 40'503U >> 8U | 0x8000U)};
    frame.udp.length = Be16{static_cast<std::uint16_t>(ip_length.value() - sizeof(Ipv4Header))};
    mbuf.pkt_len = mbuf.data_len = length;
  }

  // The process's time is taken, so that a contender's other threads count too.
  [[gnu::noinline]] void begin_stretch() {
    if (turn_.timed != 0 && !is_timing_) {
      end_ += turn_.timed;
      is_timing_ = true;
      began_ = read_clock(CLOCK_PROCESS_CPUTIME_ID);
      return;
    }
    score_.cpu_time = read_clock(CLOCK_PROCESS_CPUTIME_ID) - began_;
    is_timing_ = false;
    if (send(socket_, &score_, sizeof(score_), MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(socket_, &turn_, sizeof(turn_), 0)) != sizeof(turn_)) {
      std::_Exit(EXIT_SUCCESS);
    }
    cpu_set_t cpus{};
    CPU_SET(turn_.cpu, &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
    next_ = script_ + turn_.first;
    end_ = next_ + turn_.untimed;
  }

  rte_mempool* pool_;
  int socket_;
  const Cue* script_;
  const Cue* next_ = nullptr;
  const Cue* end_ = nullptr;
  UdpFrame blank_ = blank_frame();
  Checksum blank_sum_;
  Turn turn_{};
  Score score_{};
  Nanos began_ = 0;
  bool is_timing_ = false;
};

void take_over(std::uint16_t port, const std::string& folder) {
  rte_mbuf* sample = nullptr;
  if (rte_eth_rx_burst(port, 0, &sample, 1) != 1) rte_exit(EXIT_FAILURE, "not a net_null port\n");
  static Feed feed(folder, sample->pool);
  rte_pktmbuf_free(sample);
  rte_eth_fp_ops[port].rx_pkt_burst = [](void* /*queue*/, rte_mbuf** mbufs, std::uint16_t most) {
    return static_cast<std::uint16_t>(feed.receive({mbufs, most}));
  };
  rte_eth_fp_ops[port].tx_pkt_burst = [](void* /*queue*/, rte_mbuf** mbufs, std::uint16_t count) {
    feed.transmit({mbufs, count});
    return count;
  };
}

}  // namespace
}  // namespace flowshift::peers

extern "C" [[gnu::visibility("default")]] int rte_eth_dev_start(std::uint16_t port) {
  const int result = reinterpret_cast<int (*)(std::uint16_t)>(dlsym(RTLD_NEXT, __func__))(port);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets the environment.
  const char* folder = std::getenv("FLOWSHIFT_FEED");
  if (result == 0 && folder != nullptr) flowshift::peers::take_over(port, folder);
  return result;
}
