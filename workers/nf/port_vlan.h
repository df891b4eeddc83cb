#pragma once

#include <cstddef>
#include <cstdint>

namespace flowshift {

// A port, and one of its VLANs or its untagged frames.
class PortVlan {
 public:
  static constexpr std::size_t kVlans = 4096;
  static constexpr std::size_t kCount = 16 * kVlans;

  PortVlan() = default;
  constexpr explicit PortVlan(std::size_t port, std::size_t vlan = 0)
      : number_(static_cast<std::uint16_t>(port * kVlans + vlan)) {}

  std::uint8_t port() const { return number_ / kVlans; }
  // 0 for untagged frames.
  std::uint16_t vlan() const { return number_ % kVlans; }
  // Below kCount.
  std::uint16_t number() const { return number_; }

  friend auto operator<=>(PortVlan, PortVlan) = default;

 private:
  std::uint16_t number_;
};

}  // namespace flowshift
