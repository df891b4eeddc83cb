// peers_loop EAL_OPTIONS -- floor|nat|chain FLOWS
//
// The least that a DPDK program can do. `floor` only touches a line of each packet's flow, whose
// place it knows. The others find the flow by rte_hash. They check only what they need of a packet,
// and never end a flow.

#include <rte_ethdev.h>
#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <rte_malloc.h>

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "experiments/peers/network.h"
#include "workers/base/reservation.h"
#include "workers/net/checksum.h"
#include "workers/net/flow_key.h"

namespace flowshift::peers {
namespace {

constexpr std::size_t kBurst = RTE_HASH_LOOKUP_BULK_MAX;
using Burst = std::span<rte_mbuf*>;

UdpFrame& frame_of(rte_mbuf* mbuf) { return *rte_pktmbuf_mtod(mbuf, UdpFrame*); }

template <typename T>
T* allocate(std::size_t count) {
  void* memory = rte_zmalloc(nullptr, count * sizeof(T), kCacheLine);
  if (memory == nullptr) rte_exit(EXIT_FAILURE, "no memory for the flows\n");
  return static_cast<T*>(memory);
}

class Floor {
 public:
  explicit Floor(std::size_t flows) : lines_(allocate<Line>(flows)) {}

  void process(Burst mbufs) {
    std::array<Line*, kBurst> lines;
    for (std::size_t i = 0; i < mbufs.size(); ++i) {
      lines[i] = &lines_[frame_of(mbufs[i]).ip.source.value() - kFirstClient];
      __builtin_prefetch(lines[i], 1);
    }
    for (Line* line : std::span(lines).first(mbufs.size())) ++line->packets;
  }

 private:
  struct alignas(kCacheLine) Line {
    std::uint64_t packets;
  };

  Line* lines_;
};

// With `kWholeChain`, it also has a firewall rule, a backend and counters for each flow.
template <bool kWholeChain>
class Translator {
 public:
  explicit Translator(std::size_t flows) {
    // Two keys for each flow, in a table at most 80% full.
    const rte_hash_parameters parameters{.name = "flows",
                                         .entries = static_cast<std::uint32_t>(flows * 5 / 2),
                                         .key_len = sizeof(Key),
                                         .hash_func = hash_of};
    table_ = rte_hash_create(&parameters);
    if (table_ == nullptr) rte_exit(EXIT_FAILURE, "no memory for the table\n");
    states_ = allocate<State>(parameters.entries);
  }

  void process(Burst mbufs) {
    std::array<Key, kBurst> keys;
    std::array<const void*, kBurst> pointers;
    std::array<std::int32_t, kBurst> places;
    for (std::size_t i = 0; i < mbufs.size(); ++i) {
      keys[i] = key_of(frame_of(mbufs[i]));
      pointers[i] = &keys[i];
    }
    rte_hash_lookup_bulk(table_, pointers.data(), mbufs.size(), places.data());
    for (std::size_t i = 0; i < mbufs.size(); ++i) {
      if (places[i] < 0) places[i] = open(keys[i]);
      __builtin_prefetch(&states_[places[i]], 1);
    }
    const auto now = static_cast<std::uint32_t>(rte_rdtsc() >> 20U);
    for (std::size_t i = 0; i < mbufs.size(); ++i) {
      State& state = states_[places[i]];
      state.last_seen = now;
      rewrite(frame_of(mbufs[i]), state.rewritten);
      if constexpr (kWholeChain) {
        ++state.packets;
        state.bytes += mbufs[i]->pkt_len;
      }
    }
  }

 private:
  struct Key {
    Tuple4 tuple;
    std::uint32_t protocol;
  };
  struct State {
    Tuple4 rewritten;
    std::uint32_t last_seen;
    std::uint64_t packets;
    std::uint64_t bytes;
  };

  static std::uint32_t hash_of(const void* key, std::uint32_t /*length*/, std::uint32_t seed) {
    const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(*static_cast<const Key*>(key));
    return rte_hash_crc_8byte(words[1], rte_hash_crc_8byte(words[0], seed));
  }

  static Key key_of(const UdpFrame& frame) {
    if (frame.ethernet.type != Be16{ether_type::kIpv4} || frame.ip.version_and_length != 0x45) {
      rte_exit(EXIT_FAILURE, "not plain IPv4\n");
    }
    return {.tuple = {frame.ip.source, frame.ip.destination, frame.udp.ports},
            .protocol = frame.ip.protocol};
  }

  [[gnu::noinline]] std::int32_t open(const Key& key) {
    if (const std::int32_t place = rte_hash_lookup(table_, &key); place >= 0) return place;
    if (kWholeChain && key.tuple.ports.destination == Be16{kDeniedPort})
      rte_exit(EXIT_FAILURE, "denied\n");
    Key reply = key;
    reply.tuple.source = Be32{kFirstOutside + opened_ % kOutsideAddresses};
    reply.tuple.ports.source = Be16{static_cast<std::uint16_t>(1024 + opened_ / kOutsideAddresses)};
    if (kWholeChain) reply.tuple.destination = Be32{kFirstBackend + opened_ % kBackends};
    ++opened_;
    const Tuple4 rewritten = std::exchange(reply.tuple, reply.tuple.reversed());
    const std::int32_t back = rte_hash_add_key(table_, &reply);
    const std::int32_t place = rte_hash_add_key(table_, &key);
    if (back < 0 || place < 0) rte_exit(EXIT_FAILURE, "the table is full\n");
    states_[back].rewritten = key.tuple.reversed();
    states_[place].rewritten = rewritten;
    return place;
  }

  static void rewrite(UdpFrame& frame, Tuple4 to) {
    Checksum change;
    change.replace(std::exchange(frame.ip.source, to.source), to.source);
    if constexpr (kWholeChain) {
      change.replace(std::exchange(frame.ip.destination, to.destination), to.destination);
    }
    frame.ip.checksum = change.applied_to(frame.ip.checksum);
    change.replace(std::exchange(frame.udp.ports.source, to.ports.source), to.ports.source);
    if (frame.udp.checksum != Be16{0}) frame.udp.checksum = change.applied_to(frame.udp.checksum);
  }

  rte_hash* table_;
  State* states_;
  std::uint32_t opened_ = 0;
};

template <typename Stage>
[[noreturn]] void forward(Stage stage) {
  constexpr std::uint16_t kDescriptors = 1024;
  rte_mempool* pool =
      rte_pktmbuf_pool_create("packets", 8191, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): DPDK wants unused fields zeroed.
  const rte_eth_conf settings{};
  if (pool == nullptr || rte_eth_dev_configure(0, 1, 1, &settings) != 0 ||
      rte_eth_rx_queue_setup(0, 0, kDescriptors, 0, nullptr, pool) != 0 ||
      rte_eth_tx_queue_setup(0, 0, kDescriptors, 0, nullptr) != 0 || rte_eth_dev_start(0) != 0) {
    rte_exit(EXIT_FAILURE, "cannot start the port\n");
  }
  for (std::array<rte_mbuf*, kBurst> mbufs{};;) {
    const std::uint16_t count = rte_eth_rx_burst(0, 0, mbufs.data(), kBurst);
    if (count == 0) continue;
    stage.process({mbufs.data(), count});
    const std::uint16_t sent = rte_eth_tx_burst(0, 0, mbufs.data(), count);
    if (sent != count) rte_pktmbuf_free_bulk(&mbufs[sent], count - sent);
  }
}

}  // namespace
}  // namespace flowshift::peers

int main(int argc, char** argv) {
  using namespace flowshift::peers;
  const int used = rte_eal_init(argc, argv);
  if (used < 0 || argc - used != 3) rte_exit(EXIT_FAILURE, "expected a stage and its flows\n");
  const std::string_view stage = argv[used + 1];
  const std::size_t flows = std::strtoull(argv[used + 2], nullptr, 10);
  if (stage == "floor") forward(Floor(flows));
  if (stage == "nat") forward(Translator<false>(flows));
  forward(Translator<true>(flows));
}
