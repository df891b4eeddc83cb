// A network function is a class with no locks and no tables of its own. Only the constructor and
// process() are required:
//
//   class Example {
//    public:
//     static constexpr std::array<std::string_view, 1> kKeys{"limit"};   // Its argument names.
//     struct FlowState { ... };    // One for each flow, zeroed at first.
//     struct ShardState { ... };   // One for each shard.
//
//     explicit Example(Setup& setup);
//
//     // Gets every packet. A flow's packets come in order, and on one core at a time.
//     Verdict process(Packet& packet, FlowState& flow, Context& context) const;
//
//     // A faster process() for plain IPv4 TCP and UDP packets. It either does what process()
//     // would do to forward the packet and returns true, or changes nothing and returns false.
//     // In the second case, process() gets the packet.
//     bool forward_plain(PlainPacket packet, FlowState& flow, Context& context) const;
//
//     // The start and the end of a flow. Both run on the shard's owner, so they may use the
//     // ShardState. If open() returns a drop reason, the flow is not created. Otherwise close() is
//     // called for it later.
//     Verdict open(Opening& opening, FlowState& flow, ShardState& shard) const;
//     void close(FlowState& flow, ShardState& shard, Closing& closing) const;
//
//     // Prefetches the memory that open() will read for this packet. It must change nothing.
//     void prefetch(const Preview& preview) const;
//
//     // How long the flow may be idle: a value from Setup::timeout(), or 0 to leave that to the
//     // other functions. The longest limit in the chain applies.
//     Nanos idle_limit(const FlowState& flow, const Flow& entry) const;
//     // When the table is nearly full, a flow may be evicted early if it has had no reply, or if
//     // this is true for any function of its chain.
//     bool is_expendable(const FlowState& flow, const Flow& entry) const;
//
//     // Frees memory that an idle flow does not need. The shard's owner calls it periodically,
//     // once the flow has been idle for the shortest timeout in the configuration.
//     void trim(FlowState& flow, Nanos idle, Context& context) const;
//
//     // The number of zeroed bytes to add after each FlowState, for state whose size depends on
//     // the arguments. extra_state_of() finds them.
//     std::size_t extra_state() const;
//
//     // Adopts a flow after a live change, a restart or a failover. `flow` is a copy of its old
//     // state. Update that, reserve whatever open() would have reserved, and return true. Or
//     return
//     // false, and the state is zeroed and open() is called. Without this hook, the state is kept
//     // only if the arguments are the same and the function has neither open() nor close().
//     bool resume(Opening& opening, FlowState& flow, ShardState& shard) const;
//     // Raise it whenever FlowState changes, since state of another version is discarded.
//     static constexpr std::uint32_t kStateVersion = 2;
//     // Promises that open() never gives a new flow something that an old flow still holds, such
//     // as a NAT port, even before that old flow has been resumed. Without this promise, a live
//     // change pauses traffic to resume all flows first, if the function has a ShardState or has
//     // both resume() and close().
//     static constexpr bool kResumesInAnyOrder = true;
//
//     // Lets a SmartNIC forward one direction of a flow without calling process(). Return true if
//     // process() would forward these packets and change no state except counts, and rewrite
//     // `packets.tuple` as process() would. credit() later reports how many were forwarded that
//     // way. Both run on the shard's owner.
//     bool delegate(Delegation& packets, const FlowState& flow) const;
//     void credit(FlowState& flow, Direction direction, NicCount count, Context& context) const;
//
//     // Lists the counters that process() would add those packets to. The engine updates them.
//     void name_counters(const FlowState& flow, Direction direction, PacketCounters& list) const;
//
//     // Lets the fast path forward delegated packets too. Then delegate() must also accept a
//     // Delegation6, and its answer must stay valid until process() or adjust() next runs.
//     bool is_cacheable() const;
//
//     // Applies `flowshift adjust`. It runs on the control thread while the cores forward packets,
//     // so whatever it changes for them must be atomic.
//     void adjust(const Argument& change) const;
//
//     // Copies what adjust() changed in the function that this one replaces, even if the arguments
//     // differ. Without this hook, the adjustments are repeated if the arguments are the same.
//     void inherit(const Example& former) const;
//
//     // In a live change that leaves the arguments the same, moves the tables and pools of the old
//     // function into this one. All cores are stopped meanwhile, so it must be quick. Each flow is
//     // then resumed with Source::kTakenOver, and it is this function that later closes the flow,
//     // whatever resume() returns.
//     bool can_take_over(const Example& former) const;
//     void take_over(const Example& former) const;
//
//     // The flow's state, for `flowshift flows`.
//     Fields describe(const FlowState& flow) const;
//     // Gauges for `flowshift status` and the metrics. The control thread calls it twice a second.
//     void report(Gauges& gauges) const;
//   };
//   const Registration<Example> kExample("example");
//
// All cores share one instance, which is why the hooks are const. A function gets only IPv4 and
// IPv6 packets, unless it calls Setup::allow_lines() or Setup::require_lines(). Only the
// constructor, adjust(), inherit(), can_take_over(), take_over(), describe() and report() may
// allocate, block or throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "workers/nf/context.h"
#include "workers/nf/delegation.h"
#include "workers/nf/gauges.h"
#include "workers/nf/plain_packet.h"
#include "workers/nf/setup.h"

namespace flowshift {

using Fields = std::map<std::string, std::variant<std::uint64_t, std::string>>;

// Stands in for the FlowState or ShardState that a function does not declare.
struct NoState {};

template <typename FlowState>
std::byte* extra_state_of(FlowState& flow) {
  static_assert(!std::is_empty_v<FlowState>);
  return reinterpret_cast<std::byte*>(&flow + 1);
}

struct Progress {
  std::size_t forwarded;
  Verdict next;  // The verdict on the packet after those, if there is one.
};

// What a batch runs through: a function, or several that have been fused.
class Stage {
 public:
  virtual ~Stage() = default;

  // Stops after the first packet that it does not forward. The state is `offset` into each Flow.
  virtual Progress process(Batch packets, std::size_t offset, Context& context) const = 0;
};

// A network function with its types erased.
class Function : public Stage {
 public:
  virtual std::size_t state_size() const = 0;
  virtual std::size_t state_alignment() const = 0;
  virtual std::uint32_t state_version() const = 0;

  virtual void prefetch(const Preview& preview) const = 0;
  virtual Verdict open(Opening& opening, std::byte* state) = 0;
  virtual void close(Closing& closing, std::byte* state) = 0;
  // Returns false, and leaves `state` zeroed, if the function cannot use the saved state.
  virtual bool resume(Opening& opening, std::byte* state, std::span<const std::byte> saved,
                      bool has_same_arguments) = 0;
  virtual Nanos idle_limit(const Flow& flow, std::byte* state) const = 0;
  virtual bool is_expendable(const Flow& flow, std::byte* state) const = 0;
  virtual void trim(std::byte* state, Nanos idle, Context& context) const = 0;
  virtual bool is_cacheable() const = 0;
  virtual bool delegate(Delegation& packets, std::byte* state) const = 0;
  virtual bool delegate(Delegation6& packets, std::byte* state) const = 0;
  virtual void name_counters(std::byte* state, CounterSet& counters) const = 0;
  virtual void credit(std::byte* state, Direction direction, NicCount count,
                      Context& context) const = 0;
  virtual void adjust(const Argument& change) const = 0;
  // Returns false if the function has no inherit() hook, or `former` is of another type.
  virtual bool inherit(const Function& former) const = 0;
  virtual bool can_take_over(const Function& /*former*/) const { return false; }
  virtual void take_over(Function& /*former*/) {}
  virtual Fields describe(std::byte* state) const = 0;
  virtual void report(Gauges& gauges) const = 0;
};

using FunctionFactory = std::unique_ptr<Function> (*)(Setup&);
using FunctionRegistry = std::map<std::string_view, FunctionFactory>;
FunctionRegistry& function_registry() noexcept;

// A function in its chain.
struct Step {
  Function* function;
  std::size_t offset;  // Of its state in a Flow.
};

// Makes one stage of all of a chain's steps, or returns null if it was compiled for another list of
// functions; see fusion.h.
using Fuser = std::unique_ptr<Stage> (*)(std::span<const Step>);
std::vector<Fuser>& fusers() noexcept;

namespace detail {

template <typename T>
T::FlowState flow_state_of(int);
template <typename T>
NoState flow_state_of(...);
template <typename T>
T::ShardState shard_state_of(int);
template <typename T>
NoState shard_state_of(...);

template <typename Process>
Progress process_each(Batch packets, Process process) {
  for (Packet* const& packet : packets) {
    if (const Verdict verdict = process(*packet); verdict != Verdict::kForward) [[unlikely]] {
      return {.forwarded = static_cast<std::size_t>(&packet - packets.data()), .next = verdict};
    }
  }
  return {.forwarded = packets.size(), .next = Verdict::kForward};
}

template <typename T>
class TypedFunction final : public Function {
  using FlowState = decltype(flow_state_of<T>(0));
  using ShardState = decltype(shard_state_of<T>(0));
  static_assert(std::is_trivial_v<FlowState>, "flow state is zeroed and copied as plain bytes");
  static_assert(alignof(FlowState) <= kCacheLine);
  static constexpr bool kHasShortCut = requires { &T::forward_plain; };
  static constexpr bool kMayBeCached = requires { &T::is_cacheable; };

 public:
  static std::unique_ptr<Function> make(Setup& setup) {
    if constexpr (requires { T::kKeys; }) {
      setup.arguments().allow_only(T::kKeys);
    } else {
      setup.arguments().allow_only({});
    }
    constexpr bool kMayHoldResources = !std::is_empty_v<ShardState> || requires {
      &T::resume;
      &T::close;
    };
    if constexpr (kMayHoldResources && !requires { T::kResumesInAnyOrder; })
      setup.resume_all_flows_first();
    return std::make_unique<TypedFunction>(setup);
  }

  explicit TypedFunction(Setup& setup) : function_(setup), shards_(setup.steering().shards()) {}

  std::size_t state_size() const override {
    if constexpr (requires { &T::extra_state; }) return sizeof(FlowState) + function_.extra_state();
    return std::is_empty_v<FlowState> ? 0 : sizeof(FlowState);
  }
  std::size_t state_alignment() const override { return alignof(FlowState); }
  std::uint32_t state_version() const override {
    if constexpr (requires { T::kStateVersion; }) return T::kStateVersion;
    return 1;
  }

  [[gnu::flatten]] Progress process(Batch packets, std::size_t offset,
                                    Context& context) const override {
    Context local = context;  // A copy can stay in registers.
    return process_each(packets, [&](Packet& packet) {
      std::byte* state = packet.flow->at(offset);
      if constexpr (kHasShortCut) {
        if (!packet.layout.is_plain) [[unlikely]]
          return process_aside(packet, state, context);
        return process_plain(packet, PlainPacket(packet), state, local, context);
      } else {
        return function_.process(packet, typed(state), local);
      }
    });
  }

  // For one packet. Only `local`, a copy of `context`, is used on the usual path.
  Verdict process_plain(Packet& packet, PlainPacket plain, std::byte* state, Context& local,
                        Context& context) const {
    if constexpr (kHasShortCut) {
      if (function_.forward_plain(plain, typed(state), local)) return Verdict::kForward;
      return process_seldom(packet, state, context);
    } else {
      return function_.process(packet, typed(state), local);
    }
  }
  [[gnu::noinline, gnu::flatten]] Verdict process_aside(Packet& packet, std::byte* state,
                                                        Context& context) const {
    return function_.process(packet, typed(state), context);
  }

  // The hooks are found by name, so that one with the wrong parameters fails to compile.
  void prefetch(const Preview& preview) const override {
    if constexpr (requires { &T::prefetch; }) function_.prefetch(preview);
  }

  Verdict open(Opening& opening, std::byte* state) override {
    if constexpr (requires { &T::open; }) {
      return function_.open(opening, typed(state), shards_[opening.packet().shard].state);
    }
    return Verdict::kForward;
  }

  void close(Closing& closing, std::byte* state) override {
    if constexpr (requires { &T::close; }) {
      function_.close(typed(state), shards_[closing.shard()].state, closing);
    }
  }

  bool resume(Opening& opening, std::byte* state, std::span<const std::byte> saved,
              bool has_same_arguments) override {
    const bool has_same_size = saved.size() == state_size();
    if constexpr (requires { &T::resume; }) {
      if (!has_same_size && saved.size() < sizeof(FlowState)) return false;
      std::memcpy(state, saved.data(), has_same_size ? saved.size() : sizeof(FlowState));
      if (function_.resume(opening, typed(state), shards_[opening.packet().shard].state))
        return true;
      std::memset(state, 0, state_size());
    } else if constexpr (!requires { &T::open; } && !requires { &T::close; }) {
      if (!has_same_size || !has_same_arguments) return false;
      std::memcpy(state, saved.data(), saved.size());
      return true;
    }
    return false;
  }

  Nanos idle_limit(const Flow& flow, std::byte* state) const override {
    if constexpr (requires { &T::idle_limit; }) return function_.idle_limit(typed(state), flow);
    return 0;
  }

  bool is_expendable(const Flow& flow, std::byte* state) const override {
    if constexpr (requires { &T::is_expendable; }) {
      return function_.is_expendable(typed(state), flow);
    }
    return false;
  }

  void trim(std::byte* state, Nanos idle, Context& context) const override {
    if constexpr (requires { &T::trim; }) function_.trim(typed(state), idle, context);
  }

  bool is_cacheable() const override {
    if constexpr (kMayBeCached) return function_.is_cacheable();
    return false;
  }

  bool delegate(Delegation& packets, std::byte* state) const override {
    if constexpr (kMayBeCached || requires { &T::delegate; })
      return function_.delegate(packets, typed(state));
    return false;
  }

  bool delegate(Delegation6& packets, std::byte* state) const override {
    if constexpr (kMayBeCached) return function_.delegate(packets, typed(state));
    return false;
  }

  void name_counters(std::byte* state, CounterSet& counters) const override {
    if constexpr (requires { &T::name_counters; }) {
      function_.name_counters(typed(state), Direction::kForward, counters[0]);
      function_.name_counters(typed(state), Direction::kReply, counters[1]);
    }
  }

  void credit(std::byte* state, Direction direction, NicCount count,
              Context& context) const override {
    if constexpr (requires { &T::credit; })
      function_.credit(typed(state), direction, count, context);
  }

  void adjust(const Argument& change) const override {
    if constexpr (requires { &T::adjust; }) {
      function_.adjust(change);
    } else {
      change.refuse(
          "has nothing that `flowshift adjust` can change; edit the configuration and run "
          "`flowshift apply`");
    }
  }

  bool inherit(const Function& former) const override {
    if constexpr (requires { &T::inherit; }) {
      const auto* same = dynamic_cast<const TypedFunction*>(&former);
      if (same != nullptr) function_.inherit(same->function_);
      return same != nullptr;
    }
    return false;
  }

  bool can_take_over(const Function& former) const override {
    if constexpr (requires { &T::take_over; }) {
      const auto* same = dynamic_cast<const TypedFunction*>(&former);
      return same != nullptr && function_.can_take_over(same->function_);
    }
    return false;
  }

  void take_over(Function& former) override {
    if constexpr (requires { &T::take_over; }) {
      auto& same = static_cast<TypedFunction&>(former);
      function_.take_over(same.function_);
      shards_.swap(same.shards_);
    }
  }

  void report(Gauges& gauges) const override {
    if constexpr (requires { &T::report; }) function_.report(gauges);
  }

  Fields describe(std::byte* state) const override {
    if constexpr (requires { &T::describe; }) return function_.describe(typed(state));
    return {};
  }

 private:
  struct alignas(kCacheLine) Shard {
    ShardState state;
  };

  // Marked cold, so that the compiler makes forward_plain() the branch that falls through.
  [[gnu::noinline, gnu::cold]] Verdict process_seldom(Packet& packet, std::byte* state,
                                                      Context& context) const {
    return process_aside(packet, state, context);
  }

  static FlowState& typed(std::byte* state) { return *reinterpret_cast<FlowState*>(state); }

  const T function_;
  std::vector<Shard> shards_;
};

}  // namespace detail

// Makes T available to configurations under `name`, a string literal.
template <typename T>
struct Registration {
  explicit Registration(const char* name) noexcept {
    function_registry()[name] = &detail::TypedFunction<T>::make;
  }
};

}  // namespace flowshift
