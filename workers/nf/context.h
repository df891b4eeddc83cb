// What a network function may ask of the engine: on every packet (Context), on a flow's first
// (Opening), and at its end (Closing).
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "workers/base/counter.h"
#include "workers/base/prefetch.h"
#include "workers/base/ring.h"
#include "workers/nf/counter_registry.h"
#include "workers/nf/flow.h"
#include "workers/nf/log.h"
#include "workers/nf/packet.h"
#include "workers/nf/port_vlan.h"
#include "workers/nf/steering.h"

namespace flowshift {

// What the sender of a refused packet is told.
enum class Rejection : std::uint8_t {
  kProhibited,       // A reset for TCP, and otherwise ICMP's "administratively prohibited".
  kHostUnreachable,  // ICMP for any protocol. TCP takes it as a reason to try again.
};

// The services that the program around the engine provides to a function. No call may block, lock
// or allocate.
class FunctionHost {
 public:
  virtual ~FunctionHost() = default;

  // When the packet came, since the Unix epoch. A replay keeps the trace's time.
  virtual Nanos time_of(const Packet& packet) = 0;
  // Moves the frame's bounds to `to`. The new start may be up to kHeadroom before the start that it
  // was received with, and the new end may not be later. Returns false if the buffer has no room.
  virtual bool reshape(const Packet& /*packet*/, const Extent& /*to*/) { return false; }
  // Uses that much of the core's time.
  virtual void spend(Nanos duration) = 0;
  // Where the packet would leave if it were addressed to `destination`.
  virtual Exits exits_for(const Packet& /*packet*/, const AnyAddress& /*destination*/) {
    return {};
  }
  // Sends a reset or an ICMP error for an unmodified packet. It is rate-limited, and does nothing
  // without live ports.
  virtual void reject(const Packet& /*packet*/, Rejection /*how*/) {}
};

// What a new flow may ask of its shard's table.
class ShardKeys {
 public:
  // Whether a flow other than `except` has this tuple, in the protocol and address space of `flow`.
  virtual bool is_taken(const Tuple4& tuple, const Flow& flow, const Flow* except) const = 0;
  virtual void prefetch(const Tuple4& tuple, KeyScope scope) const = 0;
  // A random number derived from a flow's hash. It differs for each flow that the shard opens.
  virtual std::uint64_t random_for(std::uint64_t hash) const = 0;

 protected:
  ~ShardKeys() = default;
};

class Context {
 public:
  Context(CoreId core, FunctionHost& host, Counter* counters, Ring<LogEntry>& log)
      : host_(&host), counters_(counters), log_(&log), core_(core) {}

  // Below Config::cores. Use it to index scratch space, but not flow state: flows change cores.
  CoreId core() const { return core_; }

  void count(CounterId id, std::uint64_t amount = 1) {
    counters_[static_cast<std::size_t>(id)].add(amount);
  }

  template <typename Record>
  void write(const Log<Record>& log, const Record& record, std::string_view text = {}) {
    if (!log_->has_room(log_->capacity(), 1 + (text.size() + kMaxRecord - 1) / kMaxRecord)) {
      count(log.lost);
      return;
    }
    LogEntry entry{.stream = log.stream, .text_size = static_cast<std::uint32_t>(text.size())};
    std::memcpy(entry.record.data(), &record, sizeof(record));
    log_->push(entry);
    while (!text.empty()) {
      text.remove_prefix(text.copy(reinterpret_cast<char*>(entry.record.data()), kMaxRecord));
      log_->push(entry);
    }
    log_->publish();
  }

  // Sends a reset or an ICMP error to the packet's sender. The packet must be unmodified, and the
  // function must still return a drop reason.
  void reject(const Packet& packet, Rejection how) const { host_->reject(packet, how); }

  // Moves the start of a frame, to remove headers or to add up to kHeadroom bytes, and may shorten
  // its end. No bytes are copied. `packet.layout` is out of date afterwards, so only the last
  // function of a chain may call this. Returns false if the buffer has no room.
  [[nodiscard]] bool reshape(Packet& packet, const Extent& to) {
    if (!host_->reshape(packet, to)) return false;
    packet.data = to.data;
    packet.length = to.length;
    packet.wire_length = to.wire_length;
    return true;
  }

  // When the packet came, since the Unix epoch. In a replay that is the trace's time.
  Nanos time_of(const Packet& packet) const { return host_->time_of(packet); }
  // Uses that much of the core's time, real or simulated.
  void spend(Nanos duration) { host_->spend(duration); }
  // The ports and VLANs by which the packet would leave if it were addressed to `destination`.
  Exits exits_for(const Packet& packet, const AnyAddress& destination) const {
    return host_->exits_for(packet, destination);
  }

 private:
  FunctionHost* host_;
  Counter* counters_;
  Ring<LogEntry>* log_;
  CoreId core_;
};

// Tells the `resume` hook where a flow's old state comes from.
struct Resumption {
  enum class Source : std::uint8_t {
    kStopped,    // The state is as the flow's last packet left it.
    kCopy,       // From a peer or a journal, so later packets may be missing from it.
    kTakenOver,  // This function has taken over all that its predecessor held.
  };

  Source source = Source::kStopped;
  std::span<const std::uint8_t> port_numbers;  // The new port numbers, indexed by the old ones.
  const Flow* former;                          // Only its key and alias may be read.
  const Context* muted;    // For the engine. What it counts and logs goes nowhere.
  bool ends_flow = false;  // To end the flow, set this and return true.
};

class Opening : public Context {
 public:
  Opening(const Context& context, const Packet& packet, Flow& flow, const ShardKeys& keys,
          const Steering& steering, const Flow* previous = nullptr,
          Resumption* resumption = nullptr)
      : Context(context),
        packet_(&packet),
        flow_(&flow),
        keys_(&keys),
        steering_(&steering),
        previous_(previous),
        resumption_(resumption) {}

  // As received: no function has processed it yet.
  const Packet& packet() const { return *packet_; }
  const Flow& flow() const { return *flow_; }
  // The TCP connection that had these addresses and ports until now, or null. Only its key and
  // alias may be read. The new flow may claim the same alias.
  const Flow* previous() const { return previous_; }

  // An unpredictable number. A later flow with the same tuple gets a different one.
  std::uint64_t random() const { return keys_->random_for(flow_->id); }

  // For an IPv4 flow: its forward tuple, with the rewrites that earlier functions have claimed.
  // Like the flow's key, it has the VIP in place of a backend; see Services.
  const Tuple4& tuple() const { return flow_->ipv4.alias; }

  // Registers `rewritten` as the flow's alias, so that packets with the translated tuple find the
  // flow. Returns false if another flow has that tuple, or if the tuple belongs to another shard.
  bool claim(const Tuple4& rewritten) {
    if (steering_->shard_of(rewritten) != packet_->shard ||
        keys_->is_taken(rewritten, *flow_, previous_)) {
      return false;
    }
    flow_->ipv4.alias = rewritten;
    flow_->has_alias = true;
    return true;
  }

  // Sends a reset or an ICMP error to the sender. The function must still return a drop reason.
  void reject(Rejection how) const {
    if (resumption_ == nullptr) Context::reject(*packet_, how);
  }

  // Null for a new flow. For a flow that is being resumed, packet() is a SyntheticPacket.
  Resumption* resumption() const { return resumption_; }

 private:
  const Packet* packet_;
  Flow* flow_;
  const ShardKeys* keys_;
  const Steering* steering_;
  const Flow* previous_;
  Resumption* resumption_;
};

// A packet that will probably open a flow shortly; see the `prefetch` hook.
class Preview {
 public:
  Preview(const Packet& packet, const ShardKeys& keys, KeyScope scope)
      : packet_(&packet), keys_(&keys), scope_(scope) {}

  const Packet& packet() const { return *packet_; }
  // What Opening::random() will probably give.
  std::uint64_t random() const { return keys_->random_for(packet_->hash); }
  // Starts to load what Opening::claim() will read.
  void prefetch_claim(const Tuple4& rewritten) const { keys_->prefetch(rewritten, scope_); }

 private:
  const Packet* packet_;
  const ShardKeys* keys_;
  KeyScope scope_;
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
  // Whether a new connection on the same tuple keeps this flow's alias; see Opening::previous().
  bool leaves_alias() const { return leaves_alias_; }

 private:
  const Flow* flow_;
  Nanos time_;
  ShardId shard_;
  Ending ending_;
  bool leaves_alias_;
};

}  // namespace flowshift
