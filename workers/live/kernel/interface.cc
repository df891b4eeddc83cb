#include "workers/live/kernel/interface.h"

#include <fmt/core.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>

namespace flowshift {
namespace {

// A driver that cannot answer leaves the fields at zero.
template <typename Answer>
Answer ask_ethtool(const DeviceControl& control, std::uint32_t question) {
  Answer answer{.cmd = question};
  ifreq request{};
  request.ifr_data = reinterpret_cast<char*>(&answer);
  control.try_to(SIOCETHTOOL, request);
  return answer;
}

}  // namespace

Interface find_interface(const PortConfig& port) try {
  // The kernel would cut a longer name short, and might then find another device.
  const unsigned index = port.device.size() < IFNAMSIZ ? if_nametoindex(port.device.c_str()) : 0;
  if (index == 0) throw PortError(port, "no such device; `ip link` lists them");

  const DeviceControl control(port.device);
  const sockaddr hardware = control.ask(SIOCGIFHWADDR).ifr_hwaddr;
  if (hardware.sa_family != ARPHRD_ETHER) throw PortError(port, "not an Ethernet device");
  if (!control.is_up()) {
    throw PortError(port, fmt::format("the device is down; run `ip link set {} up`", port.device));
  }
  const auto mtu = static_cast<std::size_t>(control.ask(SIOCGIFMTU).ifr_mtu);
  if (port.mtu > mtu) {
    throw PortError(port, fmt::format("the device has an MTU of {}; run `ip link set {} mtu {}`",
                                      mtu, port.device, port.mtu));
  }
  MacAddress mac;
  std::memcpy(mac.data(), hardware.sa_data, mac.size());
  const auto channels = ask_ethtool<ethtool_channels>(control, ETHTOOL_GCHANNELS);
  const auto driver = ask_ethtool<ethtool_drvinfo>(control, ETHTOOL_GDRVINFO);
  const std::uint32_t features = ask_ethtool<ethtool_value>(control, ETHTOOL_GFLAGS).data;
  return {.index = static_cast<int>(index),
          .mtu = port.mtu != 0 ? port.mtu : mtu,
          .device_mtu = mtu,
          .mac = mac,
          .receive_queues = control.receive_queues(),
          .transmit_queues = std::max(channels.tx_count + channels.combined_count, 1U),
          .strips_vlan_tags = (features & unsigned{ETH_FLAG_RXVLAN}) != 0,
          .is_virtio = std::string_view(driver.driver) == "virtio_net",
          .lacks_tso = port.type == "af_packet" &&
                       ask_ethtool<ethtool_value>(control, ETHTOOL_GTSO).data == 0};
} catch (const std::system_error& error) {
  throw PortError(port, error.what());
}

// Any socket will do, and this kind needs no privilege.
DeviceControl::DeviceControl(std::string device)
    : device_(std::move(device)),
      socket_(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "cannot open a socket")) {}

bool DeviceControl::try_to(unsigned long command, ifreq& request) const {
  device_.copy(request.ifr_name, IFNAMSIZ - 1);
  return ioctl(socket_.get(), command, &request) == 0;
}

ifreq DeviceControl::ask(unsigned long question) const {
  ifreq request{};
  ensure(try_to(question, request), "cannot query the device");
  return request;
}

LinkStatus DeviceControl::link_of(int index) const {
  ifreq request{};
  request.ifr_ifindex = index;
  if (ioctl(socket_.get(), SIOCGIFNAME, &request) != 0 ||
      ioctl(socket_.get(), SIOCGIFFLAGS, &request) != 0) {
    return {.state = LinkState::kGone, .cause = "the device is gone"};
  }
  const auto flags = static_cast<std::uint16_t>(request.ifr_flags);
  if ((flags & unsigned{IFF_RUNNING}) != 0) return {};
  return {.state = LinkState::kDown,
          .cause = (flags & unsigned{IFF_UP}) != 0 ? "it has no carrier"
                                                   : "it is administratively down"};
}

std::size_t DeviceControl::receive_queues() const {
  const auto channels = ask_ethtool<ethtool_channels>(*this, ETHTOOL_GCHANNELS);
  return std::max(channels.rx_count + channels.combined_count, 1U);
}

bool DeviceControl::is_up() const {
  return (static_cast<std::uint16_t>(ask(SIOCGIFFLAGS).ifr_flags) & unsigned{IFF_UP}) != 0;
}

}  // namespace flowshift
