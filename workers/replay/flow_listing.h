#pragma once

#include <ostream>

#include "workers/engine/fabric.h"

namespace flowshift {

// Writes one line of JSON for each flow in the tables. The cores must have halted.
void list_flows(const Fabric& fabric, std::ostream& out);

}  // namespace flowshift
