// What a network function may ask of the engine: on every packet (Context), on a flow's first
// (Opening), and at its end (Closing).
#pragma once

#include <cstdint>
#include <cstring>

#include "workers/base/counter.h"
#include "workers/base/ring.h"
#include "workers/engine/counter_registry.h"
#include "workers/engine/flow.h"
#include "workers/engine/flow_table.h"
#include "workers/engine/io.h"
#include "workers/engine/log/log.h"
#include "workers/engine/packet.h"
#include "workers/engine/steering.h"

namespace flowshift {

class Context {
 public:
  Context(CoreId core, Io& io, Counter* counters, Ring<LogEntry>& log)
      : io_(&io), counters_(counters), log_(&log), core_(core) {}

  // Below Config::cores. It may index scratch space, but not state: flows change cores.
  CoreId core() const { return core_; }

  void count(CounterId id, std::uint64_t amount = 1) {
    counters_[static_cast<std::size_t>(id)].add(amount);
  }

  template <typename Record>
  void write(const Log<Record>& log, const Record& record) {
    LogEntry entry{.stream = log.stream};
    std::memcpy(entry.record.data(), &record, sizeof(record));
    if (!log_->try_send(entry)) count(log.lost);
  }

  // Moves a frame's start, by at most kHeadroom outwards, and may cut its end. No byte moves, and
  // the layout is stale afterwards, so only a chain's last function may. False if the buffer has no
  // room.
  [[nodiscard]] bool reshape(Packet& packet, const Extent& to) {
    if (!io_->reshape(packet, to)) return false;
    packet.data = to.data;
    packet.length = to.length;
    packet.wire_length = to.wire_length;
    return true;
  }

  // When the packet came, since the Unix epoch. In a replay that is the trace's time.
  Nanos time_of(const Packet& packet) const { return io_->time_of(packet); }
  // Uses that much of the core's time, real or simulated.
  void spend(Nanos duration) { io_->spend(duration); }

 private:
  Io* io_;
  Counter* counters_;
  Ring<LogEntry>* log_;
  CoreId core_;
};

class Opening : public Context {
 public:
  Opening(const Context& context, const Packet& packet, Flow& flow, const FlowTable& table,
          const Steering& steering, const Flow* previous = nullptr)
      : Context(context),
        packet_(&packet),
        flow_(&flow),
        table_(&table),
        steering_(&steering),
        previous_(previous) {}

  // As received: no function has processed it yet.
  const Packet& packet() const { return *packet_; }
  const Flow& flow() const { return *flow_; }
  // The TCP connection that had these addresses and ports until now, or null. Only its key and
  // alias may be read. The new one may claim that alias too.
  const Flow* previous() const { return previous_; }

  // For an IPv4 flow: its forward tuple, with the rewrites that earlier functions have claimed.
  // Like the flow's key, it has a service's front in place of its member.
  const Tuple4& tuple() const { return flow_->ipv4.alias; }

  // Says that this function makes the flow appear as `rewritten`, so that packets addressed that
  // way find it. False if another flow has that tuple, or its packets would reach another shard.
  bool claim(const Tuple4& rewritten) {
    if (steering_->shard_of(rewritten) != packet_->shard || is_taken(rewritten, flow_->space) ||
        (table_->has_unplaced_flows() && is_taken(rewritten, AddressSpace::unknown()))) {
      return false;
    }
    flow_->ipv4.alias = rewritten;
    flow_->has_alias = true;
    return true;
  }

 private:
  bool is_taken(const Tuple4& tuple, AddressSpace space) const {
    const Flow* holder = table_->find(tuple, flow_->protocol, space).flow;
    return holder != nullptr && holder != previous_;
  }

  const Packet* packet_;
  Flow* flow_;
  const FlowTable* table_;
  const Steering* steering_;
  const Flow* previous_;
};

class Closing : public Context {
 public:
  Closing(const Context& context, ShardId shard, const Flow& flow, Ending ending, Nanos time,
          bool leaves_alias = false)
      : Context(context),
        flow_(&flow),
        time_(time),
        shard_(shard),
        ending_(ending),
        leaves_alias_(leaves_alias) {}

  ShardId shard() const { return shard_; }
  const Flow& flow() const { return *flow_; }
  Ending ending() const { return ending_; }
  // On the clock of time_of().
  Nanos time() const { return time_; }
  // Another connection on the same tuple goes on with this flow's alias; see Opening::previous().
  bool leaves_alias() const { return leaves_alias_; }

 private:
  const Flow* flow_;
  Nanos time_;
  ShardId shard_;
  Ending ending_;
  bool leaves_alias_;
};

}  // namespace flowshift
