#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "modules/firewall/cut.h"

namespace flowshift::firewall {

// Says that a filter is not to match, whatever the frame.
class Veto {
 public:
  virtual bool rules_out(std::size_t filter) const = 0;

 protected:
  ~Veto() = default;
};

// Finds the first of many filters that matches a frame, and runs few of them.
//
// The filters' boxes are kept in a tree. A node cuts one field into slices. It has a child for the
// boxes within each slice, and one for the rest. A search enters the frame's slice and the rest.
// No box is stored twice, so memory grows only as the filters do.
class Classifier {
 public:
  explicit Classifier(std::vector<FilterProgram> filters = {});

  // The number of filters, if none matches.
  std::size_t first_match(const PlainFrame& frame, const Veto* veto = nullptr) const;

  const FilterProgram& filter(std::size_t number) const { return filters_[number]; }

  // The filters that no PlainFrame can match, such as `arp` or `vlan 7`.
  std::span<const std::size_t> impossible() const { return impossible_; }
  // The most filters that the tree cannot tell apart, and so has to try in turn.
  std::size_t largest_tie() const { return largest_tie_; }

 private:
  struct Link {
    enum Kind : std::uint8_t { kNothing, kNode, kLeaf };
    Kind kind : 2;
    std::uint32_t index : 30;  // Of the node, or of the leaf's first candidate.
  };

  struct Node {
    Cut cut;
    std::uint32_t first_filter;  // In its whole subtree.
    std::uint32_t first_child;
    Link rest;
  };

  // As much of a box as fits a cache line. A leaf's are in the order of their filters.
  struct alignas(kCacheLine) Candidate {
    std::array<Range, 5> ranges;
    std::uint32_t filter : 31;
    bool is_last : 1;
  };

  struct FilterBox {
    std::uint32_t filter;
    Box box;
  };

  Link build(std::vector<FilterBox> boxes, std::size_t depth);
  Link build_leaf(std::span<const FilterBox> boxes);
  std::uint32_t search_leaf(Link leaf, const PlainFrame& frame, const Veto* veto,
                            std::uint32_t best) const;

  std::vector<FilterProgram> filters_;
  std::vector<Node> nodes_;
  std::vector<Link> children_;
  std::vector<Candidate> candidates_;
  Link root_{};
  std::vector<std::size_t> impossible_;
  std::size_t largest_tie_ = 0;
};

}  // namespace flowshift::firewall
