#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "workers/base/number_pool.h"
#include "workers/nf/packet.h"

namespace flowshift::qos {

// The waiting packets of all subscribers, in one pool, so that an empty queue takes no room and a
// queue can change cores without a copy.
class Store {
 public:
  // A circular list. Zeroed, it is empty.
  struct Queue {
    std::uint32_t last;
    std::uint32_t size;
  };

  Store(std::size_t capacity, std::size_t cores)
      : packets_(capacity * sizeof(Packet)),
        links_(capacity * sizeof(std::uint32_t)),
        most_spares_(std::min(kMostSpares, capacity / 8 / cores)),
        spares_(cores),
        pool_(capacity),
        in_pool_(capacity) {}

  // False if the queue has as many slots as are left. So long queues leave room for short ones
  // (Choudhury and Hahne's dynamic threshold).
  bool push(CoreId core, Queue& queue, const Packet& packet) {
    const std::size_t spare = spares_[core].count;
    if (queue.size >= spare && queue.size >= spare + in_pool_.load(std::memory_order_relaxed))
      return false;
    const std::optional<std::uint32_t> slot = take_slot(spares_[core]);
    if (!slot) return false;
    packets_.data<Packet>()[*slot] = packet;
    next(*slot) = queue.size++ == 0 ? *slot : std::exchange(next(queue.last), *slot);
    queue.last = *slot;
    return true;
  }

  const Packet& front(const Queue& queue) const {
    return packets_.data<Packet>()[next(queue.last)];
  }

  void pop(CoreId core, Queue& queue) {
    const std::uint32_t slot = next(queue.last);
    next(queue.last) = next(slot);
    --queue.size;
    if (Spares& spares = spares_[core]; spares.count < most_spares_) {
      spares.slots[spares.count++] = slot;
    } else {
      in_pool_.fetch_add(1, std::memory_order_relaxed);
      pool_.give_back(slot);
    }
  }

 private:
  static constexpr std::size_t kMostSpares = 2 * kBatch;

  // Free slots that one core keeps to itself.
  struct alignas(kCacheLine) Spares {
    std::size_t count = 0;
    std::array<std::uint32_t, kMostSpares> slots;
  };

  std::optional<std::uint32_t> take_slot(Spares& spares) {
    if (spares.count != 0) return spares.slots[--spares.count];
    const std::optional<std::uint32_t> slot = pool_.take();
    if (slot) in_pool_.fetch_sub(1, std::memory_order_relaxed);
    return slot;
  }

  std::uint32_t& next(std::uint32_t slot) const { return links_.data<std::uint32_t>()[slot]; }

  Reservation packets_;
  Reservation links_;
  std::size_t most_spares_;
  std::vector<Spares> spares_;
  NumberPool pool_;
  std::atomic<std::size_t> in_pool_;
};

}  // namespace flowshift::qos
