#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "workers/base/counter.h"
#include "workers/host/host.h"
#include "workers/live/forwarding.h"
#include "workers/live/port.h"

namespace flowshift {

// One of the engine's receive queues: the queue of that number on every port that has one, read in
// turn.
class alignas(kCacheLine) InputQueue {
 public:
  InputQueue(QueueId id, std::span<Port* const> ports);

  // For its reader; see Io.
  std::size_t receive(CoreId core, std::span<Packet> packets, Forwarding& forwarding,
                      TxPorts& tx_ports, Nanos now);
  Nanos next_arrival(Nanos now) const;
  bool is_nearly_full() const;
  std::size_t depth() const { return depth_; }
  std::uint64_t extra_segments();

  // For the control thread. A stopped queue still delivers what it holds, and then ends.
  void stop() { stopped_.store(true, std::memory_order_relaxed); }
  bool has_ended() const { return ended_.load(std::memory_order_acquire); }
  // While no core reads it: the priority class is no longer the one that the ports steer by.
  void distrust_steering();
  void count_losses();
  QueueStatus status() const;
  // Adds its share to the port's counts.
  void describe(PortId port, PortStatus& status) const;

 private:
  std::size_t read_ports(CoreId core, std::span<Packet> packets, Nanos now);
  std::uint64_t frames_read();
  void measure_backlog(Nanos now);

  QueueId id_;
  std::vector<Port*> ports_;
  std::size_t depth_ = 0;
  std::atomic<bool> stopped_{false};
  Losses losses_;
  std::array<std::uint64_t, kMaxPorts> lost_by_port_{};
  bool is_steering_current_ = true;
  std::uint64_t regular_before_change_ = 0;

  // Written by the reader.
  std::size_t first_port_ = 0;
  std::uint64_t extra_segments_ = 0;
  std::optional<std::uint64_t> frames_at_stop_;
  Nanos last_arrival_ = 0;
  Nanos last_measured_ = 0;
  Counter delivered_;
  Counter screened_;
  Counter backlog_;
  std::array<Counter, kMaxPorts> read_by_port_;
  std::atomic<bool> ended_{false};
};

}  // namespace flowshift
