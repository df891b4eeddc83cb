#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "workers/base/counter.h"
#include "workers/flow/change_list.h"
#include "workers/flow/flow_index.h"
#include "workers/flow/flow_memory.h"
#include "workers/net/flow_key.h"
#include "workers/nf/flow.h"

namespace flowshift {

// One shard's flows, found by either direction of their key or alias. Only the shard's owner may
// call it, except for size(). Entries move only in a change of chains.
class FlowTable {
 public:
  struct Match {
    Flow* flow = nullptr;
    Direction direction = Direction::kForward;
  };

  FlowTable(FlowMemory& memory, const FlowHasher& hasher) : FlowTable(FlowIndex(memory), hasher) {}
  FlowTable(FlowIndex index, const FlowHasher& hasher, ChangeList* changes = nullptr)
      : index_(index), hasher_(&hasher), changes_(changes) {}

  // Both have the same memory and seed.
  void swap_flows_with(FlowTable& other);

  // Of two rivals, it finds either.
  template <typename Key>
  Match find(const Key& key, std::uint8_t protocol, AddressSpace space) const {
    Match match;
    index_.find(FlowIndex::tag_of((*hasher_)(key, protocol, space)), [&](std::uint32_t value) {
      const auto direction = flow_of(value).match(key, protocol, space);
      if (direction) match = {.flow = &flow_of(value), .direction = *direction};
      return direction.has_value();
    });
    return match;
  }

  // The number of the flow's entry. A connection and those before it on its tuple have one id, and
  // then it is the one that a SmartNIC has, which may have ended.
  std::optional<std::uint32_t> find(FlowId id) const;

  // Whether some flow's address space is unknown.
  bool has_unplaced_flows() const { return unplaced_ != 0; }

  // The two steps of a lookup that can miss the cache, for a batch to take one at a time.
  FlowIndex::View index_view() const { return index_.view(); }
  static std::uint32_t number_in(const FlowIndex::Bucket& bucket, FlowIndex::Tag tag) {
    return number_in_first(bucket, bucket.slots_with(tag));
  }
  static std::uint32_t number_in_first(const FlowIndex::Bucket& bucket, unsigned slots) {
    return slots == 0 ? kNoFlow : bucket.values[std::countr_zero(slots)] & ~kAlias;
  }
  // The first flow with that tag, from its own bucket on. If there is none, no flow has the key.
  static std::uint32_t likely_number(const FlowIndex::Bucket& own, FlowIndex::Tag tag) {
    const FlowIndex::Bucket* bucket = &own;
    for (FlowIndex::Tag place = tag;; ++place) {
      const std::uint32_t number = number_in(*bucket, tag);
      if (number != kNoFlow || bucket->spilled == 0) return number;
      bucket = &FlowIndex::next_after(*bucket, place);
      if (bucket == &own) return kNoFlow;
    }
  }
  bool lacks(std::uint64_t hash) const {
    const FlowIndex::Tag tag = FlowIndex::tag_of(hash);
    return likely_number(index_.view().bucket_of(tag), tag) == kNoFlow;
  }

  // Makes a filled-in entry findable. False, with nothing changed, if the index has no room.
  bool insert(std::uint32_t number);
  // Gives a flow the address space that was unknown. False if it had to end for lack of room.
  bool place(Flow& flow, AddressSpace space, Millis now);

  // Gives the flow the bytes of `image`, whose alias may differ. False if it had to end for lack of
  // room.
  bool overwrite(Flow& flow, const Flow& image, std::size_t bytes, Millis now);
  // Frees a flow that has been closed. No packet may point to it.
  void erase(const Flow& flow);

  // Null unless the worker has a journal or a peer, or is being upgraded.
  ChangeList* changes() const { return changes_; }
  void list_changes_in(ChangeList* changes) { changes_ = changes; }
  void note_change(const Flow& flow) {
    if (changes_ != nullptr) changes_->note_change(index_.memory().number_of(flow));
  }

  TcpHistory& history_of(const Flow& flow) const { return annex_of(flow).tcp; }

  // See FlowPhase. Both are in the table.
  void make_rivals(Flow& older, Flow& newer);
  Flow& rival_of(const Flow& flow) const { return flow_of(annex_of(flow).link); }
  // Whether the flow's alias outlives it, in its rival.
  bool leaves_alias(const Flow& flow) const;

  // Packets that were looked up may still point to the flow, so its entry stays for close_ended().
  void end(Flow& flow, Ending ending, Millis now);
  // The same for one that has been closed, which close_ended() then only frees.
  void end_closed(Flow& flow, Millis now);
  void end_tentative_flows(Millis now);
  bool has_ended_flows() const { return first_ended_ != kNoFlow; }
  std::size_t ended_flows() const { return ended_; }
  // Offers each of those to `close` with its ending, and frees it if that returns true. Its
  // `last_seen` is when it ended.
  template <typename Close>
  void close_ended(Close close) {
    for (std::uint32_t* link = &first_ended_; *link != kNoFlow;) {
      FlowAnnex& annex = index_.memory().annex(*link);
      if (annex.is_closed || close(flow_of(*link), annex.ending)) {
        index_.memory().give_back(std::exchange(*link, annex.link));
        --ended_;
      } else {
        link = &annex.link;
      }
    }
  }

  // Offers the flows of the next bucket to `end`, and removes those for which it returns true.
  // bucket_count() calls offer every flow.
  template <typename End>
  void sweep(End end) {
    __builtin_prefetch(&index_.later_in_rotation(2 * kSweepAhead));
    for_each_key(index_.later_in_rotation(kSweepAhead),
                 [&](std::uint32_t number) { __builtin_prefetch(&flow_of(number)); });
    for_each_key(index_.next_in_rotation(), [&](std::uint32_t number) {
      if (!end(flow_of(number))) return;
      remove(number);
      index_.memory().give_back(number);
    });
  }
  std::size_t bucket_count() const { return index_.bucket_count(); }

  // A few hundred flows. Returns the cursor of the next, which begins and ends at 0.
  template <typename Visitor>
  std::uint32_t visit_segment(std::uint32_t cursor, Visitor visitor) const {
    const std::span buckets = index_.next_segment(cursor);
    for (const FlowIndex::Bucket& bucket : buckets) {
      for_each_key(bucket, [&](std::uint32_t number) { __builtin_prefetch(&flow_of(number)); });
    }
    for (const FlowIndex::Bucket& bucket : buckets) {
      for_each_key(bucket, [&](std::uint32_t number) { visitor(flow_of(number)); });
    }
    return cursor;
  }

  template <typename Visitor>
  void for_each(Visitor visitor) const {
    std::uint32_t cursor = 0;
    do {
      cursor = visit_segment(cursor, visitor);
    } while (cursor != 0);
  }

  std::size_t size() const { return size_.get(); }
  // The number of pairs of rivals. Each pair is two flows in the table, but one connection.
  std::size_t rivalries() const { return rivalries_; }
  // It counts the flows that a chain has been asked to open, whatever the answer.
  void count_opening() { ++openings_; }
  std::uint32_t openings() const { return openings_; }
  const FlowHasher& hasher() const { return *hasher_; }

 private:
  // Set in the index value of a flow's second key.
  static constexpr std::uint32_t kAlias = 1U << 31U;

  static constexpr unsigned kSweepAhead = 8;

  // Not the aliases. A mask, since a branch on each slot would often miss.
  template <typename Visitor>
  static void for_each_key(const FlowIndex::Bucket& bucket, Visitor visitor) {
    unsigned slots = 0;
    for (unsigned i = 0; i < FlowIndex::Bucket::kSlots; ++i) {
      slots |= unsigned{(bucket.values[i] & kAlias) == 0} << i;
    }
    for (slots &= ~bucket.slots_with(0); slots != 0; slots &= slots - 1) {
      visitor(bucket.values[std::countr_zero(slots)]);
    }
  }
  Flow& flow_of(std::uint32_t value) const {
    return index_.memory().flow_in_table(value & ~kAlias);
  }
  FlowAnnex& annex_of(const Flow& flow) const {
    return index_.memory().annex(index_.memory().number_of(flow));
  }
  FlowIndex::Tag alias_tag(const Flow& flow) const;
  void remove(std::uint32_t number);
  bool insert_again(std::uint32_t number, Millis now);
  void queue_for_closing(std::uint32_t number, Ending ending, Millis now);

  FlowIndex index_;
  const FlowHasher* hasher_;
  ChangeList* changes_;
  Counter size_;
  std::uint32_t first_ended_ = kNoFlow;
  std::uint32_t ended_ = 0;
  std::uint32_t unplaced_ = 0;
  std::uint32_t rivalries_ = 0;
  std::uint32_t openings_ = 0;
};

}  // namespace flowshift
