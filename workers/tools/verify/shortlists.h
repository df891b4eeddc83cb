#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "workers/tools/verify/packet.h"

namespace flowshift::verify {

// Finds the flows that fit a clue. However many do, a search meets only a few that are still open.
class Shortlists {
 public:
  // Each flow is a candidate for the clue at the same index. Those for one clue keep their order.
  Shortlists(std::vector<Digest> clues, std::span<const FlowId> flows)
      : clues_(std::move(clues)), lists_(clues_), closed_(lists_.size()) {
    for (std::uint32_t list = 0; list < lists_.size(); ++list) {
      for (std::uint32_t& entry : lists_[list]) entry = flows[entry];
    }
  }

  // A copy's index would refer to the original's clues.
  Shortlists(const Shortlists&) = delete;
  Shortlists& operator=(const Shortlists&) = delete;

  // Closed candidates included.
  std::size_t count(Digest clue) {
    const std::uint32_t found = lists_.find(clue);
    return found == DigestIndex::kNoGroup ? 0 : lists_[found].size();
  }

  // The first candidates that are open. One that `is_open` has refused is never offered again.
  template <typename IsOpen>
  std::span<const FlowId> find(Digest clue, IsOpen is_open) {
    const std::uint32_t found = lists_.find(clue);
    if (found == DigestIndex::kNoGroup) return {};
    const std::span list = lists_[found];
    std::uint32_t& begin = closed_[found];
    std::size_t end = begin;
    for (; end < list.size() && end - begin < kLength; ++end) {
      if (is_open(list[end])) continue;
      for (std::size_t at = end; at > begin; --at) list[at] = list[at - 1];
      ++begin;
    }
    return list.subspan(begin, end - begin);
  }

 private:
  static constexpr std::size_t kLength = 32;

  std::vector<Digest> clues_;
  DigestIndex lists_;                  // Its positions are replaced with their flows.
  std::vector<std::uint32_t> closed_;  // By list: how many candidates to skip.
};

}  // namespace flowshift::verify
