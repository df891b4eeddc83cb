#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "workers/engine/engine.h"
#include "workers/host/cluster_links.h"
#include "workers/host/port_handover.h"
#include "workers/host/port_status.h"
#include "workers/host/reta.h"
#include "workers/host/smart_nic.h"

namespace flowshift {

struct QueueStatus {
  std::uint64_t delivered = 0;  // To the engine.
  std::uint64_t missed = 0;     // Dropped because the queue was full.
  std::uint64_t backlog = 0;
  std::uint64_t too_long = 0;  // Dropped because no port could send them.
  std::uint64_t screened = 0;  // Dropped by the host, which names the reasons in its HostTotals.
  std::uint64_t missed_regular = 0;  // Of `missed`, those that a live port knows to be regular.
};

// The count of a host that drops packets itself, even some that it took from the engine.
struct HostTotals {
  std::uint64_t packets_out = 0;
  std::uint64_t bytes_out = 0;
  std::vector<std::pair<std::string_view, std::uint64_t>> dropped;
  // Packets that were for the host itself. They are in no QueueStatus.
  std::vector<std::pair<std::string_view, std::uint64_t>> local;
};

struct Failure {
  std::string message;
  bool bad_input = false;
};

struct InputStatus {
  // No more packets will be delivered, and the counts below are final.
  bool ended = false;
  // The input waits for the engine, so full queues say nothing about load.
  bool back_pressure = false;
  std::vector<QueueStatus> queues;
  std::optional<double> progress;
  std::vector<std::string> warnings;
  std::optional<Failure> failure;
  std::optional<HostTotals> totals;
  // Of packets that a SmartNIC forwarded, where it can tell. See CoreStats::latency_index().
  std::span<const Histogram> nic_latencies;
};

// What gives an engine its packets, clock and threads. The agent calls it from one thread at a
// time, in the order below.
class Host : public PortHandover {
 public:
  virtual ~Host() = default;

  // One Io for each core. The host may adjust the configuration's buffers and hash.
  virtual std::vector<Io*> prepare(Config& config) = 0;
  virtual std::size_t queue_count() const = 0;
  // Null if the port has none. With one, there is a queue for each core.
  virtual Reta* reta() { return nullptr; }
  // Null if the configuration asks for none, or there is none. It lasts until halt().
  virtual SmartNic* smart_nic() { return nullptr; }
  virtual std::string why_no_smart_nic() const {
    return "this worker opens no ports of its own, so it cannot use a SmartNIC";
  }
  // Null for a host that cannot be in a cluster. It lasts until halt().
  virtual ClusterLinks* cluster_links() { return nullptr; }
  // For packets that come with one tuple and leave with another. Nothing if they need a core now.
  virtual std::optional<Hop> hop_for(const Tuple4& /*before*/, const Tuple4& /*after*/) {
    return Hop{};
  }
  // Begins to poll the cores and to deliver packets.
  virtual void start(Engine& engine) = 0;
  virtual void stop_input() = 0;
  // Stops polling the cores and finishes the output. The engine may be destroyed afterwards.
  virtual void halt() = 0;

  // For a change of chains, between start() and halt(). The first throws if the host cannot take
  // them. The ports stay open while no core is polled.
  virtual void check_change(const Config& /*config*/) const {
    throw std::invalid_argument("only a worker on live ports can change its chains");
  }
  // All of it or nothing. Throws std::invalid_argument.
  virtual void change_routes(const Config& /*config*/) {}
  virtual void suspend() {}
  virtual void resume(Engine& /*engine*/) {}

  // At any time.
  virtual InputStatus input() = 0;
  // Empty for a host without live ports of its own.
  virtual std::vector<PortStatus> ports() { return {}; }
  virtual std::vector<Gauge> gauges() { return {}; }
  virtual Nanos now() const = 0;
  virtual double cycles_per_ns() const = 0;

  // A simulated host's clock stands still, and its cores with it, except inside run_for().
  virtual bool is_simulated() const { return false; }
  virtual void run_for(Nanos /*duration*/) {}
  // How long the controller is taken to need for an answer, while that clock stood still.
  virtual Nanos controller_delay() const { return 0; }
};

}  // namespace flowshift
