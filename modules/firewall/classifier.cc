#include "modules/firewall/classifier.h"

#include <algorithm>
#include <map>
#include <utility>

namespace flowshift::firewall {
namespace {

constexpr std::size_t kSmallLeaf = 4;
constexpr std::size_t kMaxDepth = 64;

}  // namespace

Classifier::Classifier(std::vector<FilterProgram> filters) : filters_(std::move(filters)) {
  std::vector<FilterBox> all;
  for (std::uint32_t filter = 0; filter < filters_.size(); ++filter) {
    std::vector<Box> boxes = filter_boxes::boxes_around(filters_[filter]);
    if (boxes.empty()) impossible_.push_back(filter);
    for (Box& box : boxes) all.push_back({.filter = filter, .box = std::move(box)});
  }
  root_ = build(std::move(all), 0);
}

// The boxes come in the order of their filters, and each child's stay so.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than kMaxDepth.
Classifier::Link Classifier::build(std::vector<FilterBox> boxes, std::size_t depth) {
  if (boxes.size() <= kSmallLeaf || depth == kMaxDepth) return build_leaf(boxes);
  std::vector<const Box*> shapes(boxes.size());
  std::ranges::transform(boxes, shapes.begin(), [](const FilterBox& each) { return &each.box; });
  const std::optional<Cut> cut = best_cut(shapes);
  if (!cut) return build_leaf(boxes);

  Node node{.cut = *cut,
            .first_filter = boxes.front().filter,
            .first_child = static_cast<std::uint32_t>(children_.size())};
  children_.resize(children_.size() + cut->slices());
  std::map<std::uint32_t, std::vector<FilterBox>> by_slice;
  std::vector<FilterBox> rest;
  for (FilterBox& each : std::exchange(boxes, {})) {
    const auto slice = cut->slice_of(each.box);
    (slice ? by_slice[*slice] : rest).push_back(std::move(each));
  }
  for (auto& [slice, within] : by_slice) {
    const Link child = build(std::move(within), depth + 1);
    children_[node.first_child + slice] = child;
  }
  node.rest = build(std::move(rest), depth + 1);
  nodes_.push_back(node);
  return {.kind = Link::kNode, .index = static_cast<std::uint32_t>(nodes_.size() - 1)};
}

Classifier::Link Classifier::build_leaf(std::span<const FilterBox> boxes) {
  constexpr Range kAnything{.field = {.size = 4}, .most = ~std::uint32_t{0}};
  if (boxes.empty()) return {};
  const Link leaf{.kind = Link::kLeaf, .index = static_cast<std::uint32_t>(candidates_.size())};
  std::size_t filters = 0;
  for (const auto& [filter, box] : boxes) {
    if (filters == 0 || filter != candidates_.back().filter) ++filters;
    Candidate& candidate = candidates_.emplace_back(Candidate{.filter = filter});
    // From the end, since a filter tests the version and protocol first, and those tell least.
    candidate.ranges.fill(kAnything);
    std::copy_n(box.rbegin(), std::min(box.size(), candidate.ranges.size()),
                candidate.ranges.begin());
  }
  candidates_.back().is_last = true;
  largest_tie_ = std::max(largest_tie_, filters);
  return leaf;
}

std::size_t Classifier::first_match(const PlainFrame& frame, const Veto* veto) const {
  auto best = static_cast<std::uint32_t>(filters_.size());
  std::array<Link, kMaxDepth + 1> postponed;
  postponed[0] = root_;
  for (std::size_t count = 1; count != 0;) {
    Link link = postponed[--count];
    while (link.kind == Link::kNode && nodes_[link.index].first_filter < best) {
      const Node& node = nodes_[link.index];
      const std::uint32_t value = node.cut.range.field.of(frame.bytes());
      if (node.cut.range.contains(value)) {
        // The rest is searched while this comes from memory.
        const Link child = children_[node.first_child + node.cut.slice_of(value)];
        postponed[count++] = child;
        __builtin_prefetch(child.kind == Link::kNode
                               ? static_cast<const void*>(&nodes_[child.index])
                               : &candidates_[child.index]);
      }
      link = node.rest;
    }
    if (link.kind == Link::kLeaf) best = search_leaf(link, frame, veto, best);
  }
  return best;
}

std::uint32_t Classifier::search_leaf(Link leaf, const PlainFrame& frame, const Veto* veto,
                                      std::uint32_t best) const {
  const auto holds = [&](const Range& range) {
    return range.contains(range.field.of(frame.bytes()));
  };
  for (const Candidate* candidate = &candidates_[leaf.index]; candidate->filter < best;
       ++candidate) {
    if (std::ranges::all_of(candidate->ranges, holds) &&
        (veto == nullptr || !veto->rules_out(candidate->filter)) &&
        filters_[candidate->filter].matches(frame.bytes(), frame.wire_length())) {
      return candidate->filter;
    }
    if (candidate->is_last) break;
  }
  return best;
}

}  // namespace flowshift::firewall
