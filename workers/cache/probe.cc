#include "workers/cache/probe.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>

#include "workers/base/json.h"
#include "workers/base/time.h"
#include "workers/cache/pointer_chase.h"
#include "workers/sched/cycle_clock.h"

namespace flowshift {
namespace {

constexpr std::size_t kSmallestSet = std::size_t{16} << 10U;
constexpr std::size_t kLargestSet = std::size_t{256} << 20U;
// A full lap of every large set would take seconds.
constexpr std::size_t kLongestWarmUp = std::size_t{1} << 17U;
constexpr std::size_t kLoadsInTrial = std::size_t{1} << 14U;
constexpr int kTrials = 5;

// Another CPU has other caches. A refusal only makes the figures noisier.
void stay_on_this_cpu() {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(sched_getcpu(), &cpus);
  sched_setaffinity(0, sizeof(cpus), &cpus);
}

// The best trial counts, since a disturbance can only add time.
double ns_per_load(PointerChase& chase) {
  chase.follow(std::min(2 * chase.lines(), kLongestWarmUp));
  Nanos best = std::numeric_limits<Nanos>::max();
  for (int trial = 0; trial < kTrials; ++trial) {
    const Nanos start = thread_cpu_time();
    chase.follow(kLoadsInTrial);
    best = std::min(best, thread_cpu_time() - start);
  }
  return static_cast<double>(best) / kLoadsInTrial;
}

std::size_t bytes_on_huge_pages() {
  std::ifstream usage("/proc/self/smaps_rollup");
  std::size_t kib = 0;
  for (std::string word; usage >> word;) {
    if (word == "AnonHugePages:") usage >> kib;
  }
  return kib << 10U;
}

}  // namespace

void probe_cache(std::ostream& out) {
  stay_on_this_cpu();
  PointerChase chase(kLargestSet);
  nlohmann::json points;
  const auto measure = [&](std::size_t bytes) {
    chase.grow_to(bytes);
    points.push_back({{"bytes", bytes}, {"ns", ns_per_load(chase)}});
  };
  for (std::size_t bytes = kSmallestSet; bytes < kLargestSet; bytes *= 2) {
    measure(bytes);
    measure(bytes + bytes / 2);
  }
  measure(kLargestSet);
  const bool huge_pages = bytes_on_huge_pages() >= kLargestSet / 10 * 9;
  out << json_text({{"huge_pages", huge_pages}, {"points", points}}) << '\n';
}

}  // namespace flowshift
