#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/base/time.h"
#include "workers/nf/context.h"
#include "workers/nf/packet.h"
#include "workers/nf/types.h"

namespace flowshift {

enum class Work : std::uint8_t {
  kCacheHit,
  kLookup,
  kTagCheck,
  kClassify,
  kOpen,
  kRingPush,
  kRingPop,
  kTakeCore
};

constexpr bool is_nearly_full(std::size_t backlog, std::size_t capacity) {
  return backlog > capacity - capacity / 8;
}

// Vector drivers round down what is asked of them, so a busy queue may not quite fill a batch.
constexpr bool is_full_burst(std::size_t count, std::size_t batch) { return 4 * count > 3 * batch; }

// All that one core needs from its host. Only that core calls it, except for wake(). No call may
// block, lock or allocate.
class Io : public FunctionHost {
 public:
  virtual Nanos now() = 0;
  // Since the Unix epoch, for logs. A replay keeps the trace's time. Any thread may ask.
  virtual Nanos time_of_day() { return real_time(); }
  Nanos time_of(const Packet& /*packet*/) override { return time_of_day(); }
  // The clock by which flows and fragments age. No packet that has yet to be received is earlier.
  // Any thread may ask.
  virtual Nanos flow_time() { return now(); }
  // The same for each of the packets, which are being looked up at `now` on the host's clock.
  virtual void flow_times(Batch packets, Nanos now, Millis* times) {
    std::fill_n(times, packets.size(), to_millis(now));
  }
  // Asked of a packet that a later one of its flow has overtaken: whether they reached the port in
  // that order.
  virtual bool came_out_of_order(const Packet& /*packet*/) { return false; }

  // Asked of a flow's first packet: the host gives the flow priority, whatever the filter says.
  virtual bool is_marked(const Packet& /*packet*/) { return false; }

  // Fills in the host's fields of up to packets.size() packets. One core at a time reads a queue.
  virtual std::size_t receive(QueueId queue, std::span<Packet> packets) = 0;
  // What the core calls. `burst` points to the descriptors in `own`, unless the host has one in
  // each buffer and points it to those. In that case the host must not reuse a buffer that this
  // core has sent or dropped until the poll has ended.
  virtual std::size_t receive_burst(QueueId queue, std::span<Packet> own,
                                    std::span<Packet*> /*burst*/) {
    return receive(queue, own);
  }
  // When to look at an empty queue again: kNever if the host wakes its reader on arrival.
  virtual Nanos next_arrival(QueueId queue) = 0;
  // Once this many frames have been read from a queue, so have all that it held at the start.
  // Only a port with a RETA, or in a cluster, is asked.
  virtual std::size_t queue_depth() const { return 0; }
  // How many more packets than frames the queue has given, because it cuts large frames up.
  virtual std::uint64_t extra_segments(QueueId /*queue*/) { return 0; }

  // Asked after full bursts: whether the queue is about to drop packets of either class alike.
  virtual bool is_nearly_full(QueueId /*queue*/) { return false; }

  // Takes the first packets of the batch, and returns how many.
  virtual std::size_t transmit(const TxBatch& packets) = 0;
  // The same for frames that leave as they are, by the port that they came in by.
  virtual std::size_t redirect(Batch packets) { return transmit(packets); }
  virtual void discard(const Packet& packet) = 0;
  // Whether the first `count` packets that this core transmitted are past the point where another
  // core's could overtake them. A host that says so too early keeps only the order of processing.
  virtual bool is_on_wire(std::uint64_t /*count*/) { return true; }

  // Reports the engine's own work, for a host whose clock does not run by itself.
  virtual void account(Work /*work*/, std::size_t /*count*/) {}

  // Any thread: ends the sleep of this core's own thread. See SharedState::wake().
  virtual void wake() = 0;
};

}  // namespace flowshift
