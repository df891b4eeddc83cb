#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "workers/live/router/forwarding_table.h"

namespace flowshift {

// The kernel's network devices and their addresses, and which port or VLAN each stands for.
class KernelLinks {
 public:
  struct Device {
    enum class Kind : std::uint8_t { kOther, kVlan, kMacvlan };

    int index = 0;
    Kind kind = Kind::kOther;
    int parent = 0;
    std::uint16_t vlan = 0;
    MacAddress mac{};
    std::uint16_t mtu = 0;
    bool is_up = false;
    bool has_carrier = false;

    bool operator==(const Device&) const = default;
  };

  // The index of each port's tap.
  explicit KernelLinks(std::vector<int> taps)
      : taps_(std::move(taps)), ports_up_(taps_.size(), true) {}

  const Device* find(int index) const;
  void set(const Device& device) { devices_[device.index] = device; }
  void remove(int index);
  void add_address(int index, const Ipv6Address& address);
  void remove_address(int index, const Ipv6Address& address);
  void clear();
  void set_port_up(std::size_t port, bool is_up) { ports_up_[port] = is_up; }

  // Nothing for a device that is no tap of a port, and is not built on one.
  std::optional<PortVlan> link_of(int index) const;
  // The tap or the VLAN device. Null if there is none, or it was set down.
  const Device* device_of(PortVlan link) const;
  bool is_running(PortVlan link) const;

  // Call it after any change, and before the two above.
  std::unique_ptr<RoutedInterfaces> renew_interfaces();

 private:
  void choose_error_sources(RoutedInterface& interface, int index) const;

  std::vector<int> taps_;
  std::vector<bool> ports_up_;
  std::map<int, Device> devices_;
  std::map<int, std::vector<Ipv6Address>> addresses_;  // By device, oldest first.
  std::map<PortVlan, int> by_link_;
};

}  // namespace flowshift
