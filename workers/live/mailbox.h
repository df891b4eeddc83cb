#pragma once

#include <atomic>
#include <cstddef>
#include <optional>
#include <vector>

namespace flowshift {

// A bounded queue with any number of writers, and one reader at a time. Each cell says whose turn
// it is, as in Vyukov's queue, so nobody waits.
template <typename Item, std::size_t kCapacity>
class Mailbox {
 public:
  Mailbox() {
    for (std::size_t position = 0; position < kCapacity; ++position)
      cells_[position].turn = position;
  }

  // False if it is full.
  bool post(const Item& item) {
    std::size_t position = posted_.load(std::memory_order_relaxed);
    while (true) {
      Cell& cell = cells_[position % kCapacity];
      if (cell.turn.load(std::memory_order_acquire) < position) return false;
      if (posted_.compare_exchange_weak(position, position + 1, std::memory_order_relaxed)) {
        cell.item = item;
        cell.turn.store(position + 1, std::memory_order_release);
        return true;
      }
    }
  }

  std::optional<Item> take() {
    const std::size_t position = taken_.load(std::memory_order_relaxed);
    Cell& cell = cells_[position % kCapacity];
    if (cell.turn.load(std::memory_order_acquire) != position + 1) return std::nullopt;
    const Item item = cell.item;
    cell.turn.store(position + kCapacity, std::memory_order_release);
    taken_.store(position + 1, std::memory_order_relaxed);
    return item;
  }

  // For anyone. The answer may be old.
  bool seems_empty() const {
    return posted_.load(std::memory_order_relaxed) == taken_.load(std::memory_order_relaxed);
  }

 private:
  struct Cell {
    Item item;
    std::atomic<std::size_t> turn;  // A writer's position, or that plus one for the reader.
  };

  std::vector<Cell> cells_ = std::vector<Cell>(kCapacity);
  std::atomic<std::size_t> posted_{0};
  std::atomic<std::size_t> taken_{0};
};

}  // namespace flowshift
