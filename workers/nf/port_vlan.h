#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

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

// The ports and VLANs by which a flow may leave. With ECMP there are several.
class Exits {
 public:
  // It may be any, as when there is no route yet.
  Exits() = default;
  explicit Exits(PortVlan only) : links_{only}, count_(1) {}

  void add(PortVlan link) {
    if (count_ > kMost || std::ranges::count(known(), link) != 0) return;
    if (count_++ < kMost) links_[count_ - 1] = link;
  }
  // Empty if it may be any.
  std::span<const PortVlan> known() const {
    return std::span(links_).first(count_ > kMost ? 0 : count_);
  }

 private:
  static constexpr std::size_t kMost = 15;

  std::array<PortVlan, kMost> links_;
  std::uint16_t count_ = 0;
};

}  // namespace flowshift
