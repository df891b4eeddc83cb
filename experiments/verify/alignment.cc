#include "experiments/verify/alignment.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

namespace flowshift::verify {
namespace {

// The sent packets that have one content. Equal packets are taken not to overtake each other.
struct Copies {
  std::span<const Position> unused;
  Position last_used = kNowhere;
  std::uint32_t to_come = 0;  // Received packets with this content that are not yet aligned.
  bool several = false;
};

class Aligner {
 public:
  Aligner(std::span<const Digest> sent, std::span<const Digest> received) : order_(sent.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, [&](Position at) { return std::pair(sent[at], at); });
    std::vector<Digest> contents;
    for (auto begin = order_.begin(); begin != order_.end();) {
      const Digest content = sent[*begin];
      const auto end =
          std::find_if(begin, order_.end(), [&](Position at) { return sent[at] != content; });
      contents.push_back(content);
      copies_.push_back({.unused = {begin, end}, .several = end - begin > 1});
      begin = end;
    }
    for (const Digest content : received) {
      const auto found = std::ranges::lower_bound(contents, content);
      const bool was_sent = found != contents.end() && *found == content;
      arrivals_.push_back(was_sent ? &copies_[found - contents.begin()] : nullptr);
      if (was_sent) ++arrivals_.back()->to_come;
    }
  }

  // Gives each packet the first copy after the previous match, which succeeds if any order does.
  std::optional<std::vector<Match>> in_order() const {
    std::vector<Match> matches(arrivals_.size());
    Position expected = 0;
    for (std::size_t i = 0; i < arrivals_.size(); ++i) {
      const Copies* copies = arrivals_[i];
      if (copies == nullptr) continue;
      const auto next = std::ranges::lower_bound(copies->unused, expected);
      if (next == copies->unused.end()) return std::nullopt;
      matches[i] = {.fate = Fate::kMatched, .ambiguous = copies->several, .sent = *next};
      expected = *next + 1;
    }
    return matches;
  }

  // Gives each packet the copy nearest to where the flow has got to.
  std::vector<Match> by_proximity() {
    std::vector<Match> matches(arrivals_.size());
    Position expected = 0;
    for (std::size_t i = 0; i < arrivals_.size(); ++i) {
      if (arrivals_[i] == nullptr) continue;
      matches[i] = take_nearest(*arrivals_[i], expected);
      if (matches[i].fate == Fate::kMatched) expected = std::max(expected, matches[i].sent + 1);
    }
    return matches;
  }

 private:
  static Match take_nearest(Copies& copies, Position expected) {
    const auto distance = [&](Position at) { return std::abs(std::int64_t{at} - expected); };
    const std::ptrdiff_t spare = std::ssize(copies.unused) - copies.to_come--;
    if (spare < 0 && copies.last_used != kNowhere &&
        (copies.unused.empty() || distance(copies.last_used) < distance(copies.unused.front()))) {
      return {.fate = Fate::kDuplicated};
    }
    // Skipped copies count as lost, so enough must remain for the packets to come.
    const auto choices = copies.unused.first(std::max<std::ptrdiff_t>(spare, 0) + 1);
    auto nearest = std::lower_bound(choices.begin(), choices.end() - 1, expected);
    if (nearest != choices.begin() && distance(nearest[-1]) < distance(*nearest)) --nearest;
    copies.last_used = *nearest;
    copies.unused = copies.unused.subspan(nearest - choices.begin() + 1);
    return {.fate = Fate::kMatched, .ambiguous = copies.several, .sent = copies.last_used};
  }

  std::vector<Position> order_;  // By content, then position.
  std::vector<Copies> copies_;
  std::vector<Copies*> arrivals_;  // By received packet; null if it was never sent.
};

}  // namespace

std::vector<Match> align(std::span<const Digest> sent, std::span<const Digest> received) {
  Aligner aligner(sent, received);
  if (auto matches = aligner.in_order()) return std::move(*matches);
  return aligner.by_proximity();
}

}  // namespace flowshift::verify
