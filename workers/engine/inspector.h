#pragma once

#include "workers/engine/fabric.h"
#include "workers/engine/owner.h"

namespace flowshift {

// Looks through one segment of a table for an Inquiry that names this core.
void answer_inquiry(Fabric& fabric, CoreId self, const Owner& owner);

}  // namespace flowshift
