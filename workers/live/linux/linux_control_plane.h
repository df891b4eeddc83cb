#pragma once

#include <memory>
#include <span>

#include "workers/live/linux/namespace_helper.h"
#include "workers/live/router/control_plane.h"

namespace flowshift {

// Linux as a routed hop's control plane. Each port has a tap in the helper's network namespace, and
// a thread follows that namespace by netlink. Throws what the helper does.
std::unique_ptr<ControlPlane> linux_control_plane(NamespaceHelper& helper,
                                                  std::span<Port* const> ports);

}  // namespace flowshift
