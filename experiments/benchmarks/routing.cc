#include <ctime>
#include <deque>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/base/random.h"
#include "workers/live/live_io.h"
#include "workers/live/port_map.h"
#include "workers/tools/rig/memory_control_plane.h"
#include "workers/tools/rig/no_driver.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kRoutes = 1'000'000;
constexpr std::size_t kRoutedPackets = 2'000'000;
constexpr int kRoutingTurns = 15;
constexpr PortVlan kUplink(1);
constexpr std::array kGateways{"192.0.2.11", "192.0.2.12", "192.0.2.13", "192.0.2.14"};

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// It receives the same frames again in each turn, and sends them nowhere.
class ReplayingPort final : public Port {
 public:
  ReplayingPort() : Port({}) {}

  void load(std::span<const SmallFrame> frames) { frames_ = frames; }
  bool is_empty() const { return frames_.empty(); }

  std::size_t queue_count() const override { return 1; }
  std::size_t queue_depth() const override { return buffers_.size(); }
  MacAddress mac() const override { return {2, 0, 0, 0, 0, number()}; }
  std::size_t mtu() const override { return 1500; }

  std::size_t receive(CoreId /*core*/, QueueId queue, std::span<Packet> packets,
                      Nanos now) override {
    const std::size_t count = std::min(packets.size(), frames_.size());
    for (std::size_t i = 0; i < count; ++i) {
      SmallFrame& buffer = buffers_[received_ % kBuffers].frame;
      __builtin_prefetch(frames_.data() + i + 2 * kBatch);
      buffer = frames_[i];
      Packet& packet = packets[i];
      packet.data = buffer.data();
      packet.arrival = now;
      packet.sequence = sequence_number(queue, received_++);
      packet.length = packet.wire_length = sizeof(SmallFrame);
      packet.port = number();
    }
    frames_ = frames_.subspan(count);
    return count;
  }
  std::size_t backlog(QueueId /*queue*/) override { return is_empty() ? 0 : 1; }
  std::size_t transmit(CoreId /*core*/, Batch packets) override { return packets.size(); }
  bool has_sent_all_but(CoreId /*core*/, std::uint64_t /*recent*/) override { return true; }
  Losses losses(QueueId /*queue*/) override { return {}; }

 private:
  static constexpr std::size_t kBuffers = 1024;
  struct alignas(kCacheLine) Buffer {
    SmallFrame frame;
  };

  std::span<const SmallFrame> frames_;
  std::vector<Buffer> buffers_{kBuffers};
  std::uint64_t received_ = 0;
};

// Mostly /24s, as on the Internet, among the generator's destinations.
void add_full_table(Rib& rib) {
  Random random(1);
  const double start = cpu_seconds();
  for (std::size_t i = 0; i < kRoutes; ++i) {
    const std::uint64_t length = random.chance(0.6) ? 24 : 20 + random.below(4);
    const Be32 address{static_cast<std::uint32_t>((11U << 24U) + random.below(181U << 24U))};
    rib.add({.prefix = prefix_named(fmt::format("{}/{}", to_string(address), length)),
             .metric = static_cast<std::uint32_t>(i),
             .target = {.hops = {hop_via(kUplink, kGateways[random.below(kGateways.size())])}}},
            Rib::Place::kLast);
  }
  rib.publish();
  print_row("cpu_s to load the routes", cpu_seconds() - start);
}

// One core between two ports, with all of a live worker's path except the devices.
class LiveNat {
 public:
  explicit LiveNat(bool is_routed) {
    for (const PortId port : {0, 1}) {
      ports_[port].set_number(port);
      opened_.add(ports_[port]);
    }
    Config config = one_chain({nat_function()});
    config.ports = {{.name = "inside", .is_routed = is_routed},
                    {.name = "outside", .is_routed = is_routed}};
    if (is_routed) {
      route(config);
    } else {
      forwarding_ = std::make_unique<PortMap>(ports_.size(), config.chains);
    }
    queues_.emplace_back(0, opened_.ports);
    io_ = std::make_unique<LiveIo>(0, driver_, opened_, *forwarding_, queues_);
    engine_ = std::make_unique<Engine>(config, std::vector<Io*>{io_.get()}, dealt_evenly(config));
    forwarding_->serve(config, engine_->shared_state().chains);
  }

  // Returns the nanoseconds for each packet.
  double play(std::span<const SmallFrame> frames) {
    const std::uint64_t sent = io_->tx_ports().packets_out();
    ports_[0].load(frames);
    const double start = cpu_seconds();
    while (engine_->core(0).poll() || !ports_[0].is_empty()) continue;
    const double seconds = cpu_seconds() - start;
    if (io_->tx_ports().packets_out() != sent + frames.size())
      throw std::runtime_error("packets were dropped");
    return seconds * 1e9 / static_cast<double>(frames.size());
  }

 private:
  void route(Config& config) {
    config.ports[0].add(
        {.addresses = {"172.16.0.1/24"}, .routes = {{.to = "10.0.0.0/8", .via = {"172.16.0.2"}}}});
    config.ports[1].add(
        {.addresses = {"192.0.2.1/24"}, .routes = {{.to = "0.0.0.0/0", .via = {kGateways[0]}}}});
    auto kernel = std::make_unique<MemoryControlPlane>(opened_.ports);
    kernel->configure(config.ports);
    add_full_table(kernel->rib);
    kernel->answers_at_once = true;
    forwarding_ = std::make_unique<Router>(std::move(kernel), ports_.size());
  }

  std::array<ReplayingPort, 2> ports_;
  NoDriver driver_;
  Driver::Opened opened_;
  std::unique_ptr<Forwarding> forwarding_;
  std::deque<InputQueue> queues_;
  std::unique_ptr<LiveIo> io_;
  std::unique_ptr<Engine> engine_;
};

void compare_with_wire(std::size_t flows) {
  fmt::print("nat, {} flows over {} routes (measured)\n", flows, kRoutes);
  std::vector<SmallFrame> frames = uniform_frames(flows, kRoutedPackets);
  for (SmallFrame& frame : frames)
    header_at<EthernetHeader>(frame.data()).destination = {2, 0, 0, 0, 0, 0};
  const auto wire = std::make_unique<LiveNat>(false);
  const auto routed = std::make_unique<LiveNat>(true);
  wire->play(frames);
  routed->play(frames);
  Series on_wire;
  Series with_routes;
  for (int turn = 0; turn < kRoutingTurns; ++turn) {
    on_wire.add(wire->play(frames));
    with_routes.add(routed->play(frames));
  }
  print_row("cpu_ns_per_packet, as a wire", on_wire.median());
  print_row("cpu_ns_per_packet, routed", with_routes.median());
  print_row("routed rate over the wire's", (on_wire / with_routes).median());
}

}  // namespace

void routing() {
  for (const std::size_t flows : {1000, 100'000, 1'000'000}) compare_with_wire(flows);
}

}  // namespace flowshift::benchmarks
