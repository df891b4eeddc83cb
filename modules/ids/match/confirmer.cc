#include "modules/ids/match/confirmer.h"

#include <bit>
#include <charconv>

#include "modules/ids/match/search.h"
#include "modules/ids/match/transforms.h"

namespace flowshift::ids {
namespace {

// Sixteen transforms of the largest buffer, and its base64.
constexpr std::size_t kConfirmerText = std::size_t{2} << 20U;

struct Digits {
  std::uint64_t value;
  std::size_t length;
};

// As strtoull() would read it.
std::optional<Digits> leading_number(Text text, unsigned base) {
  Text rest = text;
  while (!rest.empty() && is_space(rest.front())) take(rest, 1);
  const bool is_negative = rest.starts_with('-');
  if (is_negative || rest.starts_with('+')) take(rest, 1);
  if ((base == 0 || base == 16) && rest.size() > 2 && starts_nocase(rest, "0x")) {
    take(rest, 2);
    base = 16;
  }
  if (base == 0) base = rest.starts_with('0') ? 8 : 10;
  std::uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(rest.begin(), rest.end(), value, static_cast<int>(base));
  if (error != std::errc()) return std::nullopt;
  return Digits{.value = is_negative ? -value : value,
                .length = static_cast<std::size_t>(end - text.begin())};
}

std::uint64_t apply_operator(Operator operation, std::uint64_t a, std::uint64_t b) {
  switch (operation) {
    case Operator::kEqual:
      return static_cast<std::uint64_t>(a == b);
    case Operator::kLess:
      return static_cast<std::uint64_t>(a < b);
    case Operator::kGreater:
      return static_cast<std::uint64_t>(a > b);
    case Operator::kAtMost:
      return static_cast<std::uint64_t>(a <= b);
    case Operator::kAtLeast:
      return static_cast<std::uint64_t>(a >= b);
    case Operator::kAnd:
      return a & b;
    case Operator::kXor:
      return a ^ b;
    case Operator::kAdd:
      return a + b;
    case Operator::kSubtract:
      return a - b;
    case Operator::kMultiply:
      return a * b;
    case Operator::kDivide:
      return a / b;
    case Operator::kShiftLeft:
      return b < 64 ? a << b : 0;
    case Operator::kShiftRight:
      return b < 64 ? a >> b : 0;
  }
  return 0;
}

// So that sums of places cannot overflow, whatever a packet says.
std::int64_t as_distance(std::uint64_t value) {
  return static_cast<std::int64_t>(std::min<std::uint64_t>(value, std::uint64_t{1} << 40U));
}

}  // namespace

// The cursor is where the last check ended. Relative checks count from there.
class Confirmer::Run {
 public:
  enum class Result : std::uint8_t {
    kMatch,
    kNotHere,  // It may match if an earlier content is taken at a later place.
    kNever,
  };
  using enum Result;

  Run(Confirmer& confirmer, Subject subject, const Check* end, Budget& budget)
      : confirmer_(confirmer),
        subject_(subject),
        size_(std::ssize(subject.text)),
        end_(end),
        budget_(budget) {}

  Result from(const Check* check, std::int64_t cursor) {
    if (check == end_) return kMatch;
    if (!budget_.spend(8)) return kNever;
    return std::visit([&](const auto& each) { return run(each, check + 1, cursor); }, *check);
  }

 private:
  struct Number {
    std::uint64_t value;
    std::int64_t end;
  };

  std::uint64_t value_of(const Operand& operand) const {
    return operand.variable ? confirmer_.variables_[*operand.variable] : operand.constant;
  }
  std::int64_t distance_of(const std::optional<Operand>& operand) const {
    if (!operand) return 0;
    return operand->variable ? as_distance(value_of(*operand)) : operand->constant;
  }
  // Until a check has moved it, the cursor is at the start of the whole buffer.
  std::int64_t origin(bool is_relative, std::int64_t cursor) const {
    return is_relative ? cursor : -subject_.base;
  }

  Result run(const Content& content, const Check* next, std::int64_t cursor) {
    const bool is_relative = content.is_relative();
    const std::int64_t start =
        origin(is_relative, cursor) + distance_of(is_relative ? content.distance : content.offset);
    const std::optional<Operand>& room = is_relative ? content.within : content.depth;
    const std::int64_t end = room ? std::min(start + distance_of(room), size_) : size_;
    const std::int64_t length = std::ssize(content.bytes);
    std::int64_t at = std::max<std::int64_t>(start, 0);
    if (content.ends_data) at = std::max(at, size_ - length);

    for (; at + length <= end; ++at) {
      const std::size_t found =
          search(subject_.text.substr(at, end - at), content.bytes, content.nocase, budget_);
      if (budget_.is_spent()) return kNever;
      if (found == Text::npos) break;
      if (content.is_negated) return is_relative ? kNotHere : kNever;
      at += static_cast<std::int64_t>(found);
      const Result rest = from(next, at + length);
      if (rest != kNotHere) return rest;
      if (!content.retries) return is_relative && content.within ? kNotHere : kNever;
    }
    if (content.is_negated) return from(next, cursor);
    return is_relative ? kNotHere : kNever;
  }

  Result run(const Pcre& pcre, const Check* next, std::int64_t cursor) {
    using enum Regex::Match::Outcome;
    const std::int64_t start = origin(pcre.is_relative, cursor);
    const std::int64_t at = std::max<std::int64_t>(start, 0);
    const Result failure = pcre.is_relative ? kNotHere : kNever;
    for (std::size_t skipped = 0;;) {
      const Regex::Match match = pcre.regex->find(subject_.text.substr(at), skipped, start >= 0,
                                                  confirmer_.regex_scratch_, budget_);
      if (match.outcome == kTooCostly) {
        confirmer_.met_pcre_limit_ = true;
        return failure;
      }
      if (pcre.is_negated) return match.outcome == kFound ? failure : from(next, cursor);
      if (match.outcome == kNotFound) return failure;
      const Result rest = from(next, at + static_cast<std::int64_t>(match.end));
      if (rest != kNotHere || !pcre.retries) return rest;
      skipped = match.start + 1;
    }
  }

  Result run(const ByteTest& test, const Check* next, std::int64_t cursor) {
    const std::optional<Number> number = read(test.field, cursor);
    if (!number) return kNotHere;
    const bool holds = apply_operator(test.comparison, number->value, value_of(test.value)) != 0;
    return holds != test.is_negated ? from(next, cursor) : kNotHere;
  }

  Result run(const ByteJump& jump, const Check* next, std::int64_t cursor) {
    const std::optional<Number> number = read(jump.field, cursor);
    if (!number) return kNotHere;
    std::int64_t target = number->end;
    if (jump.from == ByteJump::From::kBeginning) target = -subject_.base;
    if (jump.from == ByteJump::From::kEnd) target = size_;
    target += as_distance(number->value) + jump.post_offset;
    return target > size_ ? kNotHere : from(next, std::max(target, -subject_.base));
  }

  Result run(const ByteExtract& extract, const Check* next, std::int64_t cursor) {
    const std::optional<Number> number = read(extract.field, cursor);
    const std::uint64_t value = value_of(extract.value);
    if (!number || (extract.operation == Operator::kDivide && value == 0)) return kNotHere;
    confirmer_.variables_[extract.variable] =
        apply_operator(extract.operation, number->value, value);
    return from(next, number->end);
  }

  // Suricata counts a relative position from 1, and an absolute one from 0.
  Result run(const IsDataAt& test, const Check* next, std::int64_t cursor) {
    const std::int64_t place = origin(test.is_relative, cursor - 1) + distance_of(test.position);
    return (place < size_) != test.is_negated ? from(next, cursor) : kNotHere;
  }

  Result run(const BufferSize& test, const Check* next, std::int64_t cursor) {
    const Bounds& bounds = test.bounds;
    const bool is_known = subject_.is_last || (!bounds.is_negated && bounds.most == Bounds().most);
    return is_known && bounds.admits(subject_.base + size_) ? from(next, cursor) : kNever;
  }

  Result run(const Base64Decode& decode, const Check* next, std::int64_t cursor) {
    const std::int64_t start = origin(decode.is_relative, cursor) + decode.offset;
    if (start < 0 || start >= size_) return kNotHere;
    TextBuilder& out = confirmer_.text_;
    const std::size_t mark = out.size();
    const Text decoded =
        base64_decoded(subject_.text.substr(start, decode.size == 0 ? size_ : decode.size), out);
    budget_.spend(8 * decoded.size());
    const bool matches = !decoded.empty() &&
                         Run(confirmer_, {.text = decoded}, end_, budget_).from(next, 0) == kMatch;
    out.cut_to(mark);
    return matches ? kMatch : kNotHere;
  }

  std::optional<Number> read(const NumberField& field, std::int64_t cursor) const {
    const std::int64_t start = origin(field.is_relative, cursor) + distance_of(field.offset);
    std::int64_t length = distance_of(field.size);
    if (start < 0 || start + length > size_) return std::nullopt;
    const Text bytes = subject_.text.substr(start, length);
    std::uint64_t value = 0;
    if (field.text_base) {
      // A size of 0 takes as many digits as there are.
      const auto digits =
          leading_number(length == 0 ? subject_.text.substr(start, 23) : bytes, *field.text_base);
      if (!digits) return std::nullopt;
      value = digits->value;
      length = static_cast<std::int64_t>(digits->length);
    } else if (length > 8) {
      return std::nullopt;
    } else if (length != 0) {
      value = big_endian(bytes);
      if (field.is_little_endian) value = __builtin_bswap64(value) >> (64 - 8 * bytes.size());
    }
    if (field.bitmask != 0) {
      value = (value & field.bitmask) >> static_cast<unsigned>(std::countr_zero(field.bitmask));
    }
    value *= field.multiplier;
    if (field.alignment != 1) value = round_up(value, field.alignment);
    return Number{.value = value, .end = start + length};
  }

  Confirmer& confirmer_;
  Subject subject_;
  std::int64_t size_;
  const Check* end_;
  Budget& budget_;
};

Confirmer::Confirmer() : text_(kConfirmerText) {}

bool Confirmer::confirm(const Clause& clause, Subject subject, Budget& budget) {
  if (!clause.view.transforms.empty()) {
    text_.cut_to(0);
    if (!budget.spend(2 * subject.text.size() * clause.view.transforms.size())) return false;
    subject.text = transformed(subject.text, clause.view.transforms, text_);
  }
  const Check* const first = clause.checks.data();
  return Run(*this, subject, first + clause.checks.size(), budget).from(first, -subject.base) ==
         Run::Result::kMatch;
}

}  // namespace flowshift::ids
