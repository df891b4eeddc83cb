// benchmark [NAME...]: runs the named benchmarks, or all.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <map>
#include <vector>

#include "experiments/benchmarks/benchmarks.h"

int main(int argc, char** argv) try {
  namespace benchmarks = flowshift::benchmarks;
  const std::map<std::string_view, void (*)()> known{
      {"arena", benchmarks::arena},
      {"cores", benchmarks::cores},
      {"firewall", benchmarks::firewall},
      {"flows", benchmarks::flows},
      {"handoff", benchmarks::handoff},
      {"ids", benchmarks::ids},
      {"live_change", benchmarks::live_change},
      {"nat", benchmarks::nat},
      {"nat_mapping", benchmarks::nat_mapping},
      {"nat_setup", benchmarks::nat_setup},
      {"pipes", benchmarks::pipes},
      {"qos", benchmarks::qos},
      {"replication", benchmarks::replication},
      {"routing", benchmarks::routing},
      {"schedulers_by_load", benchmarks::schedulers_by_load},
      {"schedulers_measured", benchmarks::schedulers_measured},
      {"schedulers_simulated", benchmarks::schedulers_simulated},
      {"simulator", benchmarks::simulator},
      {"stalls", benchmarks::stalls}};
  const std::vector<std::string_view> chosen(argv + 1, argv + argc);
  for (const std::string_view name : chosen) {
    if (known.contains(name)) continue;
    fmt::print(stderr, "unknown benchmark '{}'; choose from:\n", name);
    for (const auto& each : known) fmt::print(stderr, "  {}\n", each.first);
    return 2;
  }
  for (const auto& [name, run] : known) {
    if (chosen.empty() || std::ranges::count(chosen, name) != 0) run();
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
