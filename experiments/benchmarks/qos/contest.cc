#include "experiments/benchmarks/qos/contest.h"

#include <rte_mbuf.h>

#include <stdexcept>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/base/random.h"
#include "workers/live/dpdk/eal.h"
#include "workers/sched/cycle_clock.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kFrames = 1U << 20U;
constexpr unsigned kMbufRoom = RTE_PKTMBUF_HEADROOM + kCacheLine;
constexpr std::size_t kEalMib = 768;
constexpr Nanos kTurn = 300 * kMillisecond;
// Enough to empty every bucket that the traffic can empty, and then to fill the queues.
constexpr std::size_t kWarmingPackets = 32 * kSubscribers;
constexpr int kTurns = 5;

struct Score {
  Series in_mpps;
  Series out_mpps;
  Series mib;

  void play(const std::unique_ptr<Contestant>& contestant) {
    while (contestant->counts().in < kWarmingPackets) contestant->poll();
    const Counts before = contestant->counts();
    const double microseconds = static_cast<double>(run_for(*contestant, kTurn)) / kMicrosecond;
    in_mpps.add(static_cast<double>(contestant->counts().in - before.in) / microseconds);
    out_mpps.add(static_cast<double>(contestant->counts().out - before.out) / microseconds);
    mib.add(static_cast<double>(contestant->memory_bytes()) / 0x1p20);
  }

  void print(std::string_view name) const {
    fmt::print("  {:<40}{:10.2f}{:10.2f}{:10.1f}\n", name, in_mpps.median(), out_mpps.median(),
               mib.median());
  }

  static Nanos run_for(Contestant& contestant, Nanos duration) {
    const Nanos start = thread_cpu_time();
    Nanos used = 0;
    for (; used < duration; used = thread_cpu_time() - start) {
      for (int i = 0; i < 256; ++i) contestant.poll();
    }
    return used;
  }
};

void compare(Flood& flood, std::uint64_t rate) {
  // How rte_sched is driven changes its rate much, so it gets the best of several ways.
  constexpr auto kWays = std::to_array<std::pair<std::uint32_t, std::size_t>>(
      {{32, 0}, {32, 4096}, {64, 4096}, {64, 32'768}});
  Score ours;
  Score gateway;
  std::array<Score, kWays.size()> theirs;
  for (int turn = 0; turn < kTurns; ++turn) {
    ours.play(make_qos(flood, rate, false));
    gateway.play(make_qos(flood, rate, true));
    for (std::size_t i = 0; i < kWays.size(); ++i)
      theirs[i].play(make_rte_sched(flood, rate, kWays[i].first, kWays[i].second));
  }
  const double allowed = static_cast<double>(rate * kSubscribers) / (84 * 8) / 1e6;
  fmt::print("{} subscribers of {} kbps, who may send {:.1f} Mpps (measured)\n", kSubscribers,
             rate / 1000, allowed);
  fmt::print("  {:<40}{:>10}{:>10}{:>10}\n", "", "Mpps in", "Mpps out", "MiB");
  ours.print("qos");
  gateway.print("qos and bras");
  for (std::size_t i = 0; i < kWays.size(); ++i) {
    theirs[i].print(
        fmt::format("rte_sched, bursts of {}, backlog {}", kWays[i].first, kWays[i].second));
  }
  const Score& best = *std::ranges::max_element(
      theirs, {}, [](const Score& each) { return each.out_mpps.median(); });
  print_row("qos over the best rte_sched: packets in", (ours.in_mpps / best.in_mpps).median());
  print_row("packets out", (ours.out_mpps / best.out_mpps).median());
  print_row("memory", (ours.mib / best.mib).median());
}

}  // namespace

Flood::Flood()
    : frames_(uniform_frames(kSubscribers, kFrames)),
      pool_(rte_pktmbuf_pool_create("flood", kMostWaiting + 8192, RTE_MEMPOOL_CACHE_MAX_SIZE, 0,
                                    kMbufRoom, SOCKET_ID_ANY)) {
  if (pool_ == nullptr) throw std::runtime_error("cannot make packet buffers");
  Random random(1);
  for (SmallFrame& frame : frames_) {
    frame = with_tags(frame, {.outer = static_cast<std::uint16_t>(1 + random.below(kOuterTags)),
                              .inner = static_cast<std::uint16_t>(1 + random.below(kInnerTags))});
  }
}

Flood::~Flood() { rte_mempool_free(pool_); }

void Flood::receive(std::span<rte_mbuf*> mbufs) {
  if (rte_pktmbuf_alloc_bulk(pool_, mbufs.data(), mbufs.size()) != 0)
    throw std::runtime_error("out of packet buffers");
  for (rte_mbuf* mbuf : mbufs) {
    *rte_pktmbuf_mtod(mbuf, SmallFrame*) = frames_[next_++ % kFrames];
    mbuf->pkt_len = mbuf->data_len = sizeof(SmallFrame);
  }
}

void qos() {
  const Eal eal(kEalMib);
  Flood flood;
  for (const std::uint64_t rate : {1'000'000, 32'000}) compare(flood, rate);
}

}  // namespace flowshift::benchmarks
