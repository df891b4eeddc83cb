#include "workers/live/kernel/devices.h"

#include <algorithm>
#include <ranges>

namespace flowshift {
namespace {

// Empty if nothing stands in the way.
std::string obstacle_in(const XdpNic::Device& device, const Config& config, bool steers) {
  if (device.port.type == "tap")
    return device.port.says("XDP needs a port of type af_packet or af_xdp");
  if (!config.smartnic || !config.smartnic->offload) return {};
  if (device.port.type == "af_xdp")
    return device.port.says(
        "a program on the card cannot pass frames to an af_xdp port; use af_packet, or turn off "
        "smartnic.offload");
  if (steers && device.interface.receive_queues < config.cores)
    return device.port.says("the card needs a receive queue for each core; see `ethtool -L`");
  return {};
}

}  // namespace

void add_device(std::vector<XdpNic::Device>& devices, const PortConfig& port) {
  const Interface interface = find_interface(port);
  const auto index_of = [](const XdpNic::Device& device) { return device.interface.index; };
  if (std::ranges::count(devices, interface.index, index_of) != 0)
    throw PortError(port, "another port has this device already");
  devices.push_back({.port = port, .interface = interface});
}

// A router has to see a frame to tell its sender that it is too long.
std::size_t common_mtu(std::span<const XdpNic::Device> devices) {
  const auto interfaces = std::views::transform(devices, &XdpNic::Device::interface);
  return devices.front().port.is_routed()
             ? std::ranges::max(interfaces, {}, &Interface::device_mtu).device_mtu
             : std::ranges::min(interfaces, {}, &Interface::mtu).mtu;
}

Interface find_again(const XdpNic::Device& device) {
  PortConfig port = device.port;
  port.mtu = device.interface.mtu;
  return find_interface(port);
}

PortError explained(const PortConfig& port, const std::system_error& error) {
  if (port.type == "af_xdp" && error.code() == std::errc::no_buffer_space)
    return {port, "cannot lock the buffers in memory; run as root, or raise `ulimit -l`"};
  if (error.code() != std::errc::operation_not_permitted) return {port, error.what()};
  if (port.type == "tap")
    return {port, "no permission to set up the tap; run as root, or with CAP_NET_ADMIN"};
  if (port.type == "af_xdp") {
    return {
        port,
        "no permission to use XDP; run as root, or with CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF"};
  }
  return {port, "no permission to open a packet socket; run as root, or with CAP_NET_RAW"};
}

std::unique_ptr<XdpNic> attach_smart_nic(const std::vector<XdpNic::Device>& devices,
                                         const Config& config, std::size_t buckets,
                                         Driver::Opened& opened) {
  if (!config.smartnic) return nullptr;
  std::string& why_none = opened.why_no_smart_nic;
  for (const XdpNic::Device& device : devices) {
    why_none = obstacle_in(device, config, buckets != 0);
    if (!why_none.empty()) return nullptr;
  }
  try {
    auto nic = std::make_unique<XdpNic>(devices, *config.smartnic, buckets);
    nic->attach();
    opened.smart_nic = nic.get();
    return nic;
  } catch (const std::system_error& error) {
    const bool is_refused = error.code() == std::errc::operation_not_permitted ||
                            error.code() == std::errc::permission_denied;
    why_none = is_refused ? "XDP needs root, or CAP_NET_ADMIN, CAP_BPF and CAP_PERFMON"
                          : std::string(config.smartnic->offload ? "the card" : "the driver") +
                                " does not accept the XDP program (" + error.what() + ")";
    return nullptr;
  }
}

}  // namespace flowshift
