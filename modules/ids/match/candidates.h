#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "modules/ids/rules/rule.h"

namespace flowshift::ids {

// The rules that are worth confirming, each once. It has room for all, so it never allocates.
class Candidates {
 public:
  explicit Candidates(std::size_t rules) : is_listed_(rules) { list_.reserve(rules); }

  bool empty() const { return list_.empty(); }
  bool has(RuleNumber rule) const { return is_listed_[rule]; }
  std::span<const RuleNumber> list() const { return list_; }
  // In the order in which they act.
  std::span<const RuleNumber> sorted() {
    std::ranges::sort(list_);
    return list_;
  }

  void add(RuleNumber rule) {
    if (!is_listed_[rule]) list_.push_back(rule);
    is_listed_[rule] = true;
  }
  void add(std::span<const RuleNumber> rules) {
    for (const RuleNumber rule : rules) add(rule);
  }
  template <typename Predicate>
  void keep_if(Predicate is_wanted) {
    std::erase_if(list_, [&](RuleNumber rule) {
      const bool stays = is_wanted(rule);
      is_listed_[rule] = stays;
      return !stays;
    });
  }
  void clear() {
    for (const RuleNumber rule : list_) is_listed_[rule] = false;
    list_.clear();
  }

 private:
  std::vector<RuleNumber> list_;
  std::vector<bool> is_listed_;
};

}  // namespace flowshift::ids
