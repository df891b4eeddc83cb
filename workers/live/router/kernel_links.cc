#include "workers/live/router/kernel_links.h"

#include <algorithm>

#include "workers/live/router/ip_frame.h"

namespace flowshift {

const KernelLinks::Device* KernelLinks::find(int index) const {
  const auto found = devices_.find(index);
  return found == devices_.end() ? nullptr : &found->second;
}

void KernelLinks::remove(int index) {
  devices_.erase(index);
  addresses_.erase(index);
}

void KernelLinks::add_address(int index, const Ipv6Address& address) {
  std::vector<Ipv6Address>& addresses = addresses_[index];
  if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
}

void KernelLinks::remove_address(int index, const Ipv6Address& address) {
  std::erase(addresses_[index], address);
}

void KernelLinks::clear() {
  devices_.clear();
  addresses_.clear();
}

std::optional<PortVlan> KernelLinks::link_of(int index) const {
  const Device* device = find(index);
  if (device != nullptr && device->kind == Device::Kind::kMacvlan) device = find(device->parent);
  if (device == nullptr) return std::nullopt;
  const bool is_vlan = device->kind == Device::Kind::kVlan;
  const auto tap = std::ranges::find(taps_, is_vlan ? device->parent : device->index);
  if (tap == taps_.end()) return std::nullopt;
  return PortVlan(tap - taps_.begin(), device->vlan);
}

const KernelLinks::Device* KernelLinks::device_of(PortVlan link) const {
  const auto found = by_link_.find(link);
  return found == by_link_.end() ? nullptr : find(found->second);
}

bool KernelLinks::is_running(PortVlan link) const {
  return device_of(link) != nullptr && ports_up_[link.port()];
}

std::unique_ptr<RoutedInterfaces> KernelLinks::renew_interfaces() {
  by_link_.clear();
  std::multimap<PortVlan, MacAddress> other_macs;
  for (const auto& [index, device] : devices_) {
    const std::optional<PortVlan> link = link_of(index);
    if (!link || !device.is_up) continue;
    if (device.kind == Device::Kind::kMacvlan) {
      other_macs.emplace(*link, device.mac);
    } else {
      by_link_.emplace(*link, index);
    }
  }

  auto interfaces = std::make_unique<RoutedInterfaces>();
  interfaces->all.reserve(by_link_.size());
  for (const auto& [link, index] : by_link_) {
    const Device& device = devices_.at(index);
    RoutedInterface& interface = interfaces->all.emplace_back(
        RoutedInterface{.link = link, .mac = device.mac, .mtu = device.mtu});
    const auto [first, last] = other_macs.equal_range(link);
    for (auto each = first; each != last; ++each) interface.other_macs.push_back(each->second);
    choose_error_sources(interface, index);
    interfaces->by_link[link.number()] = &interface;
    interfaces->smallest_mtu = std::min(interfaces->smallest_mtu, device.mtu);
  }
  return interfaces;
}

// An interface without an address of its own borrows another's, as the kernel does.
void KernelLinks::choose_error_sources(RoutedInterface& interface, int index) const {
  const auto choose_from = [&](const std::vector<Ipv6Address>& addresses) {
    for (const Ipv6Address& address : addresses) {
      if (!is_ipv4(address)) {
        if (!interface.ipv6 && is_routable(address)) interface.ipv6 = address;
      } else if (!interface.ipv4 && is_routable(narrowed(address))) {
        interface.ipv4 = narrowed(address);
      }
    }
  };
  if (const auto own = addresses_.find(index); own != addresses_.end()) {
    choose_from(own->second);
    interface.has_ipv6 = !std::ranges::all_of(own->second, is_ipv4);
  }
  for (const auto& [other, addresses] : addresses_) {
    if (interface.ipv4 && (interface.ipv6 || !interface.has_ipv6)) break;
    choose_from(addresses);
  }
}

}  // namespace flowshift
