#include "workers/trace/portable_math.h"

#include <cmath>
#include <numbers>

namespace flowshift {

double portable_log(double x) {
  int exponent = 0;
  double mantissa = std::frexp(x, &exponent);
  if (mantissa < std::numbers::sqrt2 / 2) {
    mantissa *= 2;
    --exponent;
  }
  // log m = 2 (z + z^3/3 + z^5/5 + ...), and |z| < 0.18.
  const double z = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int n = 19; n > 0; n -= 2) series = series * (z * z) + 1.0 / n;
  return 2 * z * series + exponent * std::numbers::ln2;
}

double portable_exp(double x) {
  if (x < -746) return 0;  // Below the smallest double.
  // exp x = 2^k exp r, and |r| < 0.35.
  const double k = std::floor(x * std::numbers::log2e + 0.5);
  const double r = x - k * std::numbers::ln2;
  double series = 1;
  for (int n = 13; n > 0; --n) series = 1 + series * (r * (1.0 / n));
  return std::ldexp(series, static_cast<int>(k));
}

}  // namespace flowshift
