#pragma once

#include <vector>

#include "modules/firewall/classifier.h"
#include "workers/nf/setup.h"

namespace flowshift::firewall {

struct Rule {
  bool allows;
  bool names_direction;  // It says `inbound` or `outbound`.
  CounterId counter;
};

// The arguments `rules` and `default`.
class Rules {
 public:
  explicit Rules(Setup& setup);

  const Rule& first_match(const PlainFrame& frame, bool is_inbound) const {
    return rules_[(is_inbound ? classifiers_.back() : classifiers_.front()).first_match(frame)];
  }
  bool is_default(const Rule& rule) const { return &rule == &rules_.back(); }

 private:
  void check_index(Setup& setup, const Argument& list) const;
  void check_reach(Setup& setup, const Argument& item, std::size_t rule, bool seeks_shadows) const;

  std::vector<Rule> rules_;  // The default comes last.
  // For outbound packets, and for inbound ones if any rule tells them apart.
  std::vector<Classifier> classifiers_;
};

}  // namespace flowshift::firewall
