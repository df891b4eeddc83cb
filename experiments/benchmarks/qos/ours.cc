// The whole engine, with its lookup and its telemetry, around `qos`.

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <fstream>

#include "experiments/benchmarks/qos/contest.h"
#include "workers/engine/engine.h"
#include "workers/live/dpdk/mbufs.h"
#include "workers/sched/thread_io.h"

namespace flowshift::benchmarks {
namespace {

std::size_t resident_bytes() {
  malloc_trim(0);
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

Config config_for(std::uint64_t rate, bool with_bras) {
  Config config = one_chain({{.type = "qos",
                              .arguments_json = fmt::format(
                                  R"({{"subscribers": {{"outer": "1-{}", "inner": "1-{}"}},
          "rate": "{}bps", "plans": {{"all": {{"rate": "{}bps", "burst": "{}B"}}}}, "buffers": {},
          "classes": [{{"name": "a", "dscp": {}}}, {{"name": "b", "dscp": {}}}, {{"name": "c", "dscp": {}}}]}})",
                                  kOuterTags, kInnerTags, kPortBitsPerSecond, rate, kBurstBytes,
                                  kMostWaiting, kClassDscps[0], kClassDscps[1], kClassDscps[2])}});
  config.chains[0].shard_key = ShardKey::kSubscriber;
  if (with_bras) {
    config.chains[0].functions.push_back(
        {.type = "bras", .arguments_json = R"({"address": "192.0.2.1",
          "peer": "192.0.2.2", "mac": "02:00:00:00:00:01", "next_hop": "02:00:00:00:00:02"})"});
  }
  return config;
}

class Ours final : public Contestant, ThreadIo {
 public:
  Ours(Flood& flood, const Config& config)
      : flood_(&flood), engine_(config, {this}, dealt_evenly(config)) {}
  Ours(const Ours&) = delete;
  Ours& operator=(const Ours&) = delete;
  ~Ours() override {
    engine_.shared_state().set_rx_states(RxState::kClosing);
    while (engine_.core(0).poll()) {
    }
  }

  void poll() override { engine_.core(0).poll(); }
  Counts counts() const override {
    return {.in = received_, .out = engine_.shared_state().core_context(0).stats.packets_out.get()};
  }
  std::size_t memory_bytes() const override { return resident_bytes() - resident_before_; }

 private:
  std::size_t receive(QueueId /*queue*/, std::span<Packet> packets) override {
    std::array<rte_mbuf*, kBatch> room;
    const std::span mbufs(room.data(), packets.size());
    flood_->receive(mbufs);
    describe(mbufs, packets.data(), 0, latest(), received_);
    for (Packet& packet : packets) packet.port = 0;
    received_ += packets.size();
    return packets.size();
  }
  std::size_t transmit(const TxBatch& packets) override {
    std::array<rte_mbuf*, kBatch> mbufs;
    std::ranges::transform(packets, mbufs.begin(), [](const Packet* packet) {
      return static_cast<rte_mbuf*>(packet->buffer);
    });
    rte_pktmbuf_free_bulk(mbufs.data(), packets.size());
    return packets.size();
  }
  void discard(const Packet& packet) override {
    rte_pktmbuf_free(static_cast<rte_mbuf*>(packet.buffer));
  }
  bool reshape(const Packet& packet, const Extent& to) override { return reshape_mbuf(packet, to); }
  Nanos next_arrival(QueueId /*queue*/) override { return 0; }

  Flood* flood_;
  std::uint64_t received_ = 0;
  std::size_t resident_before_ = resident_bytes();
  Engine engine_;
};

}  // namespace

std::unique_ptr<Contestant> make_qos(Flood& flood, std::uint64_t bits_per_second, bool with_bras) {
  return std::make_unique<Ours>(flood, config_for(bits_per_second, with_bras));
}

}  // namespace flowshift::benchmarks
