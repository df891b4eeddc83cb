#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace flowshift {

// A port's position in the configuration.
using PortId = std::uint8_t;

constexpr std::size_t kMaxPorts = 16;

// docs/ports.md describes each field.
struct PortConfig {
  std::string name;
  std::string type;
  std::string device;
  std::size_t queue_size = 4096;
  bool wire_order = true;
  std::size_t mtu = 0;  // 0 for the device's own.
  int helper = -1;      // A socket to the port helper, if there is one; see kernel/port_helper.h.
  // On a routed hop, a socket to the helper in its network namespace.
  int namespace_helper = -1;
  // What the worker that this one replaces has offered under these names. Only the port's first
  // opening may use them, and it takes copies.
  std::vector<int> inherited;
  std::vector<int> inherited_host_tap;
  std::string offered_name() const { return "port/" + name; }
  std::string offered_host_tap_name() const { return "host-tap/" + name; }

  bool is_routed() const { return namespace_helper >= 0; }

  // A line about this port, for its operator.
  std::string says(std::string_view what) const {
    return "port " + name + " (" + device + "): " + std::string(what);
  }
};

// A port cannot be used as configured.
class PortError : public std::invalid_argument {
 public:
  PortError(const PortConfig& port, std::string_view cause)
      : std::invalid_argument(port.says(cause)), cause_begins_(port.says("").size()) {}

  const char* cause() const { return what() + cause_begins_; }

 private:
  std::size_t cause_begins_;
};

}  // namespace flowshift
