// Flows on disk, between two runs of a worker.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "workers/state/flow_importer.h"

namespace flowshift {

// Once the cores have halted. The file is replaced whole or not at all. Returns the number of
// flows. Throws std::system_error.
std::uint64_t save_state(const SharedState& shared_state, const std::string& path,
                         bool with_passive_flows = true);

// Before the cores start. Nothing if there is no such file. Throws std::invalid_argument for one
// that cannot be used, and never writes to it.
std::optional<Inheritance> restore_state(SharedState& shared_state, LogWriter& logs,
                                         const std::string& path);

// Once the restored flows have gone on: renames the file to PATH.used, so that a run after a crash
// does not count and log them again. Returns a warning if it cannot.
std::optional<std::string> retire_state(const std::string& path);

// What the operator should know of the state that such a start has thrown away.
std::vector<std::string> losses_at_start(const std::optional<Inheritance>& restored,
                                         const std::string& path);

}  // namespace flowshift
