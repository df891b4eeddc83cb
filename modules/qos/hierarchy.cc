#include "modules/qos/hierarchy.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

#include "modules/qos/wheel.h"
#include "modules/subscribers/words.h"

namespace flowshift::qos {
namespace {

constexpr std::array<std::string_view, 2> kWays{"up", "down"};
constexpr std::size_t kMostNames = 4096;
constexpr double kLowestRate = 8e3;
constexpr double kHighestRate = 400e9;
// With it, a class's limit for one period fits 32 bits at any rate.
constexpr double kHighestLimit = 100e9;
constexpr Nanos kLongestPeriod = 250 * kMillisecond;

// With two tags, and what Ethernet adds on the wire.
constexpr double kSmallestFrame = 84;
constexpr double kFullFrame = 1546;
constexpr std::uint32_t kShortestQueue = 8;

// A core may be late by a few milliseconds without costing anybody a part of their rate.
double default_burst(double rate) { return std::max(rate / 8 * 0.005, 2 * kFullFrame); }

std::uint32_t queue_size(double rate, Nanos buffering) {
  const double frames =
      std::ceil(rate / 8 * static_cast<double>(buffering) / kSecond / kSmallestFrame);
  return std::max(std::bit_ceil(static_cast<std::uint32_t>(frames)), kShortestQueue);
}

// A round must outlast a step of the wheel, or the core that wakes first would take what is left.
std::uint32_t turn_for(double rate) {
  return static_cast<std::uint32_t>(std::max(rate / 8 * 2 * Wheel::kStep / kSecond, kFullFrame));
}

std::string rate_text(double rate) {
  if (rate >= 1e9) return fmt::format("{:g}Gbps", rate / 1e9);
  return rate >= 1e6 ? fmt::format("{:g}Mbps", rate / 1e6) : fmt::format("{:g}kbps", rate / 1e3);
}

double rate_in(const Argument& argument) {
  const std::optional<double> rate = argument.quantity(kBitRateUnits);
  if (!rate || *rate < kLowestRate || *rate > kHighestRate) {
    argument.refuse(fmt::format("must be a rate from {} to {}, not '{}'", rate_text(kLowestRate),
                                rate_text(kHighestRate), argument.text()));
  }
  return *rate;
}

// One rate for both directions, or `up` and `down`.
Rates rates_in(const std::optional<Argument>& argument) {
  if (!argument) return {};
  if (!argument->is_mapping()) return {rate_in(*argument), rate_in(*argument)};
  argument->allow_only(kWays);
  return {rate_in(argument->required(kWays[0])), rate_in(argument->required(kWays[1]))};
}

double burst_in(const Argument& argument) {
  const std::optional<double> bytes = argument.quantity(kByteUnits);
  if (!bytes || *bytes < 1e3 || *bytes > 0x1p30) {
    argument.refuse(fmt::format("must be a size from 1kB to 1GiB, not '{}'", argument.text()));
  }
  return *bytes;
}

// Says so, if a rate is above its parent's.
std::optional<std::string> excess(Rates own, Rates parent, std::string_view whose) {
  for (std::size_t way = 0; way < own.size(); ++way) {
    if (parent[way] == 0 || own[way] <= parent[way]) continue;
    return fmt::format("the {}stream rate of {} is above the {} of {}", kWays[way],
                       rate_text(own[way]), rate_text(parent[way]), whose);
  }
  return std::nullopt;
}

Rates rates_below(const Argument& argument, Rates parent, std::string_view whose) {
  const Rates rates = rates_in(argument);
  if (const auto fault = excess(rates, parent, whose)) argument.refuse(*fault);
  return rates;
}

}  // namespace

Hierarchy::Hierarchy(const Argument& arguments, std::size_t cores)
    : period_(arguments.duration_or("period", 40 * kMillisecond, kMillisecond, kLongestPeriod)),
      buffering_(arguments.duration_or("buffering", 5 * kMillisecond, kMillisecond, kSecond)),
      port_(rates_in(arguments.optional("rate"))) {
  if (const auto classes = arguments.optional("classes")) read_classes(*classes);
  class_names_.emplace_back("default");
  read_groups(arguments, cores);
  const Argument plans = arguments.required("plans");
  for (const auto& [name, plan] : plans.entries()) read_plan(name, plan);
  if (pipes_.empty()) plans.refuse("needs at least one plan");
}

void Hierarchy::read_classes(const Argument& classes) {
  static constexpr std::array<std::string_view, 2> kKeys{"name", "dscp"};
  const std::vector<Argument> items = classes.list();
  if (items.size() >= kClasses) {
    classes.refuse(fmt::format("takes at most {} classes, besides 'default'", kClasses - 1));
  }
  classes_by_dscp_.fill(static_cast<std::uint8_t>(items.size()));
  for (const Argument& item : items) {
    item.allow_only(kKeys);
    const std::string name = subscribers::folded(item.required("name").text());
    if (name == "default" || std::ranges::count(class_names_, name) != 0) {
      item.required("name").refuse(fmt::format("there is a class '{}' already", name));
    }
    for (const Argument& dscp : item.required("dscp").list()) {
      std::uint8_t& its_class = classes_by_dscp_[dscp.integer(0, classes_by_dscp_.size() - 1)];
      if (its_class < class_names_.size()) {
        dscp.refuse(fmt::format("is in the class '{}' already", class_names_[its_class]));
      }
      its_class = static_cast<std::uint8_t>(class_names_.size());
    }
    class_names_.push_back(name);
  }
}

void Hierarchy::read_groups(const Argument& arguments, std::size_t cores) {
  const auto bucket_for = [&](double rate) {
    return rate == 0 ? nullptr : &buckets_.emplace_back(rate, default_burst(rate), cores);
  };
  groups_.add("", {}, arguments);
  if (const auto groups = arguments.optional("groups")) {
    for (const auto& [name, rate] : groups->entries())
      groups_.add(name, rates_below(rate, port_, "the port"), rate);
  }
  const Rates shed_limit = rates_in(arguments.optional("shed_above"));
  for (std::size_t way = 0; way < kWays.size(); ++way) {
    subports_.push_back({.group = nullptr,
                         .port = bucket_for(port_[way]),
                         .shed_limit = bucket_for(shed_limit[way])});
  }
  for (const Node& group : std::span(groups_.nodes).subspan(1)) {
    for (std::size_t way = 0; way < kWays.size(); ++way) {
      Subport subport = subports_[way];
      subport.group = bucket_for(group.rates[way]);
      subports_.push_back(subport);
    }
  }
}

// A plan is a rate, or a mapping that has one.
void Hierarchy::read_plan(const std::string& name, const Argument& plan) {
  static constexpr std::array<std::string_view, 3> kKeys{"rate", "burst", "limits"};
  const bool is_bare = !plan.is_mapping() || plan.optional(kWays[0]) || plan.optional(kWays[1]);
  if (!is_bare) plan.allow_only(kKeys);
  const Rates rates = rates_below(is_bare ? plan : plan.required("rate"), port_, "the port");
  plans_.add(name, rates, plan);
  const std::optional<Argument> burst = plan.optional("burst");
  for (const double rate : rates) {
    pipes_.push_back({.rate = Rate(rate, burst ? burst_in(*burst) : default_burst(rate)),
                      .turn = turn_for(rate)});
    pipes_.back().queue_sizes.fill(queue_size(rate, buffering_));
  }
  if (const auto limits = plan.optional("limits")) read_limits(*limits, rates);
}

// For the latest plan.
void Hierarchy::read_limits(const Argument& limits, Rates plan) {
  for (const auto& [name, limit] : limits.entries()) {
    const auto found = std::ranges::find(class_names_, subscribers::folded(name));
    if (found == class_names_.end()) {
      limit.refuse(unknown_name(
          "class", name, std::vector<std::string_view>(class_names_.begin(), class_names_.end())));
    }
    const Rates rates = rates_below(limit, plan, "its plan");
    for (std::size_t way = 0; way < rates.size(); ++way) {
      if (rates[way] > kHighestLimit) limit.refuse("must be at most " + rate_text(kHighestLimit));
      Pipe& pipe = std::span(pipes_).last(rates.size())[way];
      pipe.has_limits = true;
      pipe.queue_sizes[found - class_names_.begin()] = queue_size(rates[way], buffering_);
      pipe.limits[found - class_names_.begin()] =
          std::llround(rates[way] / 8 * static_cast<double>(period_) / kSecond);
    }
  }
}

std::uint32_t Hierarchy::number_of(const subscribers::Listing& listing) {
  if (listing.plan.empty() && plans_.nodes.size() != 1) {
    throw std::invalid_argument(
        "needs a 'plan' column or key, because 'plans' has more than one entry");
  }
  const std::size_t plan = listing.plan.empty() ? 0 : plans_.find(listing.plan);
  const std::size_t group = groups_.find(listing.group);
  const Node& own = plans_.nodes[plan];
  const Node& parent = groups_.nodes[group];
  if (const auto fault = excess(own.rates, parent.rates, "its group")) {
    throw std::invalid_argument(
        fmt::format("plan '{}' in group '{}': {}", own.name, parent.name, *fault));
  }
  uses_groups_ = uses_groups_ || group != 0;
  return static_cast<std::uint32_t>(plan << 16U | group);
}

void Hierarchy::assign(Subscriber& subscriber, std::uint32_t number) {
  for (std::size_t way = 0; way < subscriber.lanes.size(); ++way) {
    subscriber.lanes[way].pipe = static_cast<std::uint16_t>(2 * (number >> 16U) + way);
    subscriber.lanes[way].subport = static_cast<std::uint16_t>(2 * (number & 0xffffU) + way);
  }
}

void Hierarchy::Level::add(const std::string& name, Rates rates, const Argument& place) {
  if (nodes.size() - by_name.count("") >= kMostNames)
    place.refuse(fmt::format("more than {} {}s", kMostNames, kind));
  if (!by_name.try_emplace(subscribers::folded(name), nodes.size()).second) {
    place.refuse(fmt::format("another {} has this name (names are not case-sensitive)", kind));
  }
  nodes.push_back({.name = name, .rates = rates});
}

std::size_t Hierarchy::Level::find(std::string_view name) const {
  if (const auto found = by_name.find(subscribers::folded(name)); found != by_name.end())
    return found->second;
  std::vector<std::string_view> known;
  for (const Node& node : nodes) {
    if (!node.name.empty()) known.emplace_back(node.name);
  }
  constexpr std::size_t kLongestQuote = 80;
  throw std::invalid_argument(unknown_name(kind, name.substr(0, kLongestQuote), known));
}

}  // namespace flowshift::qos
