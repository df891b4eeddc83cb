#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "workers/base/counter.h"
#include "workers/engine/flow.h"
#include "workers/engine/flow_index.h"
#include "workers/engine/flow_memory.h"
#include "workers/packet/flow_key.h"

namespace flowshift {

// One shard's flows, found by either direction of their key or alias. Only the shard's owner may
// call it, except for size(). Entries never move.
class FlowTable {
 public:
  struct Match {
    Flow* flow = nullptr;
    Direction direction = Direction::kForward;
  };

  FlowTable(FlowMemory& memory, const FlowHasher& hasher) : index_(memory), hasher_(&hasher) {}

  template <typename Key>
  Match find(const Key& key, std::uint8_t protocol, std::uint64_t hash) const {
    Match match;
    index_.find(FlowIndex::tag_of(hash), [&](std::uint32_t value) {
      const auto direction = flow_of(value).match(key, protocol);
      if (direction) match = {.flow = &flow_of(value), .direction = *direction};
      return direction.has_value();
    });
    return match;
  }

  // The number of the flow's entry.
  std::optional<std::uint32_t> find(FlowId id) const {
    std::optional<std::uint32_t> number;
    index_.find(FlowIndex::tag_of(id), [&](std::uint32_t value) {
      if (flow_of(value).id == id) number = value & ~kAlias;
      return number.has_value();
    });
    return number;
  }

  bool contains(const Tuple4& key, std::uint8_t protocol) const {
    return find(key, protocol, (*hasher_)(key, protocol)).flow != nullptr;
  }

  // The two steps of a lookup that can miss the cache, for a batch to take one at a time.
  const FlowIndex::Bucket& bucket_of(std::uint64_t hash, unsigned step = 0) const {
    return index_.bucket_of(FlowIndex::tag_of(hash), step);
  }
  static Flow* likely_flow(FlowEntries entries, const FlowIndex::Bucket& bucket,
                           std::uint64_t hash) {
    const unsigned slots = bucket.slots_with(FlowIndex::tag_of(hash));
    return slots == 0 ? nullptr : &entries[bucket.values[std::countr_zero(slots)] & ~kAlias];
  }

  // Makes a filled-in entry findable. False, with nothing changed, if the index has no room.
  bool insert(std::uint32_t number);

  // Offers the flows of the next bucket to `end`, and removes those for which it returns true.
  // bucket_count() calls offer every flow.
  template <typename End>
  void sweep(End end) {
    __builtin_prefetch(&index_.later_in_rotation(2 * kSweepAhead));
    for_each_key(index_.later_in_rotation(kSweepAhead),
                 [&](std::uint32_t number) { __builtin_prefetch(&flow_of(number)); });
    for_each_key(index_.next_in_rotation(), [&](std::uint32_t number) {
      if (end(flow_of(number))) remove(number);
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
  Flow& flow_of(std::uint32_t value) const { return index_.memory().flow(value & ~kAlias); }
  FlowIndex::Tag alias_tag(const Flow& flow) const;
  void remove(std::uint32_t number);

  FlowIndex index_;
  const FlowHasher* hasher_;
  Counter size_;
};

}  // namespace flowshift
