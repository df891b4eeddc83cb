// A network function is a class with no locks and no tables of its own:
//
//   class Example {
//    public:
//     static constexpr std::array<std::string_view, 1> kKeys{"limit"};   // Optional.
//     struct FlowState { ... };    // One per connection, zeroed at first. Optional.
//     struct ShardState { ... };   // One per shard. Optional.
//
//     explicit Example(Setup& setup);
//
//     // Every packet, in order, on one core at a time per flow.
//     Verdict process(Packet& packet, FlowState& flow, Context& context) const;
//
//     // Optional: a short cut for most packets. It does what process() would, and forwards the
//     // packet. Or it changes nothing and returns false, and then process() gets it.
//     bool forward_plain(PlainPacket packet, FlowState& flow, Context& context) const;
//
//     // Optional. These run on the shard's owner, which is why they may use its state. A flow that
//     // open() refuses is not kept. Each open() that passed is matched by a close().
//     Verdict open(Opening& opening, FlowState& flow, ShardState& shard) const;
//     void close(FlowState& flow, ShardState& shard, Closing& closing) const;
//
//     // Optional: starts to load what open() will need for such a packet. It changes nothing.
//     void prefetch(const Preview& preview) const;
//
//     // Optional. How long the flow may be idle: a value from Setup::timeout(), or 0 for no wish.
//     // The chain's longest wish wins. In a crowded table, a flow may go early if it had no reply,
//     // or if some function finds it expendable.
//     Nanos idle_limit(const FlowState& flow, const Flow& entry) const;
//     bool is_expendable(const FlowState& flow, const Flow& entry) const;
//
//     // Optional: gives back memory that an idle flow can do without. The shard's owner calls it
//     // now and then, once the flow has been idle for the shortest of those timeouts.
//     void trim(FlowState& flow, Nanos idle, Context& context) const;
//
//     // Optional: zeroed bytes behind each FlowState, for a size that the arguments decide.
//     std::size_t extra_state() const;   // See extra_state_of().
//
//     // Optional: `flow` is a copy from before new arguments or a restart. Mend it, and take what
//     // open() would have taken; or return false, and it starts afresh. Without this hook,
//     // state is kept only if the arguments are the same and there is no open() or close().
//     bool resume(Opening& opening, FlowState& flow, ShardState& shard) const;
//     static constexpr std::uint32_t kStateVersion = 2;   // State of another version is not kept.
//     // Says that open() cannot give away what a flow that has yet to be resumed holds. Without
//     it,
//     // a function with a ShardState, or with resume() and close(), makes a live change pause.
//     static constexpr bool kResumesInAnyOrder = true;
//
//     // Optional: true if forwarding such packets would change no state but counts, so that a
//     // SmartNIC may do it. Rewrite their tuple as process() would. Those that the NIC forwarded
//     // are credited later. Both run on the shard's owner.
//     bool delegate(Delegation& packets, const FlowState& flow) const;
//     void credit(FlowState& flow, Direction direction, NicCount count, Context& context) const;
//
//     // Optional: the counters that such packets add to. The engine keeps those up to date.
//     void name_counters(const FlowState& flow, Direction direction, PacketCounters& list) const;
//
//     // Optional: the engine may do the same, in its action cache. For that, delegate() must take
//     // a Delegation6 too, and its answer must hold until process() or adjust() next runs.
//     bool is_cacheable() const;
//
//     // Optional: a change while traffic runs, on the control thread, so only to atomics.
//     void adjust(const Argument& change) const;
//
//     // Optional: takes over what adjust() did to the function that this one replaces, whatever
//     // the new arguments. Without it, the changes are made again if the arguments are the same.
//     void inherit(const Example& former) const;
//
//     // Optional: in a live change, moves what a function with the same arguments holds for its
//     // flows into this one. No core runs, so it must be quick. Each flow is then resumed from
//     // Source::kTakenOver, and this function closes it whatever resume() says.
//     bool can_take_over(const Example& former) const;
//     void take_over(const Example& former) const;
//
//     // Optional: the state, for people.
//     Fields describe(const FlowState& flow) const;
//     // Optional: figures for `status` and the metrics. The control thread asks twice a second.
//     void report(Gauges& gauges) const;
//   };
//   const Registration<Example> kExample("example");
//
// All cores share one instance, hence the const. Only IPv4 and IPv6 packets reach it, unless it
// asks Setup for subscribers' lines. Nothing but the constructor and the last six hooks may
// allocate, block or throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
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
  Verdict next;  // On the packet after those, if there is one.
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
  // False, with `state` still zeroed, if it has no use for what was saved.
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
  // False if it has no such hook.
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

// Makes one stage of all of a chain's steps, or returns null if they are not its own; see fusion.h.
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
      change.refuse("cannot be changed while it runs");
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

  // Being cold, it lays the short cut out in a straight line.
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
