// A `pcre`, compiled to machine code. Only this file and its source know PCRE2.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "modules/ids/budget.h"
#include "modules/ids/text.h"

struct pcre2_real_code_8;

namespace flowshift::ids {

// What one core needs to match any Regex, so that a match allocates nothing.
class RegexScratch {
 public:
  RegexScratch();

 private:
  friend class Regex;
  struct Parts;

  std::shared_ptr<Parts> parts_;
};

class Regex {
 public:
  struct Match {
    enum class Outcome : std::uint8_t { kFound, kNotFound, kTooCostly };

    Outcome outcome;
    std::size_t start;
    std::size_t end;
  };

  // The flags are among "ismxAEG". Throws BadRule.
  Regex(Text expression, Text flags);

  // `is_whole` is false if `subject` lacks its start, so that `^` cannot match.
  Match find(Text subject, std::size_t from, bool is_whole, RegexScratch& scratch,
             Budget& budget) const;

  bool is_anchored() const { return is_anchored_; }
  bool mentions_end() const { return mentions_end_; }
  // Text that every match has, perhaps in another letter case. It may be empty.
  const std::string& literal() const { return literal_; }

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
  std::string literal_;
  bool is_anchored_;
  bool mentions_end_;
};

}  // namespace flowshift::ids
