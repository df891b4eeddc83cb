// Which of a shard's flows have begun, changed or ended since they were last sent to the journal,
// the peer or a successor. A flow is listed once, however often it changes.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "workers/base/counter.h"
#include "workers/flow/flow_memory.h"
#include "workers/flow/flow_record.h"

namespace flowshift {

// Only the shard's owner may call it, except where it says otherwise.
class alignas(kCacheLine) ChangeList {
 public:
  // `capacity` is a power of two.
  ChangeList(const FlowMemory& memory, std::size_t capacity)
      : memory_(&memory), changed_(capacity) {
    ended_.reserve(capacity);
  }

  void note_insertion(std::uint32_t number) {
    FlowMarks& marks = memory_->marks(number);
    marks = {.generation = marks.generation, .entry_size = marks.entry_size};
    note_change(number);
  }
  // A passive flow thereby becomes this worker's own.
  void note_change(std::uint32_t number) {
    make_own(number);
    list(number);
  }
  void make_own(std::uint32_t number) {
    if (std::exchange(memory_->marks(number).is_passive, false)) passive_.subtract();
  }
  // As note_change(), but a passive flow stays passive.
  void list(std::uint32_t number) {
    FlowMarks& marks = memory_->marks(number);
    if (marks.is_listed) return;
    if (listed() == changed_.size()) {
      overflows_.add();
      return;
    }
    marks.is_listed = true;
    marks.place = pushed_++ & (changed_.size() - 1);
    changed_[marks.place] = number;
    has_news_.store(true, std::memory_order_relaxed);
  }
  // A full copy had to skip the flow, and is incomplete until note_sent() is called for it.
  void note_owed(std::uint32_t number) {
    FlowMarks& marks = memory_->marks(number);
    if (!marks.is_listed || marks.is_owed) return;
    marks.is_owed = true;
    owed_.add();
  }
  void note_sent(std::uint32_t number) {
    FlowMarks& marks = memory_->marks(number);
    marks.was_sent = true;
    settle(marks);
  }
  void note_removal(std::uint32_t number) {
    FlowMarks& marks = memory_->marks(number);
    unlist(marks);
    if (marks.is_passive) passive_.subtract();
    note_end(number, FlowRecord::kHasEnded);
  }
  // Before the removal of a flow that the peer has.
  void note_move(std::uint32_t number) {
    note_end(number, FlowRecord::kHasEnded | FlowRecord::kHasMoved);
  }
  // Says that the flow is a copy of one that the peer forwards.
  void make_passive(std::uint32_t number, std::uint8_t copy) {
    FlowMarks& marks = memory_->marks(number);
    unlist(marks);
    marks.copy = copy;
    if (!std::exchange(marks.is_passive, true)) passive_.add();
  }

  // Ends must be sent before changes, which may be of a new flow with the same key.
  std::optional<FlowRecord> take_ended() {
    if (ended_.empty()) return std::nullopt;
    const FlowRecord record = ended_.back();
    ended_.pop_back();
    return record;
  }
  std::size_t listed() const { return pushed_ - taken_; }
  // What take_changed() will return after so many other calls.
  std::uint32_t peek(std::size_t ahead) const {
    return ahead < listed() ? changed_[(taken_ + ahead) & (changed_.size() - 1)] : kNoFlow;
  }
  // The oldest of listed(), or kNoFlow if that one has gone since.
  std::uint32_t take_changed() {
    const std::uint32_t number = peek(0);
    ++taken_;
    if (number != kNoFlow) memory_->marks(number).is_listed = false;
    return number;
  }
  void review_news() { has_news_.store(listed() + ended_.size() != 0, std::memory_order_relaxed); }
  void clear() {
    while (listed() != 0) {
      if (const std::uint32_t number = take_changed(); number != kNoFlow)
        settle(memory_->marks(number));
    }
    ended_.clear();
    review_news();
  }

  // Any thread. After an overflow, only a full copy makes a reader right again.
  bool has_news() const { return has_news_.load(std::memory_order_relaxed); }
  std::uint64_t overflows() const { return overflows_.get(); }
  std::uint64_t passive_flows() const { return passive_.get(); }
  bool owes_flows() const { return owed_.get() != 0; }

 private:
  void note_end(std::uint32_t number, unsigned flags) {
    if (!std::exchange(memory_->marks(number).was_sent, false)) return;
    if (ended_.size() == ended_.capacity()) {
      overflows_.add();
      return;
    }
    ended_.push_back(FlowRecord::of_key(memory_->flow(number)));
    ended_.back().flags |= flags;
    has_news_.store(true, std::memory_order_relaxed);
  }
  void unlist(FlowMarks& marks) {
    if (marks.is_listed) changed_[marks.place] = kNoFlow;
    marks.is_listed = false;
    settle(marks);
  }
  void settle(FlowMarks& marks) {
    if (marks.is_owed) owed_.subtract();
    marks.is_owed = false;
  }

  const FlowMemory* memory_;
  std::vector<std::uint32_t> changed_;
  std::size_t pushed_ = 0;
  std::size_t taken_ = 0;
  std::vector<FlowRecord> ended_;
  std::atomic<bool> has_news_{false};
  Counter overflows_;
  Counter passive_;
  Counter owed_;
};

}  // namespace flowshift
