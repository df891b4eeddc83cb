#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "workers/base/reservation.h"
#include "workers/live/mailbox.h"
#include "workers/nf/types.h"

namespace flowshift {

// Lets any number of cores send on one transmit queue, in one order. A core that finds another at
// the queue leaves its packets in a mailbox for that one; none waits.
//
// A Queue has the type Frame, and send(), has_sent_all_but() and discard(). Its poll() pushes on
// what the device has yet to take, and says whether it wants another call.
template <typename Queue>
class SharedSender {
 public:
  // NOLINTNEXTLINE(readability-redundant-typename): Clang 14 needs it.
  using Frame = typename Queue::Frame;

  template <typename... Arguments>
  explicit SharedSender(Arguments&&... arguments) : queue_(std::forward<Arguments>(arguments)...) {}

  const Queue& queue() const { return queue_; }
  // Only while no core sends.
  Queue& queue() { return queue_; }

  // Takes the first of them, and returns how many.
  std::size_t send(CoreId core, std::span<Frame> frames) {
    const bool has_entered = enter();
    const bool is_first_in_line = has_entered && send_posted(core);
    std::size_t taken = is_first_in_line ? pass_on(core, frames) : 0;
    while (taken < frames.size() && posted_.post(frames[taken])) ++taken;
    users_[core].taken += taken;
    if (has_entered) leave(core);
    if (!posted_.seems_empty()) flush(core);
    return taken;
  }

  // Call it often: the device may have been full, or its last user just leaving.
  void flush(CoreId core) {
    if ((!wants_poll_.load(std::memory_order_relaxed) && posted_.seems_empty()) || !enter()) return;
    send_posted(core);
    leave(core);
  }

  // It waits for the frames that were queued when it was first called for this count, and not for
  // later ones.
  bool has_sent_all_but(CoreId core, std::uint64_t recent) {
    if (!enter()) return false;
    User& user = users_[core];
    const std::uint64_t awaited = user.taken - std::min(recent, user.taken);
    if (send_posted(core) && user.awaited != awaited) {
      user.awaited = awaited;
      user.position = passed_on_;
    }
    const bool has_sent =
        user.awaited == awaited && queue_.has_sent_all_but(core, passed_on_ - user.position);
    leave(core);
    return has_sent;
  }

  // Once no core uses it. `core` is any name for the caller that the Queue accepts.
  void finish(CoreId core) {
    flush(core);
    for (const Frame& frame : std::span(next_).first(std::exchange(next_count_, 0))) {
      queue_.discard(core, frame);
    }
    while (const auto frame = posted_.take()) queue_.discard(core, *frame);
  }

 private:
  static constexpr std::size_t kCapacity = 1024;

  struct alignas(kCacheLine) User {
    std::uint64_t taken = 0;
    // Its first `awaited` frames are among the queue's first `position`.
    std::uint64_t awaited = 0;
    std::uint64_t position = 0;
  };

  std::size_t pass_on(CoreId core, std::span<Frame> frames) {
    const std::size_t sent = queue_.send(core, frames);
    passed_on_ += sent;
    return sent;
  }

  bool enter() { return !is_in_use_.exchange(true, std::memory_order_acquire); }
  void leave(CoreId core) {
    wants_poll_.store(queue_.poll(core) || next_count_ != 0, std::memory_order_relaxed);
    is_in_use_ = false;
  }

  // True if nothing is left.
  bool send_posted(CoreId core) {
    for (std::size_t round = 0; round < kCapacity / kBatch; ++round) {
      while (next_count_ < next_.size()) {
        const auto frame = posted_.take();
        if (!frame) break;
        next_[next_count_++] = *frame;
      }
      if (next_count_ == 0) break;
      const std::size_t sent = pass_on(core, std::span(next_).first(next_count_));
      std::ranges::rotate(next_, next_.begin() + sent);
      next_count_ -= sent;
      if (next_count_ != 0) break;
    }
    return next_count_ == 0 && posted_.seems_empty();
  }

  Queue queue_;
  Mailbox<Frame, kCapacity> posted_;
  std::atomic<bool> is_in_use_{false};
  std::atomic<bool> wants_poll_{false};
  std::array<Frame, kBatch> next_{};  // Taken from the mailbox, and not yet by the device.
  std::size_t next_count_ = 0;
  std::uint64_t passed_on_ = 0;
  std::array<User, kMaxCores> users_{};
};

}  // namespace flowshift
