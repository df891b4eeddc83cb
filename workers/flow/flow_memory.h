#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "workers/base/number_pool.h"
#include "workers/base/reservation.h"
#include "workers/flow/cached_action.h"
#include "workers/flow/tcp_history.h"
#include "workers/nf/flow.h"

namespace flowshift {

// In place of an entry's number. GCC passes an optional through memory, which stalls hot loops.
constexpr std::uint32_t kNoFlow = ~0U;

// Where the entries lie. A loop takes a copy, which stays in registers.
struct FlowEntries {
  // Larger state is seldom all read for one packet.
  static constexpr std::size_t kMostPrefetched = 5 * kCacheLine;

  std::byte* first;
  std::size_t size;
  CachedAction* actions;  // By the same numbers, if the engine has any.

  Flow& operator[](std::uint32_t number) const {
    return *reinterpret_cast<Flow*>(first + number * size);
  }
  std::uint32_t number_of(const Flow& flow) const {
    return (reinterpret_cast<const std::byte*>(&flow) - first) / size;
  }
  Flow& flow_of(const CachedAction& action) const { return (*this)[&action - actions]; }
  CachedAction& action_of(const Flow& flow) const { return actions[number_of(flow)]; }

  void prefetch(Flow& flow) const {
    __builtin_prefetch(&flow);
    prefetch_state(flow);
  }

  void prefetch_state(Flow& flow) const {
    __builtin_prefetch(flow.at(kCacheLine));
    for (std::size_t line = 2 * kCacheLine; line < kMostPrefetched; line += kCacheLine) {
      if (line >= size) break;
      __builtin_prefetch(flow.at(line));
    }
  }
};

// Room for all flows' entries.
struct EntryArray {
  EntryArray(std::size_t max_flows, std::size_t its_entry_size)
      : entry_size(its_entry_size),
        bytes(max_flows * entry_size, Reservation::Pages::kHugeIfAvailable) {}

  std::size_t entry_size;
  Reservation bytes;
};

// What the owner seldom needs of a flow, and so keeps out of its entry. It is not zeroed.
struct FlowAnnex {
  [[no_unique_address]] TcpHistory tcp;  // So that the next two lie in its padding.
  bool leaves_alias : 1;                 // It has ended, and its rival went on with the same alias.
  bool is_closed : 1;                    // It has ended, and its functions know.
  Ending ending;
  std::uint32_t link;  // The number of its rival, or once it has ended, of the next ended flow.
};

// What only a change of chains, a journal or a peer needs of a flow. It is not zeroed either.
struct FlowMarks {
  std::uint32_t generation;  // While flows are carried over: that of the flow's engine.
  // While flows move to larger entries: the size of the one that has this flow.
  std::uint32_t entry_size;
  // The rest is ChangeList's.
  std::uint32_t place;
  std::uint8_t copy;  // The number of the peer's full copy in which it was last heard of.
  bool is_listed : 1;
  bool is_owed : 1;
  bool was_sent;
  bool is_passive;
};

// The memory behind all shards' tables. It is shared so that the flow limit is exact however
// unevenly flows fall. Any core may call it; it is lock-free, and only new and ended flows do.
class FlowMemory {
 public:
  // The last `reserved` of the entries are for flows that find no other, and may use the reserve.
  FlowMemory(std::size_t max_flows, std::size_t flow_size, std::size_t index_bytes,
             bool has_actions = false, std::size_t reserved = 0);

  FlowEntries entries() const { return entries_; }
  FlowEntries entries_in(const EntryArray& array) const {
    return {.first = array.bytes.data(),
            .size = array.entry_size,
            .actions = actions_.data<CachedAction>()};
  }
  std::span<CachedAction> actions_ever_used() const {
    return {entries().actions, action_size_ != 0 ? ever_used() : 0};
  }
  Flow& flow(std::uint32_t number) const { return entries()[number]; }

  std::uint32_t number_of(const Flow& flow) const { return entries().number_of(flow); }
  FlowAnnex& annex(std::uint32_t number) const { return annexes_.data<FlowAnnex>()[number]; }
  FlowMarks& marks(std::uint32_t number) const { return marks_.data<FlowMarks>()[number]; }

  // A change of chains may need larger entries. Flows keep their numbers, and each is copied to the
  // new array when its table next comes across it. Until then, its entry there is all zeros.
  //
  // The present array if its entries are large enough, and otherwise a new one.
  std::shared_ptr<EntryArray> array_for(std::size_t flow_size) const;
  // While no core runs. The former array must last until end_move().
  void switch_to(std::shared_ptr<EntryArray> array, bool has_actions);
  // Once every flow in a table has been copied.
  void end_move() { former_.store(nullptr, std::memory_order_relaxed); }
  // These two are for the owner of the flow's shard.
  Flow& flow_in_table(std::uint32_t number) const {
    if (const EntryArray* former = former_.load(std::memory_order_relaxed)) [[unlikely]]
      copy_if_left_in(*former, number);
    return flow(number);
  }
  void note_insertion(std::uint32_t number) const {
    if (former_.load(std::memory_order_relaxed) != nullptr) [[unlikely]]
      marks(number).entry_size = entries_.size;
  }

  // The number of a zeroed entry, or nothing at the flow limit.
  std::optional<std::uint32_t> take_flow();
  // The same from the reserve alone.
  std::optional<std::uint32_t> take_reserved();
  bool is_reserved(std::uint32_t number) const { return number >= first_reserved_; }
  // take_flow() in two steps, which never use the reserve.
  std::size_t take_numbers(std::span<std::uint32_t> numbers) { return numbers_.take(numbers); }
  void clear(std::uint32_t number) const { std::memset(flow(number).at(0), 0, entries_.size); }
  void give_back(std::uint32_t number) {
    is_reserved(number) ? reserve_.give_back(number - first_reserved_) : numbers_.give_back(number);
  }

  // A table that has refused a flow counts as crowded for a while.
  void note_refusal(Nanos now) {
    if (!is_crowded(now + kCrowdedFor / 2)) {
      crowded_until_.store(now + kCrowdedFor, std::memory_order_relaxed);
    }
  }
  bool is_crowded(Nanos now) const { return now < crowded_until_.load(std::memory_order_relaxed); }

  // Zeroed cache lines for a table's index, never given back. Null when there are none left.
  std::byte* take_index(std::size_t bytes);

  // For the control thread, every few milliseconds. The kernel takes up to a millisecond to clear a
  // huge page, so this gets the next ones ready before a core needs them.
  void prepare_for_growth();
  // These two prepare the marks and the actions of flows that have had none so far.
  void prepare_marks();
  void prepare_actions();
  // Prepares the memory for as many flows as `other` has had.
  void prepare_to_replace(const FlowMemory& other);

  // The reserve is touched only once all other entries have been.
  std::size_t ever_used() const { return numbers_.ever_used() + reserve_.ever_used(); }
  std::size_t bytes_in_use() const {
    return ever_used() * (entries_.size + sizeof(FlowAnnex) + action_size_) +
           index_used_.load(std::memory_order_relaxed);
  }

 private:
  static constexpr Nanos kCrowdedFor = 20 * kSecond;
  static constexpr std::size_t kAhead = std::size_t{8} << 20U;

  void copy_if_left_in(const EntryArray& former, std::uint32_t number) const;

  std::uint32_t first_reserved_;
  std::size_t reserved_;
  std::size_t action_size_;  // 0 without actions.
  Reservation actions_;
  std::shared_ptr<EntryArray> array_;
  FlowEntries entries_;
  std::atomic<const EntryArray*> former_{nullptr};
  Reservation annexes_;
  Reservation marks_;
  Reservation index_;
  std::atomic<Nanos> crowded_until_{0};
  NumberPool numbers_;
  NumberPool reserve_;
  std::atomic<std::size_t> index_used_{0};
};

}  // namespace flowshift
