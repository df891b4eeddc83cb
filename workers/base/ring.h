#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "workers/base/reservation.h"

namespace flowshift {

// A queue from one producer thread to one consumer thread. Items are used in place, and positions
// count up for ever, so "has the consumer finished item n?" is one comparison. No call blocks.
template <typename T>
class Ring {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  explicit Ring(std::size_t capacity, std::uint64_t first_position = 0)
      : storage_(std::bit_ceil(capacity) * sizeof(T)),
        mask_(std::bit_ceil(capacity) - 1),
        pushed_(first_position),
        last_published_(first_position),
        last_seen_done_(first_position),
        published_(first_position),
        head_(first_position),
        done_(first_position) {}

  std::size_t capacity() const { return mask_ + 1; }

  // Producer: whether `count` more items leave at most `limit` unfinished. It touches the
  // consumer's cache line only when the ring seems that full.
  bool has_room(std::size_t limit, std::size_t count = 1) {
    if (pushed_ + count - last_seen_done_ <= limit) return true;
    last_seen_done_ = done();
    return pushed_ + count - last_seen_done_ <= limit;
  }

  // Producer, after has_room(). The consumer sees the item after publish().
  T& push(const T& item) {
    __builtin_prefetch(&slot(pushed_ + kSlotsAhead), 1);
    return slot(pushed_++) = item;
  }
  // Producer. Returns how many more items the consumer can now see.
  std::size_t publish() {
    published_.store(pushed_, std::memory_order_release);
    return pushed_ - std::exchange(last_published_, pushed_);
  }
  std::uint64_t pushed() const { return pushed_; }

  bool try_send(const T& item) {
    if (!has_room(capacity())) return false;
    push(item);
    publish();
    return true;
  }

  // Consumer.
  std::size_t available() const { return published() - head_; }
  T& peek(std::size_t index) { return slot(head_ + index); }
  T& slot(std::uint64_t position) { return storage_.data<T>()[position & mask_]; }
  // Gives back the oldest `count` slots, and with them whatever the consumer wrote before.
  void finish(std::size_t count) { done_.store(head_ += count, std::memory_order_release); }

  template <typename Handler>
  std::size_t drain(Handler handler) {
    const std::size_t count = available();
    for (std::size_t i = 0; i < count; ++i) {
      const T item = peek(0);
      finish(1);
      handler(item);
    }
    return count;
  }

  // Any thread.
  std::uint64_t done() const { return done_.load(std::memory_order_acquire); }
  std::uint64_t published() const { return published_.load(std::memory_order_acquire); }
  std::size_t backlog() const {
    const std::uint64_t finished = done();
    return published() - finished;
  }

 private:
  // The consumer's cache still holds the slots that it read a lap ago.
  static constexpr std::size_t kSlotsAhead = 16 * kCacheLine / sizeof(T);

  Reservation storage_;
  std::size_t mask_;
  alignas(kCacheLine) std::uint64_t pushed_;
  std::uint64_t last_published_;
  std::uint64_t last_seen_done_;
  alignas(kCacheLine) std::atomic<std::uint64_t> published_;
  alignas(kCacheLine) std::uint64_t head_;
  std::atomic<std::uint64_t> done_;
};

}  // namespace flowshift
