#pragma once

#include <optional>

#include "workers/engine/shared_state.h"
#include "workers/engine/slow_path/established.h"
#include "workers/engine/slow_path/executor.h"
#include "workers/flow/entry_cache.h"

namespace flowshift {

// What a lookup leaves in a packet.
inline void attach(Packet& packet, Flow& flow, Direction direction) {
  packet.flow = &flow;
  packet.set_class(flow.chain, flow.priority, direction);
}

// Looks up the packets that Lookup's short cut does not take. It opens new flows, and ends those
// that a packet shows to be over: by its time, or as the start of another TCP connection.
class SlowLookup {
 public:
  SlowLookup(SharedState& shared_state, CoreId self, Executor& executor);

  // `now` is the packet's flow time. False if it has dropped the packet, whose `flow` is then null.
  bool resolve(Packet& packet, Flow* guess, Millis now);
  // For a packet that seems to have no flow, some packets before its turn.
  void prefetch_open(const Packet& packet) const;
  void begin_batch(bool opens_regular) { opens_regular_ = opens_regular; }
  void end_batch() { entries_.end_batch(); }

 private:
  using Match = FlowTable::Match;

  FlowTable& table_of(const Packet& packet) const {
    return shared_state_->shard(packet.shard).table;
  }

  void reset_if_lost(const Packet& packet, Verdict verdict) const;
  Verdict find_or_open(Packet& packet, Flow* guess, Millis now);
  Verdict find_line(Packet& packet, Flow* flow, Millis now);
  Verdict find_connection(Packet& packet, Millis now);
  Match search(const Packet& packet, AddressSpace space, Millis now);
  Match find_carried(const Packet& packet, AddressSpace space) const;
  void carry(const Packet& packet, Flow& flow) const;
  Match find(const Packet& packet, AddressSpace space) const;
  Match place_restored_flow(const Packet& packet, AddressSpace space, Millis now);
  bool end_if_idle(const Packet& packet, Flow& flow, Millis now);
  void end(const Packet& packet, Flow& flow, Ending ending, Millis now);
  Verdict follow_tcp(Packet& packet, const TcpSegment& segment, Millis now);
  void choose_rival(Packet& packet, const std::optional<TcpSegment>& segment, Millis now);
  Verdict reopen(Packet& packet, Millis now);
  Verdict classify(Packet& packet) const;
  Verdict open(Packet& packet, AddressSpace space, Millis now, const Flow* previous = nullptr);

  SharedState* shared_state_;
  CoreId self_;
  CoreContext* core_context_;
  Executor* executor_;
  Established established_;
  EntryCache entries_;
  bool opens_regular_ = true;
  const Chain* last_opened_ = nullptr;  // Null after a refusal.
};

}  // namespace flowshift
