#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace flowshift {

// What the simulator charges, in nanoseconds. docs/simulator.md says how each is measured.
struct Costs {
  // Lookup, dispatch and transmission, with so many flows in the tables.
  struct Lookup {
    double flows;
    double per_batch;
    double per_packet;
  };

  double poll;
  double receive;               // Per packet, with the parse.
  std::vector<Lookup> lookups;  // By ascending `flows`.
  // The same for the fast path, where no function runs. Without these, no packet takes it.
  std::vector<Lookup> cache_hits;
  double open;
  double ring_push;                         // Per packet, on the sending core.
  double ring_pop;                          // Per packet, on the other one.
  double wake;                              // Until a sleeping core polls.
  std::map<std::string, double> functions;  // Per packet, by type.
  std::map<std::string, double> functions_per_byte;
  double claim = 0;  // To take work from a queue that another thread took from last.
  double timer = 0;  // By how much a sleep overruns.

  static Costs built_in();
  // Throws TraceError.
  static Costs read(const std::string& path);
  std::string to_json() const;

  // Interpolated over the logarithm of the flow count.
  static Lookup interpolate(const std::vector<Lookup>& points, std::size_t flows);
};

}  // namespace flowshift
