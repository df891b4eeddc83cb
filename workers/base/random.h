#pragma once

#include <cstdint>

namespace flowshift {

// SplitMix64, by Steele, Lea and Flood: the same numbers on every platform. Not for secrets.
class Random {
 public:
  explicit Random(std::uint64_t seed = 0) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31U);
  }

  // Uniform in [0, bound).
  std::uint64_t below(std::uint64_t bound) { return (__uint128_t{next()} * bound) >> 64U; }

  // Uniform in (0, 1].
  double fraction() { return static_cast<double>((next() >> 11U) + 1) * 0x1p-53; }

  // True with that probability. It draws nothing for 0.
  bool chance(double probability) { return probability > 0 && fraction() <= probability; }

 private:
  std::uint64_t state_;
};

}  // namespace flowshift
