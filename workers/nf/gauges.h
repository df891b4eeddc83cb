#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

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
  Gauges(std::string function, std::vector<Gauge>& gauges)
      : function_(std::move(function)), gauges_(&gauges) {}

  void add(std::string name, Gauge::Labels labels, std::uint64_t value) {
    labels.emplace_back("function", function_);
    gauges_->push_back({.name = std::move(name), .labels = std::move(labels), .value = value});
  }

 private:
  std::string function_;
  std::vector<Gauge>* gauges_;
};

}  // namespace flowshift
