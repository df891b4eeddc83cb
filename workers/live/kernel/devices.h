// What the drivers of packet sockets, taps and AF_XDP do alike.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <system_error>
#include <vector>

#include "smartnic/xdp_nic.h"
#include "workers/live/kernel/interface.h"

namespace flowshift {

// The kernel says when it has sent a frame, so this only keeps a jammed device from stopping
// hand-offs.
constexpr Nanos kLongestKernelTransmission = kSecond;

// Adds a port's device, unless an earlier port has it. Throws PortError.
void add_device(std::vector<XdpNic::Device>& devices, const PortConfig& port);

// The longest payload that the ports take in.
std::size_t common_mtu(std::span<const XdpNic::Device> devices);

// The device that has the name now. It must take the frames that the first did. Throws PortError.
Interface find_again(const XdpNic::Device& device);

PortError explained(const PortConfig& port, const std::system_error& error);

// Null if there can be none, and then `opened` says why.
std::unique_ptr<XdpNic> attach_smart_nic(const std::vector<XdpNic::Device>& devices,
                                         const Config& config, std::size_t buckets,
                                         Driver::Opened& opened);

}  // namespace flowshift
