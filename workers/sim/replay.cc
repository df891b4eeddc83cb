#include "workers/sim/replay.h"

#include "workers/replay/files.h"
#include "workers/sim/simulator.h"

namespace flowshift {

std::unique_ptr<Host> simulate_replay(const ReplayOptions& replay,
                                      const SimulationOptions& options) {
  MachineModel model{.paced = replay.is_paced()};
  if (!options.costs_file.empty()) model.costs = Costs::read(options.costs_file);
  if (options.reta_write) model.nic.reta = RetaModel{.write = *options.reta_write};
  return std::make_unique<Simulator>(std::move(model), std::make_shared<ReplayFiles>(replay));
}

}  // namespace flowshift
