#include "workers/chain/chain.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <ranges>

#include "workers/base/json.h"

namespace flowshift {

namespace {

std::unique_ptr<Function> make_function(const FunctionRegistry& registry, const std::string& type,
                                        Setup& setup) {
  const auto found = registry.find(type);
  if (found == registry.end()) {
    const auto names = std::views::keys(registry);
    setup.arguments().refuse(
        unknown_name("function", type, std::vector(names.begin(), names.end())));
  }
  try {
    return found->second(setup);
  } catch (const ConfigError&) {
    throw;
  } catch (const std::exception& error) {
    setup.arguments().refuse(error.what());
  }
}

void check_place(const Setup& setup, bool keeps_late, bool follows_tunnel_end) {
  const Argument& function = setup.arguments();
  if (setup.chain().shard_key == ShardKey::kSubscriber && !setup.takes_lines()) {
    function.refuse(
        "works on connections, but a chain with 'shard_key: subscriber' tracks only subscribers; "
        "put it in another chain");
  }
  if (keeps_late) {
    function.refuse("queues packets, so it must be the first function of its chain");
  }
  if (follows_tunnel_end)
    function.refuse(
        "cannot follow a function that terminates tunnels, such as bras; put that function last");
}

void serve_lines(const Config& config, const ChainConfig& chain, const ConfigPath& path,
                 const ChainDeclarations& own, Lines& lines) {
  if (!chain.match.empty()) {
    throw ConfigError(path / "match",
                      "cannot be used with 'shard_key: subscriber', because such a chain takes "
                      "every frame that has two VLAN tags (QinQ)");
  }
  if (config.smartnic) {
    throw ConfigError(path / "shard_key",
                      "'subscriber' cannot be used with 'smartnic', because a SmartNIC's table "
                      "holds connections and not subscribers");
  }
  lines.serve(chain.ports, own.tunnel_end);
}

void choose_shard_key(const Config& config, const ChainConfig& chain, const ConfigPath& path,
                      const ChainDeclarations& own, Steering& steering) {
  if (chain.shard_key != ShardKey::kInsideAddress && !own.groups_by_address) {
    if (chain.shard_key == ShardKey::kSubscriber)
      serve_lines(config, chain, path, own, steering.lines());
  } else if (!chain.inside.empty()) {
    steering.group_by_address(Argument(chain.inside, path / "inside").prefixes());
    if (own.groups_by_address) steering.group_by_address(own.hidden);
  } else if (!own.hidden.empty()) {
    steering.group_by_address(own.hidden);
  } else {
    throw ConfigError(
        path / "shard_key",
        "needs to know which addresses are inside; give the chain 'inside' prefixes, or a nat");
  }
}

}  // namespace

Chain::Chain(const Config& config, std::size_t index, const FunctionRegistry& registry,
             Declarations& declarations)
    : name_(config.chains[index].name),
      filter_(config.chains[index].match, ConfigPath() / "chains" / index / "match"),
      inside_(std::make_unique<Inside>(declarations.sides)),
      ports_(config.chains[index].ports),
      default_timeout_(config.flow_timeout),
      takes_lines_(config.chains[index].shard_key == ShardKey::kSubscriber) {
  const ChainConfig& chain = config.chains[index];
  const ConfigPath path = ConfigPath() / "chains" / index;
  if (!chain.inside.empty()) inside_->add(Argument(chain.inside, path / "inside").prefixes());
  ChainDeclarations own{.inside = *inside_};
  std::deque<nlohmann::json> arguments;
  for (const FunctionConfig& function : chain.functions) {
    const ConfigPath place = path / "functions" / arguments.size() / function.type;
    own.arguments.emplace_back(
        arguments.emplace_back(parse_json_or_discard(function.arguments_json)), place);
  }

  std::vector<ConfigProblem> problems;
  for (std::size_t i = 0; i < chain.functions.size(); ++i) {
    const FunctionConfig& function = chain.functions[i];
    own.building = i;
    Setup setup(own.arguments[i], fmt::format("{}/{}", name_, name_for(function.type)), config,
                chain, declarations, own);
    collect_problems(problems, [&] {
      const Keeper* const keeper = own.keeper;
      const bool follows_tunnel_end = own.tunnel_end.has_value();
      add(function, registry, setup);
      check_place(setup, i != 0 && own.keeper != keeper, follows_tunnel_end);
      functions_.back().arguments = json_text(arguments[i]);
    });
  }
  if (!problems.empty()) throw ConfigError(std::move(problems));
  if (own.needs_sides && config.ports.size() < 2 && inside_->prefixes().empty()) {
    throw ConfigError(*own.needs_sides,
                      "cannot tell inbound from outbound with fewer than two live ports; give the "
                      "chain 'inside' prefixes, or a nat");
  }
  lay_out_state();
  choose_stages();
  for (std::size_t i = 0; i < forward_.size(); ++i) inside_->place_state(i, forward_[i].offset);
  keeper_ = own.keeper;
  if (keeper_ != nullptr) {
    keeper_->place_state(forward_.front().offset);
    is_cacheable_ = false;
  }
  choose_shard_key(config, chain, path, own, declarations.steering);
}

std::string Chain::name_for(const std::string& type) const {
  std::string name = type;
  for (int n = 2; std::ranges::count(functions_, name, &Named::name) != 0; ++n) {
    name = fmt::format("{}#{}", type, n);
  }
  return name;
}

void Chain::add(const FunctionConfig& config, const FunctionRegistry& registry, Setup& setup) {
  std::unique_ptr<Function> function = make_function(registry, config.type, setup);
  if (const auto& wrap = setup.config().wrap_function)
    function = wrap(std::move(function), config.type);
  functions_.push_back({.name = name_for(config.type), .function = std::move(function)});
}

// The smallest state goes first, so that it shares the lines that are prefetched.
void Chain::lay_out_state() {
  for (const Named& named : functions_) {
    forward_.push_back({.function = named.function.get(), .offset = 0});
  }
  std::multimap<std::size_t, Step*> by_size;
  for (Step& step : forward_) by_size.emplace(step.function->state_size(), &step);
  std::size_t end = Flow::kStateOffset;
  for (const auto& [size, step] : by_size) {
    step->offset = round_up(end, step->function->state_alignment());
    end = step->offset + size;
  }
  flow_size_ = round_up(end, kCacheLine);
  reply_.assign(forward_.rbegin(), forward_.rend());
}

void Chain::choose_stages() {
  for (const Fuser fuse : fusers()) {
    if (!fused_) fused_ = fuse(forward_);
  }
  if (fused_) {
    forward_stages_.emplace_back(fused_.get(), 0);
  } else {
    for (const Step& step : forward_) forward_stages_.emplace_back(step.function, step.offset);
  }
  reply_stages_.assign(forward_stages_.rbegin(), forward_stages_.rend());
  for (const Step& step : forward_) {
    is_cacheable_ = is_cacheable_ && step.function->is_cacheable();
  }
}

std::vector<std::string> Chain::function_names() const {
  std::vector<std::string> names;
  names.reserve(functions_.size());
  for (const Named& named : functions_) names.push_back(fmt::format("{}/{}", name_, named.name));
  return names;
}

const Function* Chain::function(std::string_view name) const {
  const std::vector<std::string> names = function_names();
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? nullptr : functions_[found - names.begin()].function.get();
}

Verdict Chain::open(Opening& opening, Flow& flow) const {
  for (std::size_t i = 0; i < forward_.size(); ++i) {
    const Verdict verdict = forward_[i].function->open(opening, flow.at(forward_[i].offset));
    if (verdict == Verdict::kForward) continue;
    close_first(i, opening, flow);
    return verdict;
  }
  return Verdict::kForward;
}

Verdict Chain::resume(Opening& opening, Flow& flow,
                      std::span<const std::optional<InheritedState>> inherited_states,
                      const std::byte* states, FunctionSet& taken) const {
  Resumption& resumption = *opening.resumption();
  const Resumption::Source source = resumption.source;
  FunctionSet have_taken_over;
  const auto is_taken_over = [&](std::size_t i) {
    return inherited_states[i].value_or(InheritedState{}).is_taken_over;
  };
  // Their predecessors will close the flow, and only those know whether a shared mapping ends.
  const auto hand_back = [&](std::size_t count) {
    const Packet& packet = opening.packet();
    while (count-- > 0) {
      if (have_taken_over[count] && is_taken_over(count)) continue;
      Closing closing(have_taken_over[count] ? *resumption.muted : opening, packet.shard, flow,
                      Ending::kRefused, opening.time_of(packet));
      forward_[count].function->close(closing, flow.at(forward_[count].offset));
    }
    taken.reset();
  };
  for (std::size_t i = 0; i < forward_.size(); ++i) {
    const auto& [function, offset] = forward_[i];
    const std::optional<InheritedState>& inherited_state = inherited_states[i];
    resumption.source = is_taken_over(i) ? Resumption::Source::kTakenOver : source;
    if (inherited_state &&
        function->resume(opening, flow.at(offset),
                         {states + inherited_state->offset, inherited_state->size},
                         inherited_state->has_same_arguments)) {
      have_taken_over[i] = inherited_state->size == function->state_size();
      taken.set(inherited_state->former_index, have_taken_over[i]);
      if (!resumption.ends_flow) continue;
      hand_back(i + 1);
      return Verdict::kNoChain;
    }
    if (const Verdict verdict = function->open(opening, flow.at(offset));
        verdict != Verdict::kForward) {
      hand_back(i);
      return verdict;
    }
  }
  return Verdict::kForward;
}

std::vector<StateShape> Chain::shapes() const {
  std::vector<StateShape> shapes;
  for (std::size_t i = 0; i < functions_.size(); ++i) {
    const auto& [name, arguments, function] = functions_[i];
    shapes.push_back({.name = name,
                      .arguments = arguments,
                      .version = function->state_version(),
                      .offset = forward_[i].offset - Flow::kStateOffset,
                      .size = function->state_size()});
  }
  return shapes;
}

void Chain::close_first(std::size_t count, const Opening& opening, Flow& flow) const {
  if (count == 0) return;
  const Packet& packet = opening.packet();
  Closing closing(opening, packet.shard, flow, Ending::kRefused, opening.time_of(packet),
                  opening.previous() != nullptr && flow.shares_alias_with(*opening.previous()));
  for (const Step& step : std::span(reply_).last(count)) {
    step.function->close(closing, flow.at(step.offset));
  }
}

Nanos Chain::idle_limit(Flow& flow) const {
  Nanos longest = 0;
  for (const Step& step : forward_) {
    longest = std::max(longest, step.function->idle_limit(flow, flow.at(step.offset)));
  }
  return longest == 0 ? default_timeout_ : longest;
}

void Chain::trim(Flow& flow, Nanos idle, Context& context) const {
  for (const Step& step : forward_) step.function->trim(flow.at(step.offset), idle, context);
}

bool Chain::is_expendable(Flow& flow) const {
  return !flow.was_answered() || std::ranges::any_of(forward_, [&](const Step& step) {
    return step.function->is_expendable(flow, flow.at(step.offset));
  });
}

std::optional<CounterSet> Chain::counters_of(Flow& flow) const {
  CounterSet counters;
  for (const Step& step : forward_) step.function->name_counters(flow.at(step.offset), counters);
  if (std::ranges::any_of(counters, &PacketCounters::has_too_many)) return std::nullopt;
  return counters;
}

void Chain::credit(Flow& flow, Direction direction, NicCount count, Context& context) const {
  for (const Step& step : forward_)
    step.function->credit(flow.at(step.offset), direction, count, context);
}

void Chain::close(Closing& closing, Flow& flow, FunctionSet except) const {
  for (std::size_t i = forward_.size(); i-- != 0;) {
    if (!except[i]) forward_[i].function->close(closing, flow.at(forward_[i].offset));
  }
}

std::map<std::string, Fields> Chain::describe(Flow& flow) const {
  std::map<std::string, Fields> states;
  for (std::size_t i = 0; i < functions_.size(); ++i) {
    states[functions_[i].name] = forward_[i].function->describe(flow.at(forward_[i].offset));
  }
  return states;
}

}  // namespace flowshift
