#pragma once

#include <memory>
#include <optional>
#include <string>

#include "workers/host/host.h"
#include "workers/replay/options.h"
#include "workers/sim/model.h"

namespace flowshift {

struct SimulationOptions {
  std::string costs_file;  // Empty for the built-in costs.
  // How long the NIC takes to write its RETA; nothing for a NIC with one queue and no RETA.
  std::optional<Nanos> reta_write = RetaModel{}.write;
};

// Throws TraceError for costs that cannot be read.
MachineModel machine_for(const SimulationOptions& options, bool is_paced);
// A host that replays captures in virtual time. Throws TraceError for a file that cannot be used.
std::unique_ptr<Host> simulate_replay(const ReplayOptions& replay,
                                      const SimulationOptions& options);

}  // namespace flowshift
