// Runs a rule's checks on one buffer, with the meaning that Suricata gives them.
#pragma once

#include <array>
#include <cstdint>

#include "modules/ids/budget.h"
#include "modules/ids/rules/checks.h"
#include "modules/ids/rules/regex.h"
#include "modules/ids/text_builder.h"

namespace flowshift::ids {

// All of a buffer, or the part of a stream or a body that is at hand.
struct Subject {
  Text text;
  std::int64_t base = 0;  // How many bytes came before it.
  bool is_last = true;    // No more will come.
};

// Each core has one.
class Confirmer {
 public:
  Confirmer();

  // A rule's clauses share their variables, and are confirmed in order. False also if the budget
  // runs out.
  bool confirm(const Clause& clause, Subject subject, Budget& budget);

  // Whether a pcre has met its limit since the last call.
  bool take_pcre_limit() { return std::exchange(met_pcre_limit_, false); }

 private:
  class Run;

  RegexScratch regex_scratch_;
  TextBuilder text_;
  std::array<std::uint64_t, kMaxVariables> variables_{};
  bool met_pcre_limit_ = false;
};

}  // namespace flowshift::ids
