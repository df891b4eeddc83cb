// Randomness that is the same on every platform. The standard distributions are not, and nor are
// the last bits of std::log and std::exp, so these use only arithmetic that IEEE 754 pins down.
#pragma once

#include <cstdint>

namespace flowshift {

// Good to about 13 digits. The logarithm needs x > 0.
double portable_log(double x);
double portable_exp(double x);

// SplitMix64, by Steele, Lea and Flood.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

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

 private:
  std::uint64_t state_;
};

}  // namespace flowshift
