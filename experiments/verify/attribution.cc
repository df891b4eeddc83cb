#include "experiments/verify/attribution.h"

#include <algorithm>
#include <array>
#include <utility>

#include "experiments/verify/shortlists.h"
#include "experiments/verify/stock.h"

namespace flowshift::verify {
namespace {

// The end of a flow that a NAT left alone.
using KeptEnd = Endpoint Flow::*;
constexpr std::array<KeptEnd, 2> kEnds{&Flow::destination, &Flow::source};

// How many of a flow's packets are tried as the clue to its origin.
constexpr std::size_t kProbes = 64;

// Pairs flows in steps, from the strongest evidence to the weakest. Flows of OUT are called exits.
class Attribution {
 public:
  Attribution(const FlowTable& flows, Packets in, Packets out)
      : flows_(&flows),
        in_(in),
        out_(out),
        sent_(in, flows.size()),
        received_(out, flows.size()),
        stock_(in, sent_, flows.size()),
        paired_(flows.size()),
        exit_origins_(flows.size()),
        origins_(out.size()) {}

  std::vector<Origin> run() && {
    pair_unchanged_flows();
    for (const KeptEnd end : kEnds) pair_intact_flows(end);
    for (const KeptEnd end : kEnds) pair_damaged_flows(end);
    for (const KeptEnd end : kEnds) place_stray_packets(end);
    for (Position at = 0; at < out_.size(); ++at) {
      if (is_placed(at)) continue;
      const FlowId exit = out_[at].flow;
      origins_[at] = has_origin(exit) ? exit_origins_[exit] : Origin{.flow = exit};
    }
    return std::move(origins_);
  }

 private:
  void pair_unchanged_flows() {
    for (FlowId flow = 0; flow < flows_->size(); ++flow) {
      if (!sent_[flow].empty() && !received_[flow].empty()) pair(flow, {.flow = flow});
    }
  }

  // Flows with the same packets in the same order. Lookalikes pair in order of appearance.
  void pair_intact_flows(KeptEnd end) {
    const std::vector<FlowId> exits = exits_without_origin();
    if (exits.empty()) return;
    std::vector<Shortlists::Candidate> candidates;
    for (FlowId flow = 0; flow < flows_->size(); ++flow) {
      if (sent_[flow].empty() || paired_[flow]) continue;
      candidates.push_back({.clue = history(flow, end, in_, sent_), .flow = flow});
    }
    Shortlists shortlists(std::move(candidates));
    for (const FlowId exit : exits) {
      const Digest key = history(exit, end, out_, received_);
      const auto found = shortlists.find(key, [&](FlowId flow) { return !paired_[flow]; });
      if (!found.empty()) pair(exit, {.flow = found[0].flow, .guessed = shortlists.count(key) > 1});
    }
  }

  // The longest exits choose first, or short ones would take the only flows that can explain them.
  void pair_damaged_flows(KeptEnd end) {
    std::vector<FlowId> exits = exits_without_origin();
    if (exits.empty()) return;
    sort_longest_first(exits, received_);
    Shortlists shortlists = list_stock(end);
    for (const FlowId exit : exits) {
      const Digest key = rarest_clue(exit, end, shortlists);
      const auto found = shortlists.find(key, [&](FlowId flow) { return !paired_[flow]; });
      if (found.empty()) continue;
      pair(exit, {.flow = best_fit(exit, found), .guessed = shortlists.count(key) > 1});
    }
  }

  // Flows do not always pair one to one: a mapping expires, a port is used again, or a fragment
  // comes without its first.
  void place_stray_packets(KeptEnd end) {
    if (std::ranges::find(origins_, kNoFlow, &Origin::flow) == origins_.end()) return;
    Shortlists shortlists = list_stock(end);
    for (Position at = 0; at < out_.size(); ++at) {
      if (is_placed(at)) continue;
      const Packet& packet = out_[at];
      Origin& latest = exit_origins_[packet.flow];
      if (has_origin(packet.flow) && claim(at, latest)) continue;

      const Digest key = clue(packet.flow, end, packet.content, packet.later_fragment);
      const auto in_stock = [&](FlowId flow) { return stock_.left(flow, packet.content) > 0; };
      for (const auto& candidate : shortlists.find(key, in_stock)) {
        if (is_rather_a_duplicate(packet, candidate.flow)) continue;
        claim(at, {.flow = candidate.flow, .guessed = shortlists.count(key) > 1});
        if (!packet.later_fragment || !has_origin(packet.flow)) latest = origins_[at];
        break;
      }
    }
  }

  // A duplicate in one flow must not make up for the loss of an equal packet in another.
  bool is_rather_a_duplicate(const Packet& packet, FlowId other) {
    const FlowId own = exit_origins_[packet.flow].flow;
    if (own == kNoFlow || stock_.find(own, packet.content) == nullptr) return false;
    const bool port_may_be_reused = own != packet.flow && !paired_[other];
    return !port_may_be_reused;
  }

  void pair(FlowId exit, Origin origin) {
    paired_[origin.flow] = true;
    exit_origins_[exit] = origin;
    for (const Position at : received_[exit]) claim(at, origin);
  }

  bool claim(Position at, Origin origin) {
    if (!stock_.take(origin.flow, out_[at].content)) return false;
    origins_[at] = origin;
    return true;
  }

  // The flow that explains most of the exit's packets, and of those the shortest.
  FlowId best_fit(FlowId exit, std::span<const Shortlists::Candidate> candidates) {
    if (candidates.size() == 1) return candidates[0].flow;
    std::unordered_map<Digest, std::uint32_t> wanted;
    for (const Position at : received_[exit]) ++wanted[out_[at].content];
    const auto fit = [&](const Shortlists::Candidate& candidate) {
      std::size_t explained = 0;
      for (const auto& [content, count] : wanted)
        explained += std::min(count, stock_.left(candidate.flow, content));
      return std::pair(explained, -std::ssize(sent_[candidate.flow]));
    };
    return std::ranges::max(candidates, {}, fit).flow;
  }

  Digest rarest_clue(FlowId exit, KeptEnd end, Shortlists& shortlists) const {
    const auto positions = received_[exit];
    const std::size_t step = 1 + positions.size() / kProbes;
    Digest rarest = 0;
    std::size_t fewest = SIZE_MAX;
    for (std::size_t i = 0; i < positions.size() && fewest > 1; i += step) {
      const Packet& packet = out_[positions[i]];
      const Digest key = clue(exit, end, packet.content, packet.later_fragment);
      const std::size_t count = shortlists.count(key);
      if (count == 0 || count >= fewest) continue;
      rarest = key;
      fewest = count;
    }
    return rarest;
  }

  // Lists each flow under the packets that it has left, the longest flows first.
  Shortlists list_stock(KeptEnd end) {
    std::vector<FlowId> flows(flows_->size());
    std::iota(flows.begin(), flows.end(), 0);
    sort_longest_first(flows, sent_);
    std::vector<Shortlists::Candidate> candidates;
    for (const FlowId flow : flows) {
      for (const Stock::Item& item : stock_.of(flow)) {
        if (item.left == 0) continue;
        candidates.push_back(
            {.clue = clue(flow, end, item.content, item.later_fragment), .flow = flow});
      }
    }
    return Shortlists(std::move(candidates));
  }

  // What is the same about a packet on both sides. A later fragment's port is only inferred.
  Digest clue(FlowId flow, KeptEnd end, Digest content, bool later_fragment) const {
    const Endpoint& kept = (*flows_)[flow].*end;
    return combine(content, digest_of(std::span(kept.address)), later_fragment ? 0 : kept.port);
  }

  // The same for a whole flow.
  Digest history(FlowId flow, KeptEnd end, Packets packets, const PositionsByFlow& by_flow) const {
    Digest contents = 0;
    for (const Position at : by_flow[flow]) contents = combine(contents, packets[at].content);
    return clue(flow, end, contents, false);
  }

  std::vector<FlowId> exits_without_origin() const {
    std::vector<FlowId> exits;
    for (FlowId exit = 0; exit < flows_->size(); ++exit) {
      if (!received_[exit].empty() && !has_origin(exit)) exits.push_back(exit);
    }
    return exits;
  }

  static void sort_longest_first(std::vector<FlowId>& flows, const PositionsByFlow& by_flow) {
    std::ranges::sort(flows, {},
                      [&](FlowId id) { return std::pair(-std::ssize(by_flow[id]), id); });
  }

  bool has_origin(FlowId exit) const { return exit_origins_[exit].flow != kNoFlow; }
  bool is_placed(Position at) const { return origins_[at].flow != kNoFlow; }

  const FlowTable* flows_;
  Packets in_;
  Packets out_;
  PositionsByFlow sent_;
  PositionsByFlow received_;
  Stock stock_;
  std::vector<bool> paired_;          // By flow of IN.
  std::vector<Origin> exit_origins_;  // By flow of OUT.
  std::vector<Origin> origins_;       // By packet of OUT.
};

}  // namespace

std::vector<Origin> attribute(const FlowTable& flows, Packets in, Packets out) {
  return Attribution(flows, in, out).run();
}

}  // namespace flowshift::verify
