#pragma once

#include <algorithm>
#include <bitset>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "workers/nf/filter.h"
#include "workers/nf/function.h"

namespace flowshift {

// What a function keeps in a flow, and where.
struct StateShape {
  std::string name;  // Within its chain.
  std::string arguments;
  std::uint32_t version;
  std::size_t offset;  // From Flow::kStateOffset.
  std::size_t size;
};

// Where one of a chain's functions finds its predecessor's state.
struct InheritedState {
  std::size_t former_index;
  std::size_t offset;
  std::size_t size;
  bool has_same_arguments;
  bool is_taken_over = false;  // See Function::take_over().
};

using FunctionSet = std::bitset<kMaxFunctions>;

// Functions that a packet runs through to completion, and where each keeps its state in a Flow.
class Chain {
 public:
  // Throws ConfigError.
  Chain(const Config& config, std::size_t index, const FunctionRegistry& registry,
        Declarations& declarations);

  const std::string& name() const { return name_; }
  bool matches(const Packet& packet) const {
    return takes_port(packet.port) && takes_lines_ == (packet.layout.network == Network::kLine) &&
           filter_.matches(packet);
  }
  bool takes_port(std::uint8_t port) const {
    return ports_.empty() || std::ranges::count(ports_, port) != 0;
  }
  bool names_ports() const { return !ports_.empty(); }
  const Filter& filter() const { return filter_; }
  const Inside& inside() const { return *inside_; }
  bool takes_lines() const { return takes_lines_; }
  // Null if it has none.
  Keeper* keeper() const { return keeper_; }
  std::size_t flow_size() const { return flow_size_; }
  bool is_cacheable() const { return is_cacheable_; }
  bool is_fused() const { return fused_ != nullptr; }
  // "chain/function", with "#2" and so on after a repeated function.
  std::vector<std::string> function_names() const;
  // By such a name; null if this chain has none.
  const Function* function(std::string_view name) const;
  std::span<const Step> steps() const { return forward_; }

  // Takes packets that all go in `direction`, a stage at a time. Those that are not forwarded go to
  // `drop`, and the rest are returned. They are compacted into `room`, which may be the memory of
  // `packets`.
  template <typename Drop>
  Batch process(Batch packets, std::span<Packet*, kBatch> room, Direction direction,
                Context& context, Drop drop) const {
    for (const auto& [stage, offset] :
         direction == Direction::kForward ? forward_stages_ : reply_stages_) {
      Progress progress = stage->process(packets, offset, context);
      if (progress.forwarded == packets.size()) [[likely]]
        continue;
      std::size_t kept = 0;
      while (true) {
        for (Packet* packet : packets.first(progress.forwarded)) room[kept++] = packet;
        if (progress.forwarded == packets.size()) break;
        drop(*packets[progress.forwarded], progress.next);
        packets = packets.subspan(progress.forwarded + 1);
        if (packets.empty()) break;
        progress = stage->process(packets, offset, context);
      }
      packets = room.first(kept);
      if (packets.empty()) break;
    }
    return packets;
  }

  // For the shard's owner.
  void prefetch(const Preview& preview) const {
    for (const Step& step : forward_) step.function->prefetch(preview);
  }
  Verdict open(Opening& opening, Flow& flow) const;
  // Undoes an open() that passed.
  void abandon(const Opening& opening, Flow& flow) const {
    close_first(forward_.size(), opening, flow);
  }
  // As open(), but each function first tries what it inherits from `states`. Those that take all of
  // theirs, extra state included, are added to `taken`, by their former index.
  Verdict resume(Opening& opening, Flow& flow,
                 std::span<const std::optional<InheritedState>> inherited_states,
                 const std::byte* states, FunctionSet& taken) const;
  std::vector<StateShape> shapes() const;

  // These need the flow to be quiet.
  Nanos idle_limit(Flow& flow) const;
  void trim(Flow& flow, Nanos idle, Context& context) const;
  bool is_expendable(Flow& flow) const;
  // The tuple with which such packets leave, or nothing unless every function delegates them.
  template <typename Address>
  std::optional<Tuple<Address>> delegate(Flow& flow, BasicDelegation<Address> packets) const {
    for (const Step& step : packets.direction == Direction::kForward ? forward_ : reply_) {
      if (!step.function->delegate(packets, flow.at(step.offset))) return std::nullopt;
    }
    return packets.tuple;
  }
  // Nothing if the functions name more than PacketCounters::kMost counters.
  std::optional<CounterSet> counters_of(Flow& flow) const;
  void credit(Flow& flow, Direction direction, NicCount count, Context& context) const;
  void close(Closing& closing, Flow& flow, FunctionSet except = {}) const;
  std::map<std::string, Fields> describe(Flow& flow) const;

 private:
  using Stages = std::vector<std::pair<const Stage*, std::size_t>>;

  struct Named {
    std::string name;
    std::string arguments;  // In a canonical form.
    std::unique_ptr<Function> function;
  };

  std::string name_for(const std::string& type) const;
  void add(const FunctionConfig& config, const FunctionRegistry& registry, Setup& setup);
  void close_first(std::size_t count, const Opening& opening, Flow& flow) const;
  void lay_out_state();
  void choose_stages();

  Stages forward_stages_;
  Stages reply_stages_;
  std::unique_ptr<Stage> fused_;
  std::vector<Step> forward_;
  std::vector<Step> reply_;
  std::string name_;
  Filter filter_;
  std::unique_ptr<Inside> inside_;  // The functions point to it.
  std::vector<std::uint8_t> ports_;
  std::vector<Named> functions_;
  Nanos default_timeout_;
  bool takes_lines_;
  bool is_cacheable_ = true;
  Keeper* keeper_ = nullptr;
  std::size_t flow_size_ = 0;
};

}  // namespace flowshift
