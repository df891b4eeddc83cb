#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "modules/qos/lane.h"

namespace flowshift::qos {

// One shard's lanes that have packets, by when they are due. It costs nothing for a lane that is
// idle, or not due. One that is due beyond the wheel's turn comes out early, and is put in again.
class Wheel {
 public:
  static constexpr Nanos kStep = 1U << 17U;  // 131 µs.

  void add(Lane& lane, Nanos now) {
    if (lane.due <= now) {
      ready_.append({.first = &lane, .last = &lane});
      return;
    }
    if (filled_ == 0) passed_ = now / kStep;
    const std::uint64_t step =
        std::clamp((lane.due + kStep - 1) / kStep, passed_ + 1, passed_ + kSlots);
    slots_[step % kSlots].append({.first = &lane, .last = &lane});
    filled_ |= std::uint64_t{1} << step % kSlots;
  }

  Nanos next_due() const {
    if (ready_.first != nullptr) return 0;
    return filled_ == 0 ? kNever : first_filled() * kStep;
  }

  // Null if none is due. Lanes that are due take turns.
  Lane* take(Nanos now) {
    while (filled_ != 0 && first_filled() <= now / kStep) {
      passed_ = first_filled();
      ready_.append(std::exchange(slots_[passed_ % kSlots], {}));
      filled_ &= ~(std::uint64_t{1} << passed_ % kSlots);
    }
    Lane* const lane = ready_.first;
    if (lane != nullptr) ready_.first = lane == ready_.last ? nullptr : lane->next;
    return lane;
  }

  // The one that take() is likely to return next, or null.
  const Lane* upcoming() const { return ready_.first; }

 private:
  static constexpr std::uint64_t kSlots = 64;

  struct List {
    void append(List other) {
      (first == nullptr ? first : last->next) = other.first;
      last = other.last;
    }

    Lane* first = nullptr;
    Lane* last = nullptr;
  };

  std::uint64_t first_filled() const {
    return passed_ + 1 +
           std::countr_zero(std::rotr(filled_, static_cast<int>((passed_ + 1) % kSlots)));
  }

  List ready_;
  std::uint64_t passed_ = 0;  // The last step whose slot has been emptied.
  std::uint64_t filled_ = 0;  // A bit for each slot.
  std::array<List, kSlots> slots_;
};

}  // namespace flowshift::qos
