#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace flowshift {

// One quantity, measured once in each turn of a benchmark.
class Series {
 public:
  void add(double value) { values_.push_back(value); }

  double median() const {
    std::vector<double> sorted = values_;
    std::ranges::sort(sorted);
    return sorted[sorted.size() / 2];
  }

  // Turn by turn, so that both sides of each ratio saw the same machine.
  friend Series operator/(Series a, const Series& b) {
    std::ranges::transform(a.values_, b.values_, a.values_.begin(), std::divides());
    return a;
  }

 private:
  std::vector<double> values_;
};

}  // namespace flowshift
