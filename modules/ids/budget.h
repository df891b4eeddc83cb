#pragma once

#include <cstdint>

namespace flowshift::ids {

// The work that is left for one packet, in units of about a nanosecond.
class Budget {
 public:
  static constexpr std::int64_t kPerPacket = 4'000'000;
  // So that one rule cannot use up the time of the others.
  static constexpr std::int64_t kPerRule = 1'000'000;

  explicit Budget(std::int64_t units = kPerPacket) : left_(units) {}

  // False if that was too much.
  bool spend(std::uint64_t units) { return (left_ -= static_cast<std::int64_t>(units)) > 0; }
  std::int64_t left() const { return left_; }
  bool is_spent() const { return left_ <= 0; }

 private:
  std::int64_t left_;
};

}  // namespace flowshift::ids
