#pragma once

#include "workers/engine/cluster/host_routes.h"
#include "workers/engine/receiver.h"

namespace flowshift {

// A core's part in a cluster, between polls: it puts new HostRoutes in force, and answers barriers.
class RouteFollower {
 public:
  RouteFollower(SharedState& shared_state, CoreId self, Receiver& receiver, Owner& owner,
                Executor& executor, RingWriter& ring_writer);

  bool is_due() const { return routes_ != nullptr && (!has_begun_ || routes_->is_changing.load()); }
  // True if it made progress.
  bool step();
  // It has a step to take, which nothing will signal.
  bool is_waiting() const { return is_waiting_ && is_due(); }

 private:
  bool follow_route(ShardId id);
  std::size_t release(ShardId id);
  void pass_receive_barrier(ReceiveQueue& queue);
  void pass_transmit_barrier();

  SharedState* shared_state_;
  HostRoutes* routes_;
  CoreId self_;
  Io* io_;
  Receiver* receiver_;
  Owner* owner_;
  Executor* executor_;
  RingWriter* ring_writer_;
  bool has_begun_ = false;
  bool is_waiting_ = false;
  std::uint64_t transmit_barrier_ = 0;
  std::uint64_t sent_before_barrier_ = 0;
};

}  // namespace flowshift
