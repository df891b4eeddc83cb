#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

namespace flowshift {

// How often each size occurs, exactly. Every figure of an empty one is 0.
class Distribution {
 public:
  void add(std::uint64_t size, std::uint64_t times = 1);

  const std::map<std::uint64_t, std::uint64_t>& counts() const { return counts_; }
  std::uint64_t count() const { return count_; }
  double mean() const;

  // The smallest size that at least this percentage are no larger than.
  std::uint64_t percentile(unsigned percent) const;

  // Both ends are included.
  std::uint64_t count_between(std::uint64_t smallest, std::uint64_t largest) const;

  // The part of all the sizes' sum that the `count` largest have.
  double share_of_largest(std::uint64_t count) const;

  struct Ranked {
    std::uint64_t rank;  // The largest has rank 1.
    std::uint64_t size;
  };

  // From the first rank to the last, evenly spaced on a logarithmic scale.
  std::vector<Ranked> by_rank() const;

  // The A that best fits size ~ 1 / rank^A. Nothing for fewer than two.
  std::optional<double> zipf_exponent() const;

 private:
  std::map<std::uint64_t, std::uint64_t> counts_;
  std::uint64_t count_ = 0;
  std::uint64_t sum_ = 0;
};

}  // namespace flowshift
