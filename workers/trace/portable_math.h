// The last bits of std::log and std::exp differ between platforms, and a seed must give the same
// trace on all of them. These use only arithmetic that IEEE 754 pins down.
#pragma once

namespace flowshift {

// Good to about 13 digits. The logarithm needs x > 0.
double portable_log(double x);
double portable_exp(double x);

}  // namespace flowshift
