// flowshift-calibrate: prints this machine's costs as JSON. `flowshift calibrate` starts it.

#include <cstdio>
#include <exception>

#include "workers/tools/calibrate/calibration.h"

int main() try {
  std::puts(flowshift::calibrate().to_json().c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
