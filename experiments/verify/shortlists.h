#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "experiments/verify/flow.h"

namespace flowshift::verify {

// Finds the flows that fit a clue. However many do, a search meets only a few that are still open.
class Shortlists {
 public:
  struct Candidate {
    Digest clue;
    FlowId flow;
    std::uint32_t rank = 0;
    std::uint32_t closed = 0;  // In the first candidate of a clue: how many to skip.
  };

  // Candidates for one clue keep their order.
  explicit Shortlists(std::vector<Candidate> candidates) : candidates_(std::move(candidates)) {
    for (std::uint32_t at = 0; at < candidates_.size(); ++at) candidates_[at].rank = at;
    std::ranges::sort(candidates_, {},
                      [](const Candidate& c) { return std::pair(c.clue, c.rank); });
  }

  // Closed candidates included.
  std::size_t count(Digest clue) { return all(clue).size(); }

  // The first candidates that are open. One that `is_open` has refused is never offered again.
  template <typename IsOpen>
  std::span<const Candidate> find(Digest clue, IsOpen is_open) {
    const std::span list = all(clue);
    if (list.empty()) return {};
    std::uint32_t& begin = list.front().closed;
    std::size_t end = begin;
    for (; end < list.size() && end - begin < kLength; ++end) {
      if (is_open(list[end].flow)) continue;
      for (std::size_t at = end; at > begin; --at) list[at].flow = list[at - 1].flow;
      ++begin;
    }
    return list.subspan(begin, end - begin);
  }

 private:
  static constexpr std::size_t kLength = 32;

  std::span<Candidate> all(Digest clue) {
    const auto found = std::ranges::equal_range(candidates_, clue, {}, &Candidate::clue);
    return {found.begin(), found.end()};
  }

  std::vector<Candidate> candidates_;
};

}  // namespace flowshift::verify
