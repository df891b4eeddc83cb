#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "workers/tools/verify/digest.h"
#include "workers/tools/verify/flow.h"

namespace flowshift::verify {

// All that is kept of a captured packet, apart from its flow.
struct Packet {
  Digest content;  // Of everything that the device must leave alone.
  std::uint64_t timestamp_ns;
  bool later_fragment;
  bool opens_connection;
};

// An index into a list of packets.
using Position = std::uint32_t;

// The packets of one capture, with an array for each field. They lie flow by flow, each flow's in
// capture order, so that work on a flow reads memory in sequence.
struct Packets {
  struct Flags {
    bool later_fragment : 1;
    bool opens_connection : 1;
  };

  Position size() const { return contents.size(); }
  Position begin(FlowId flow) const { return starts[flow]; }
  Position end(FlowId flow) const { return starts[flow + 1]; }
  Position count(FlowId flow) const { return end(flow) - begin(flow); }

  std::span<const Digest> contents_of(FlowId flow) const {
    return std::span(contents).subspan(begin(flow), count(flow));
  }

  FlowId flow_at(Position at) const {
    return std::ranges::upper_bound(starts, at) - starts.begin() - 1;
  }

  std::vector<Digest> contents;
  std::vector<std::uint64_t> timestamps_ns;
  std::vector<Flags> flags;
  std::vector<std::uint32_t> numbers;  // Each packet's place in the file. Only OUT needs them.
  std::vector<Position> starts;        // By flow, and one more for the end.
};

// The positions of a list's items, sorted by group and then by position.
struct Groups {
  Groups() = default;

  template <typename Items, typename GroupOf = std::identity>
  Groups(const Items& items, std::uint32_t groups, GroupOf group_of = {})
      : starts(groups + 1), positions(items.size()) {
    for (const auto& item : items) ++starts[std::invoke(group_of, item)];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Position at = items.size(); at-- > 0;)
      positions[--starts[std::invoke(group_of, items[at])]] = at;
  }

  std::span<Position> operator[](std::uint32_t group) {
    return std::span(positions).subspan(starts[group], starts[group + 1] - starts[group]);
  }

  std::vector<Position> starts;
  std::vector<Position> positions;
};

// Groups the equal digests of a list, which must outlive it.
class DigestIndex {
 public:
  static constexpr std::uint32_t kNoGroup = kFreeSlot;

  explicit DigestIndex(std::span<const Digest> digests)
      : digests_(digests), slots_(2 * digests.size() + 1, kFreeSlot), group_at_(digests.size()) {
    std::uint32_t groups = 0;
    for (Position at = 0; at < digests.size(); ++at) {
      Position& first = slot_of(digests[at]);
      if (first == kFreeSlot) first = at;
      group_at_[at] = first == at ? groups++ : group_at_[first];
    }
    groups_ = Groups(group_at_, groups);
  }

  // It tries the position after the last one found first, since most packets arrive in order.
  std::uint32_t find(Digest digest) {
    const bool is_next = next_ < digests_.size() && digests_[next_] == digest;
    const Position at = is_next ? next_ : slot_of(digest);
    if (at == kFreeSlot) return kNoGroup;
    next_ = at + 1;
    return group_at_[at];
  }

  std::span<Position> operator[](std::uint32_t group) { return groups_[group]; }
  std::uint32_t size() const { return groups_.starts.size() - 1; }

 private:
  Position& slot_of(Digest digest) {
    return find_slot(slots_, digest, [&](Position at) { return digests_[at] == digest; });
  }

  std::span<const Digest> digests_;
  std::vector<Position> slots_;
  std::vector<std::uint32_t> group_at_;
  Groups groups_;
  Position next_ = 0;
};

}  // namespace flowshift::verify
