#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "workers/packet/flow_key.h"

namespace flowshift {

// Counts connections exactly: both directions are one. Open addressing with linear probing.
template <typename Address>
class FlowSet {
 public:
  void insert(const Tuple<Address>& tuple, std::uint8_t protocol) {
    if (!place({.tuple = tuple, .protocol = protocol, .used = true})) return;
    if (++size_ > slots_.size() / 4 * 3) grow();
  }

  std::uint64_t size() const { return size_; }

 private:
  static constexpr std::size_t kFirstSlots = 1024;  // A power of two.

  struct Slot {
    Tuple<Address> tuple;
    std::uint8_t protocol;
    bool used;
  };

  // False if the flow was there already.
  bool place(const Slot& flow) {
    const Tuple<Address> reply = flow.tuple.reversed();
    for (std::uint64_t position = hasher_(flow.tuple, flow.protocol);; ++position) {
      Slot& slot = slots_[position & (slots_.size() - 1)];
      if (!slot.used) {
        slot = flow;
        return true;
      }
      if (slot.protocol == flow.protocol && (slot.tuple == flow.tuple || slot.tuple == reply))
        return false;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.used) place(slot);
    }
  }

  FlowHasher hasher_;
  std::vector<Slot> slots_ = std::vector<Slot>(kFirstSlots);
  std::uint64_t size_ = 0;
};

}  // namespace flowshift
