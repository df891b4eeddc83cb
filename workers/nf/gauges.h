#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "workers/nf/counter_registry.h"

namespace flowshift {

// A figure that goes up and down, such as the ports in use at an address.
struct Gauge {
  using Labels = std::vector<std::pair<std::string, std::string>>;

  std::string name;
  Labels labels;
  std::uint64_t value;
};

// What a function shows in `status` and the metrics, beside its counters.
class Gauges {
 public:
  // `totals` has each counter's sum over all cores.
  Gauges(std::string function, std::span<const std::uint64_t> totals, std::vector<Gauge>& gauges)
      : function_(std::move(function)), totals_(totals), gauges_(&gauges) {}

  void add(std::string name, Gauge::Labels labels, std::uint64_t value) {
    labels.emplace_back("function", function_);
    gauges_->push_back({.name = std::move(name), .labels = std::move(labels), .value = value});
  }

  std::uint64_t total_of(CounterId counter) const {
    return totals_[static_cast<std::size_t>(counter)];
  }

 private:
  std::string function_;
  std::span<const std::uint64_t> totals_;
  std::vector<Gauge>* gauges_;
};

}  // namespace flowshift
