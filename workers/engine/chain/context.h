// What a network function may ask of the engine: while it is built (Setup), on a flow's first
// packet (Opening), and on every packet (Context).
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "workers/base/counter.h"
#include "workers/engine/catalogue.h"
#include "workers/engine/chain/argument.h"
#include "workers/engine/flow.h"
#include "workers/engine/flow_table.h"
#include "workers/engine/io.h"
#include "workers/engine/packet.h"
#include "workers/engine/steering.h"

namespace flowshift {

// What a chain's functions have told the engine about themselves.
struct Declarations {
  PrefixSet inside;
  PrefixSet outside;
  Nanos shortest_timeout = kNever;
};

class Setup {
 public:
  Setup(Argument arguments, std::string name, Catalogue& catalogue, const Steering& steering,
        Declarations& declarations)
      : arguments_(std::move(arguments)),
        name_(std::move(name)),
        catalogue_(&catalogue),
        steering_(&steering),
        declarations_(&declarations) {}

  const Argument& arguments() const { return arguments_; }
  // It outlives the function.
  const Steering& steering() const { return *steering_; }

  // Reported under `functions`.
  CounterId counter(std::string_view name) { return catalogue_->counter(name_, name); }
  // Reported under `dropped`. By custom the name begins with the function's.
  Verdict drop_reason(std::string_view name) { return catalogue_->drop_reason(name); }

  // Reads an optional argument that is meant for Opening::keep_for().
  Nanos timeout(std::string_view key, Nanos fallback) {
    const auto given = arguments_.optional(key);
    const Nanos value = given ? given->duration(kMinFlowTimeout, kMaxFlowTimeout) : fallback;
    declarations_->shortest_timeout = std::min(declarations_->shortest_timeout, value);
    return value;
  }

  // Says that the function makes `inside` addresses appear as `outside` ones.
  void translates(const PrefixSet& inside, const PrefixSet& outside) {
    declarations_->inside.add(inside);
    declarations_->outside.add(outside);
  }

 private:
  Argument arguments_;
  std::string name_;
  Catalogue* catalogue_;
  const Steering* steering_;
  Declarations* declarations_;
};

class Context {
 public:
  Context(Io& io, Counter* counters) : io_(&io), counters_(counters) {}

  void count(CounterId id, std::uint64_t amount = 1) {
    counters_[static_cast<std::size_t>(id)].add(amount);
  }
  // Uses that much of the core's time, real or simulated.
  void spend(Nanos duration) { io_->spend(duration); }

 private:
  Io* io_;
  Counter* counters_;
};

class Opening : public Context {
 public:
  Opening(const Context& context, const Packet& packet, Flow& flow, const FlowTable& table,
          const Steering& steering)
      : Context(context), packet_(&packet), flow_(&flow), table_(&table), steering_(&steering) {}

  // As received: no function has processed it yet.
  const Packet& packet() const { return *packet_; }
  FlowId flow_id() const { return flow_->id; }

  // For an IPv4 flow: its forward tuple, with the rewrites that earlier functions have claimed.
  const Tuple4& tuple() const { return flow_->ipv4.alias; }

  // Says that this function makes the flow appear as `rewritten`, so that packets addressed that
  // way find it. False if another flow has that tuple, or its packets would reach another shard.
  bool claim(const Tuple4& rewritten) {
    if (steering_->shard_of(rewritten) != packet_->shard ||
        table_->contains(rewritten, flow_->protocol)) {
      return false;
    }
    flow_->ipv4.alias = rewritten;
    flow_->has_alias = true;
    return true;
  }

  // Sets the flow's idle timeout. Of several functions' wishes the longest wins.
  void keep_for(Nanos timeout) { flow_->timeout = std::max(flow_->timeout, to_millis(timeout)); }

 private:
  const Packet* packet_;
  Flow* flow_;
  const FlowTable* table_;
  const Steering* steering_;
};

}  // namespace flowshift
