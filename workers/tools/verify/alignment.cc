#include "workers/tools/verify/alignment.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

namespace flowshift::verify {
namespace {

// The sent packets that have one content are its copies. They are taken not to overtake each other.
class Aligner {
 public:
  Aligner(std::span<const Digest> sent, std::span<const Digest> received)
      : copies_(sent), arrivals_(received.size()) {
    std::ranges::transform(received, arrivals_.begin(),
                           [&](Digest content) { return copies_.find(content); });
  }

  // Gives each packet the first copy after the previous match, which succeeds if any order does.
  std::optional<std::vector<Match>> in_order() {
    std::vector<Match> matches;
    matches.reserve(arrivals_.size());
    Position expected = 0;
    for (const std::uint32_t content : arrivals_) {
      Match& match = matches.emplace_back();
      if (content == DigestIndex::kNoGroup) continue;
      const auto copies = copies_[content];
      const auto next = std::ranges::lower_bound(copies, expected);
      if (next == copies.end()) return std::nullopt;
      match = {.fate = Fate::kMatched, .ambiguous = copies.size() > 1, .sent = *next};
      expected = *next + 1;
    }
    return matches;
  }

  // Gives each packet the copy nearest to where the flow has got to.
  std::vector<Match> by_proximity() {
    std::vector<Progress> progress(copies_.size());
    for (const std::uint32_t content : arrivals_) {
      if (content != DigestIndex::kNoGroup) ++progress[content].to_come;
    }
    std::vector<Match> matches(arrivals_.size());
    Position expected = 0;
    for (std::size_t i = 0; i < arrivals_.size(); ++i) {
      if (arrivals_[i] == DigestIndex::kNoGroup) continue;
      matches[i] = take_nearest(copies_[arrivals_[i]], progress[arrivals_[i]], expected);
      if (matches[i].fate == Fate::kMatched) expected = std::max(expected, matches[i].sent + 1);
    }
    return matches;
  }

 private:
  struct Progress {
    std::uint32_t used = 0;     // Copies up to the one that matched last.
    std::uint32_t to_come = 0;  // Received packets with this content that are not yet aligned.
  };

  static Match take_nearest(std::span<const Position> copies, Progress& progress,
                            Position expected) {
    const auto distance = [&](Position at) { return std::abs(std::int64_t{at} - expected); };
    const auto unused = copies.subspan(progress.used);
    const std::ptrdiff_t spare = std::ssize(unused) - progress.to_come--;
    if (spare < 0 && progress.used > 0 &&
        (unused.empty() || distance(copies[progress.used - 1]) < distance(unused.front()))) {
      return {.fate = Fate::kDuplicated};
    }
    // Skipped copies count as lost, so enough must remain for the packets to come.
    const auto choices = unused.first(std::max<std::ptrdiff_t>(spare, 0) + 1);
    auto nearest = std::lower_bound(choices.begin(), choices.end() - 1, expected);
    if (nearest != choices.begin() && distance(nearest[-1]) < distance(*nearest)) --nearest;
    progress.used += nearest - choices.begin() + 1;
    return {.fate = Fate::kMatched, .ambiguous = copies.size() > 1, .sent = *nearest};
  }

  DigestIndex copies_;
  std::vector<std::uint32_t> arrivals_;  // By received packet: its group in `copies_`.
};

}  // namespace

std::vector<Match> align(std::span<const Digest> sent, std::span<const Digest> received) {
  Aligner aligner(sent, received);
  if (auto matches = aligner.in_order()) return std::move(*matches);
  return aligner.by_proximity();
}

}  // namespace flowshift::verify
