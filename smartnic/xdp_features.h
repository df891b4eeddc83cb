#pragma once

namespace flowshift::xdp {

// Whether the kernel says that XDP can take frames from the device, and send frames to it. Where it
// cannot, they are lost without a trace. Linux before 6.3 does not say.
bool can_redirect_through(int interface);

}  // namespace flowshift::xdp
