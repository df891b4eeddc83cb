#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/base/reservation.h"
#include "workers/nf/packet.h"

namespace flowshift {

// Where one core keeps packets during hand-offs: any number of FIFO queues in one pool, so that a
// heavy shard can use the room that light ones leave.
class HoldBuffer {
 public:
  class Queue {
   public:
    std::size_t size() const { return size_; }

   private:
    friend HoldBuffer;
    std::uint32_t first_ = 0;
    std::uint32_t last_ = 0;
    std::uint32_t size_ = 0;
  };

  explicit HoldBuffer(std::size_t capacity)
      : capacity_(capacity),
        packets_(capacity * sizeof(Packet)),
        links_(capacity * sizeof(std::uint32_t)) {}

  // False if the pool is full.
  bool push(Queue& queue, const Packet& packet) {
    if (size_ == capacity_) return false;
    std::uint32_t slot = free_;
    if (size_++ == ever_used_) {
      slot = ever_used_++;
    } else {
      free_ = next(slot);
    }
    packets_.data<Packet>()[slot] = packet;
    (queue.size_++ == 0 ? queue.first_ : next(queue.last_)) = slot;
    queue.last_ = slot;
    return true;
  }

  Packet pop(Queue& queue) {
    const std::uint32_t slot = queue.first_;
    queue.first_ = next(slot);
    --queue.size_;
    --size_;
    next(slot) = free_;
    free_ = slot;
    return packets_.data<Packet>()[slot];
  }

 private:
  std::uint32_t& next(std::uint32_t slot) { return links_.data<std::uint32_t>()[slot]; }

  std::size_t capacity_;
  Reservation packets_;
  Reservation links_;
  std::uint32_t size_ = 0;
  std::uint32_t ever_used_ = 0;
  std::uint32_t free_ = 0;
};

}  // namespace flowshift
