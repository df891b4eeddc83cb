// What scenarios and staged incidents are both built from.
#pragma once

#include <initializer_list>
#include <utility>

#include "flowshift/v1/config.pb.h"
#include "workers/sim/costs.h"

namespace flowshift::faults {

// Round figures, so that a seed means the same whatever the built-in costs become.
inline Costs round_costs() {
  return {.poll = 50,
          .receive = 20,
          .lookups = {{.flows = 1, .per_batch = 100, .per_packet = 30}},
          .open = 300,
          .ring_push = 20,
          .ring_pop = 40,
          .wake = 20'000,
          .functions = {{"ballast", 0},
                        {"bystander", 0},
                        {"cached_witness", 0},
                        {"heir", 0},
                        {"nat", 10},
                        {"qos", 10},
                        {"synthetic", 0},
                        {"witness", 0}}};
}

inline void add_function(v1::Chain& chain, const char* type,
                         std::initializer_list<std::pair<const char*, const char*>> arguments) {
  v1::Function& function = *chain.add_functions();
  function.set_type(type);
  for (const auto& [key, value] : arguments) {
    (*function.mutable_arguments()->mutable_fields())[key].set_string_value(value);
  }
}

}  // namespace flowshift::faults
