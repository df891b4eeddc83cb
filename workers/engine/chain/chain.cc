#include "workers/engine/chain/chain.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

namespace flowshift {

std::map<std::string_view, FunctionFactory>& function_registry() noexcept {
  static std::map<std::string_view, FunctionFactory> registry;
  return registry;
}

namespace {

// Makes a function take time on a clock that does not run by itself.
class Costed final : public Function {
 public:
  Costed(std::unique_ptr<Function> inner, Nanos cost) : inner_(std::move(inner)), cost_(cost) {}

  Progress process(Batch packets, std::size_t offset, Context& context) const override {
    const Progress progress = inner_->process(packets, offset, context);
    context.spend(cost_ * std::min(progress.forwarded + 1, packets.size()));
    return progress;
  }

  std::size_t state_size() const override { return inner_->state_size(); }
  std::size_t state_alignment() const override { return inner_->state_alignment(); }
  Verdict open(Opening& opening, std::byte* state) override { return inner_->open(opening, state); }
  void close(ShardId shard, std::byte* state, Context& context) override {
    inner_->close(shard, state, context);
  }
  Fields describe(std::byte* state) const override { return inner_->describe(state); }

 private:
  std::unique_ptr<Function> inner_;
  Nanos cost_;
};

FunctionFactory factory_of(const std::string& type, const ConfigPath& path) {
  const auto& registry = function_registry();
  if (const auto found = registry.find(type); found != registry.end()) return found->second;
  std::vector<std::string_view> known;
  known.reserve(registry.size());
  for (const auto& entry : registry) known.push_back(entry.first);
  throw ConfigError(path, unknown_name("function", type, known));
}

}  // namespace

Chain::Chain(const ChainConfig& config, const ConfigPath& path, Catalogue& catalogue,
             Steering& steering)
    : name_(config.name), filter_(config.match, path / "match") {
  std::vector<ConfigProblem> problems;
  for (std::size_t i = 0; i < config.functions.size(); ++i) {
    collect_problems(problems, [&] {
      const FunctionConfig& function = config.functions[i];
      add(function, path / "functions" / i / function.type, catalogue, steering);
    });
  }
  if (!problems.empty()) throw ConfigError(std::move(problems));
  lay_out_state();
  choose_shard_key(config, path, steering);
}

void Chain::add(const FunctionConfig& config, const ConfigPath& path, Catalogue& catalogue,
                const Steering& steering) {
  const FunctionFactory make = factory_of(config.type, path);
  std::string name = config.type;
  for (int n = 2; std::ranges::count(functions_, name, &Named::name) != 0; ++n) {
    name = fmt::format("{}#{}", config.type, n);
  }
  const auto arguments = nlohmann::json::parse(config.arguments_json, nullptr, false);
  Setup setup(Argument(arguments, path), fmt::format("{}/{}", name_, name), catalogue, steering,
              declarations_);
  std::unique_ptr<Function> function = make(setup);
  if (config.modelled_cost != 0)
    function = std::make_unique<Costed>(std::move(function), config.modelled_cost);
  functions_.push_back({.name = name, .function = std::move(function)});
}

// The least aligned state goes first, since the space begins at an odd multiple of four.
void Chain::lay_out_state() {
  for (const Named& named : functions_) {
    forward_.push_back({.function = named.function.get(), .offset = 0});
  }
  std::size_t end = Flow::kStateOffset;
  for (std::size_t alignment = 1; alignment <= kCacheLine; alignment *= 2) {
    for (Step& step : forward_) {
      if (step.function->state_alignment() != alignment) continue;
      step.offset = round_up(end, alignment);
      end = step.offset + step.function->state_size();
    }
  }
  flow_size_ = round_up(end, kCacheLine);
  reply_.assign(forward_.rbegin(), forward_.rend());
}

void Chain::choose_shard_key(const ChainConfig& config, const ConfigPath& path,
                             Steering& steering) const {
  steering.divide_ports_of(declarations_.outside);
  if (config.shard_key == ShardKey::kFiveTuple) {
    if (config.inside.empty()) return;
    throw ConfigError(path / "inside", "has no effect without 'shard_key: inside_address'");
  }
  if (!config.inside.empty()) {
    steering.group_by_address(Argument(config.inside, path / "inside").prefixes());
  } else if (!declarations_.inside.empty()) {
    steering.group_by_address(declarations_.inside);
  } else {
    throw ConfigError(path / "shard_key", "needs the chain's 'inside' prefixes, or a nat");
  }
}

std::vector<std::string> Chain::function_names() const {
  std::vector<std::string> names;
  names.reserve(functions_.size());
  for (const Named& named : functions_) names.push_back(fmt::format("{}/{}", name_, named.name));
  return names;
}

Verdict Chain::open(Opening& opening, Flow& flow) const {
  for (auto step = forward_.begin(); step != forward_.end(); ++step) {
    const Verdict verdict = step->function->open(opening, flow.at(step->offset));
    if (verdict == Verdict::kForward) continue;
    while (step != forward_.begin()) {
      --step;
      step->function->close(opening.packet().shard, flow.at(step->offset), opening);
    }
    return verdict;
  }
  return Verdict::kForward;
}

void Chain::close(ShardId shard, Flow& flow, Context& context) const {
  for (const Step& step : reply_) step.function->close(shard, flow.at(step.offset), context);
}

std::map<std::string, Fields> Chain::describe(Flow& flow) const {
  std::map<std::string, Fields> states;
  for (std::size_t i = 0; i < functions_.size(); ++i) {
    states[functions_[i].name] = forward_[i].function->describe(flow.at(forward_[i].offset));
  }
  return states;
}

}  // namespace flowshift
