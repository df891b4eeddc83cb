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
#include <atomic>
#include <cstdlib>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "experiments/peers/frames.h"
#include "experiments/peers/network.h"
#include "workers/base/random.h"
#include "workers/sched/cycle_clock.h"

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
  // Percentages of the packets. The first turn has none of these, since it opens the flows.
  std::uint8_t replies;
  std::uint8_t new_flows;
  std::uint8_t denied;
  Framing framing;
  bool has_second_core;  // Then only the receiving thread is timed.
};

// The counts are since the start.
struct Score {
  Nanos cpu_time;
  std::uint64_t due;  // The packets that should have been sent.
  std::uint64_t sent;
  // The rest are of the untimed packets.
  std::uint64_t requests;
  std::uint64_t translated;
  std::uint64_t balanced;
  std::uint64_t lost_replies;  // They left with another tuple than their client expects.
  std::uint64_t leaked;        // They should have been denied.
  std::uint64_t wrong_checksums;
};

Tuple4 request_of(std::uint32_t flow, std::uint16_t port = kServerPort) {
  return {.source = Be32{kFirstClient + flow},
          .destination = Be32{kServer},
          .ports = {.source = Be16{static_cast<std::uint16_t>(flow * 40'503U >> 8U | 0x8000U)},
                    .destination = Be16{port}}};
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
  }

  // Buffers come and go in bulk, as with a NIC's vector driver. net_null's own way costs more than
  // some contenders do.
  std::size_t receive(std::span<rte_mbuf*> mbufs) {
    if (next_ == end_) [[unlikely]]
      begin_stretch();
    const std::size_t count = std::min<std::size_t>(mbufs.size(), end_ - next_);
    if (rte_mempool_get_bulk(pool_, reinterpret_cast<void**>(mbufs.data()), count) != 0) return 0;
    const Header* headers = std::exchange(next_, next_ + count);
    const Frames frames = frames_;
    for (std::size_t i = 0; i < count; ++i) {
      __builtin_prefetch(&headers[i + kHeadersAhead], 0, 0);
      rte_mbuf& mbuf = *mbufs[i];
      mbuf.data_off = RTE_PKTMBUF_HEADROOM;
      mbuf.pkt_len = mbuf.data_len = headers[i].length;
      frames.write(headers[i], rte_pktmbuf_mtod(&mbuf, std::uint8_t*));
    }
    return count;
  }

  void transmit(std::span<rte_mbuf*> mbufs) {
    if (turn_.has_second_core && std::this_thread::get_id() != receiver_) {
      sent_elsewhere_ += mbufs.size();
    } else {
      score_.sent += mbufs.size();
      if (!is_timing_)
        std::ranges::for_each(mbufs, [this](const rte_mbuf* each) { inspect(*each); });
    }
    rte_mempool_put_bulk(pool_, reinterpret_cast<void**>(mbufs.data()), mbufs.size());
  }

 private:
  static constexpr std::size_t kHeadersAhead = 128;

  void inspect(const rte_mbuf& mbuf) {
    const auto* frame = rte_pktmbuf_mtod(&mbuf, const std::uint8_t*);
    const Header header = frames_.read(frame);
    const Tuple4& tuple = header.tuple;
    if (!frames_.has_right_checksums(frame, mbuf.pkt_len)) ++score_.wrong_checksums;
    if (header.role == Role::kDenied) ++score_.leaked;
    if (header.role == Role::kReply && tuple != request_of(header.flow).reversed())
      ++score_.lost_replies;
    if (header.role != Role::kRequest) return;
    ++score_.requests;
    if (tuple.source.value() - kFirstOutside < kOutsideAddresses) ++score_.translated;
    if (tuple.destination.value() - kFirstBackend < kBackends) ++score_.balanced;
    if (header.flow < as_sent_.size()) as_sent_[header.flow] = tuple;
  }

  // Before the turn, so that every kind of traffic costs the feed the same while it is timed.
  void prepare_headers() {
    frames_ = Frames(turn_.framing);
    if (flows_ == 0) as_sent_.resize(flows_ = turn_.untimed);
    const bool opens = turn_.first == 0;
    // A flow's first reply changes its state, and so belongs to opening it.
    const bool answers = opens && ++openings_ == 2 && turn_.replies != 0;
    headers_.clear();
    for (const Cue cue : std::span(script_ + turn_.first, turn_.untimed + turn_.timed)) {
      const std::uint64_t draw = opens ? 100 : random_.below(100);
      const std::uint32_t flow = draw < turn_.new_flows ? flows_++ : cue.flow;
      Role role = draw < turn_.denied ? Role::kDenied : Role::kRequest;
      if (answers || draw < turn_.replies) role = Role::kReply;
      const Tuple4 tuple =
          role == Role::kReply
              ? as_sent_[flow].reversed()
              : request_of(flow, role == Role::kDenied ? kDeniedPort : kServerPort);
      headers_.push_back(frames_.header_for(tuple, flow, role, 8 * cue.size - RTE_ETHER_CRC_LEN));
      if (role != Role::kDenied) ++score_.due;
    }
    headers_.resize(headers_.size() + kHeadersAhead);
  }

  // Usually the process's, so that a contender's other threads count too.
  Nanos cpu_time() const {
    return read_clock(turn_.has_second_core ? CLOCK_THREAD_CPUTIME_ID : CLOCK_PROCESS_CPUTIME_ID);
  }

  [[gnu::noinline]] void begin_stretch() {
    if (turn_.timed != 0 && !is_timing_) {
      end_ += turn_.timed;
      is_timing_ = true;
      began_ = cpu_time();
      return;
    }
    score_.cpu_time = cpu_time() - began_;
    score_.sent += sent_elsewhere_.exchange(0);
    is_timing_ = false;
    receiver_ = std::this_thread::get_id();
    if (send(socket_, &score_, sizeof(score_), MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(socket_, &turn_, sizeof(turn_), 0)) != sizeof(turn_)) {
      std::_Exit(EXIT_SUCCESS);
    }
    cpu_set_t cpus{};
    CPU_SET(turn_.cpu, &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
    prepare_headers();
    next_ = headers_.data();
    end_ = next_ + turn_.untimed;
  }

  rte_mempool* pool_;
  int socket_;
  const Cue* script_;
  Frames frames_;
  std::vector<Header> headers_;
  const Header* next_ = nullptr;
  const Header* end_ = nullptr;
  std::vector<Tuple4> as_sent_;  // By flow, so that it can be answered.
  std::uint32_t flows_ = 0;
  unsigned openings_ = 0;
  Random random_{1};
  std::thread::id receiver_;
  std::atomic<std::uint64_t> sent_elsewhere_ = 0;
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
  static const void* first_queue = rte_eth_fp_ops[port].rxq.data[0];
  rte_eth_fp_ops[port].rx_pkt_burst = [](void* queue, rte_mbuf** mbufs, std::uint16_t most) {
    return static_cast<std::uint16_t>(queue == first_queue ? feed.receive({mbufs, most}) : 0);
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
