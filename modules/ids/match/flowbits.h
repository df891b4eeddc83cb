#pragma once

#include <algorithm>
#include <array>

#include "modules/ids/rules/rule.h"
#include "modules/ids/stream/buffer_pool.h"

namespace flowshift::ids {

// The flowbits that are set, as a list, so that its size does not follow the number of rules. It is
// flow state: zeroed at first, and it must be cleared.
class Flowbits {
 public:
  bool admits(const FlowbitTest& test, const Buffers& buffers) const {
    return std::ranges::any_of(test.any_of,
                               [&](Flowbit bit) { return has(bit, buffers) == test.is_set; });
  }

  // False if there was no room.
  bool change(const FlowbitChange& change, Buffers& buffers) {
    const bool was_set = has(change.bit, buffers);
    const bool is_set = change.kind == FlowbitChange::Kind::kToggle
                            ? !was_set
                            : change.kind == FlowbitChange::Kind::kSet;
    if (is_set == was_set) return true;
    const auto [from, to] = is_set ? std::pair(kNone, change.bit) : std::pair(change.bit, kNone);
    for (const std::span<Flowbit> list : {std::span<Flowbit>(first_), more(buffers)}) {
      if (const auto place = std::ranges::find(list, from); place != list.end()) {
        *place = to;
        return true;
      }
    }
    return buffers.append(more_, bytes_of_item(change.bit));
  }

  void clear(Buffers& buffers) {
    first_ = {};
    buffers.clear(more_);
  }
  // For a copy, whose pool is gone.
  void forget_pooled() { more_ = {}; }

 private:
  static constexpr Flowbit kNone = 0;

  std::span<Flowbit> more(const Buffers& buffers) const { return buffers.items<Flowbit>(more_); }
  bool has(Flowbit bit, const Buffers& buffers) const {
    return std::ranges::count(first_, bit) != 0 || std::ranges::count(more(buffers), bit) != 0;
  }

  std::array<Flowbit, 12> first_;
  Buffer more_;
};

}  // namespace flowshift::ids
