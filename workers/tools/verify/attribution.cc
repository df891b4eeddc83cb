#include "workers/tools/verify/attribution.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>

#include "workers/tools/verify/shortlists.h"
#include "workers/tools/verify/stock.h"

namespace flowshift::verify {
namespace {

// The end of a flow that a NAT left alone.
using KeptEnd = Endpoint Flow::*;
constexpr std::array<KeptEnd, 2> kEnds{&Flow::destination, &Flow::source};

// How many of a flow's packets are tried as the clue to its origin.
constexpr std::size_t kProbes = 64;

// A set of contents that holds a few more than were added: a Bloom filter with one hash.
class ContentFilter {
 public:
  explicit ContentFilter(std::size_t most) : bits_(std::bit_ceil(32 * most)) {}

  void add(Digest content) { bits_[content & (bits_.size() - 1)] = true; }
  bool may_hold(Digest content) const { return bits_[content & (bits_.size() - 1)]; }

 private:
  std::vector<bool> bits_;
};

// Pairs flows in steps, from the strongest evidence to the weakest. Flows of OUT are called exits.
class Attribution {
 public:
  Attribution(const FlowTable& flows, const Packets& in, const Packets& out)
      : flows_(&flows),
        in_(&in),
        out_(&out),
        stock_(in, flows.size()),
        paired_(flows.size()),
        exit_origins_(flows.size()),
        origins_(out.size()) {}

  std::vector<Origin> run() && {
    pair_unchanged_flows();
    for (const KeptEnd end : kEnds) pair_intact_flows(end);
    for (const KeptEnd end : kEnds) pair_damaged_flows(end);
    std::vector<Stray> strays = list_strays();
    for (const KeptEnd end : kEnds) place_stray_packets(strays, end);
    for (const auto& [at, exit] : strays)
      origins_[at] = has_origin(exit) ? exit_origins_[exit] : Origin{.flow = exit};
    return std::move(origins_);
  }

 private:
  // A packet of OUT that has no origin yet.
  struct Stray {
    Position at;
    FlowId exit;
  };

  void pair_unchanged_flows() {
    for (FlowId flow = 0; flow < flows_->size(); ++flow) {
      if (in_->count(flow) > 0 && out_->count(flow) > 0) pair(flow, {.flow = flow});
    }
  }

  // Flows with the same packets in the same order. Lookalikes pair in order of appearance.
  void pair_intact_flows(KeptEnd end) {
    const std::vector<FlowId> exits = exits_without_origin();
    if (exits.empty()) return;
    std::vector<Digest> clues;
    std::vector<FlowId> candidates;
    for (FlowId flow = 0; flow < flows_->size(); ++flow) {
      if (in_->count(flow) == 0 || paired_[flow]) continue;
      clues.push_back(history(flow, end, *in_));
      candidates.push_back(flow);
    }
    Shortlists shortlists(std::move(clues), candidates);
    for (const FlowId exit : exits) {
      const Digest key = history(exit, end, *out_);
      const auto found = shortlists.find(key, [&](FlowId flow) { return !paired_[flow]; });
      if (!found.empty()) pair(exit, {.flow = found[0], .guessed = shortlists.count(key) > 1});
    }
  }

  // The longest exits choose first, or short ones would take the only flows that can explain them.
  void pair_damaged_flows(KeptEnd end) {
    std::vector<FlowId> exits = exits_without_origin();
    if (exits.empty()) return;
    sort_longest_first(exits, *out_);
    ContentFilter probes(std::min<std::size_t>(exits.size() * kProbes, out_->size()));
    for (const FlowId exit : exits) {
      for (Position at = out_->begin(exit); at < out_->end(exit); at += probe_step(exit))
        probes.add(out_->contents[at]);
    }
    Shortlists shortlists = list_stock(end, probes);
    for (const FlowId exit : exits) {
      const Digest key = rarest_clue(exit, end, shortlists);
      const auto found = shortlists.find(key, [&](FlowId flow) { return !paired_[flow]; });
      if (found.empty()) continue;
      pair(exit, {.flow = best_fit(exit, found), .guessed = shortlists.count(key) > 1});
    }
  }

  // In capture order.
  std::vector<Stray> list_strays() const {
    std::vector<Stray> strays;
    for (FlowId exit = 0; exit < flows_->size(); ++exit) {
      for (Position at = out_->begin(exit); at < out_->end(exit); ++at) {
        if (!is_placed(at)) strays.push_back({.at = at, .exit = exit});
      }
    }
    std::ranges::sort(strays, {}, [&](Stray stray) { return out_->numbers[stray.at]; });
    return strays;
  }

  // Flows do not always pair one to one: a mapping expires, a port is used again, or a fragment
  // comes without its first. Removes the strays that it places.
  void place_stray_packets(std::vector<Stray>& strays, KeptEnd end) {
    if (strays.empty()) return;
    ContentFilter contents(strays.size());
    for (const Stray stray : strays) contents.add(out_->contents[stray.at]);
    Shortlists shortlists = list_stock(end, contents);
    for (const auto& [at, exit] : strays) {
      Origin& latest = exit_origins_[exit];
      if (has_origin(exit) && claim(at, latest)) continue;

      const Digest content = out_->contents[at];
      const Digest key = packet_clue(exit, end, *out_, at);
      const auto in_stock = [&](FlowId flow) { return stock_.left(flow, content) > 0; };
      for (const FlowId candidate : shortlists.find(key, in_stock)) {
        if (is_rather_a_duplicate(exit, content, candidate)) continue;
        claim(at, {.flow = candidate, .guessed = shortlists.count(key) > 1});
        if (!out_->flags[at].later_fragment || !has_origin(exit)) latest = origins_[at];
        break;
      }
    }
    std::erase_if(strays, [&](Stray stray) { return is_placed(stray.at); });
  }

  // A duplicate in one flow must not make up for the loss of an equal packet in another.
  bool is_rather_a_duplicate(FlowId exit, Digest content, FlowId other) {
    const FlowId own = exit_origins_[exit].flow;
    if (own == kNoFlow || !stock_.ever_had(own, content)) return false;
    const bool port_may_be_reused = own != exit && !paired_[other];
    return !port_may_be_reused;
  }

  // Nothing has been claimed from the origin yet, since strays are placed last.
  void pair(FlowId exit, Origin origin) {
    paired_[origin.flow] = true;
    exit_origins_[exit] = origin;
    if (std::ranges::equal(in_->contents_of(origin.flow), out_->contents_of(exit))) {
      stock_.take_all(origin.flow);
      std::fill_n(origins_.begin() + out_->begin(exit), out_->count(exit), origin);
      return;
    }
    for (Position at = out_->begin(exit); at < out_->end(exit); ++at) claim(at, origin);
  }

  bool claim(Position at, Origin origin) {
    if (!stock_.take(origin.flow, out_->contents[at])) return false;
    origins_[at] = origin;
    return true;
  }

  // The flow that explains most of the exit's packets, and of those the shortest.
  FlowId best_fit(FlowId exit, std::span<const FlowId> candidates) {
    if (candidates.size() == 1) return candidates[0];
    std::unordered_map<Digest, std::uint32_t> wanted;
    for (const Digest content : out_->contents_of(exit)) ++wanted[content];
    const auto fit = [&](FlowId candidate) {
      std::size_t explained = 0;
      for (const auto& [content, count] : wanted)
        explained += std::min(count, stock_.left(candidate, content));
      return std::pair(explained, -std::int64_t{in_->count(candidate)});
    };
    return std::ranges::max(candidates, {}, fit);
  }

  Position probe_step(FlowId exit) const { return 1 + out_->count(exit) / kProbes; }

  Digest rarest_clue(FlowId exit, KeptEnd end, Shortlists& shortlists) const {
    Digest rarest = 0;
    std::size_t fewest = SIZE_MAX;
    for (Position at = out_->begin(exit); at < out_->end(exit) && fewest > 1;
         at += probe_step(exit)) {
      const Digest key = packet_clue(exit, end, *out_, at);
      const std::size_t count = shortlists.count(key);
      if (count == 0 || count >= fewest) continue;
      rarest = key;
      fewest = count;
    }
    return rarest;
  }

  // Lists each flow under the wanted packets that it has left, the longest flows first.
  Shortlists list_stock(KeptEnd end, const ContentFilter& wanted) {
    const auto is_wanted = [&](Digest content) { return wanted.may_hold(content); };
    std::vector<FlowId> flows;
    for (FlowId flow = 0; flow < flows_->size(); ++flow) {
      if (std::ranges::any_of(in_->contents_of(flow), is_wanted)) flows.push_back(flow);
    }
    sort_longest_first(flows, *in_);
    std::vector<Digest> clues;
    std::vector<FlowId> candidates;
    for (const FlowId flow : flows) {
      for (Position at = in_->begin(flow); at < in_->end(flow); ++at) {
        if (!is_wanted(in_->contents[at]) || !stock_.stands_for_content(flow, at)) continue;
        clues.push_back(packet_clue(flow, end, *in_, at));
        candidates.push_back(flow);
      }
    }
    return {std::move(clues), candidates};
  }

  // What is the same about a packet on both sides. A later fragment's port is only inferred.
  Digest clue(FlowId flow, KeptEnd end, Digest content, bool later_fragment) const {
    const Endpoint& kept = (*flows_)[flow].*end;
    return combine(content, digest_of(std::span(kept.address)), later_fragment ? 0 : kept.port);
  }

  Digest packet_clue(FlowId flow, KeptEnd end, const Packets& packets, Position at) const {
    return clue(flow, end, packets.contents[at], packets.flags[at].later_fragment);
  }

  // The same for a whole flow.
  Digest history(FlowId flow, KeptEnd end, const Packets& packets) const {
    return clue(flow, end, digest_of(packets.contents_of(flow)), false);
  }

  std::vector<FlowId> exits_without_origin() const {
    std::vector<FlowId> exits;
    for (FlowId exit = 0; exit < flows_->size(); ++exit) {
      if (out_->count(exit) > 0 && !has_origin(exit)) exits.push_back(exit);
    }
    return exits;
  }

  static void sort_longest_first(std::vector<FlowId>& flows, const Packets& packets) {
    std::ranges::sort(flows, {},
                      [&](FlowId id) { return std::pair(-std::int64_t{packets.count(id)}, id); });
  }

  bool has_origin(FlowId exit) const { return exit_origins_[exit].flow != kNoFlow; }
  bool is_placed(Position at) const { return origins_[at].flow != kNoFlow; }

  const FlowTable* flows_;
  const Packets* in_;
  const Packets* out_;
  Stock stock_;
  std::vector<bool> paired_;          // By flow of IN.
  std::vector<Origin> exit_origins_;  // By flow of OUT.
  std::vector<Origin> origins_;       // By packet of OUT.
};

}  // namespace

std::vector<Origin> attribute(const FlowTable& flows, const Packets& in, const Packets& out) {
  return Attribution(flows, in, out).run();
}

}  // namespace flowshift::verify
