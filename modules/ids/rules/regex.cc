#include "modules/ids/rules/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <chrono>

#include "modules/ids/rules/syntax.h"

namespace flowshift::ids {
namespace {

// Backtracking steps from one starting place. It is Suricata's limit, for which rules are written.
constexpr std::uint32_t kMatchLimit = 3500;
constexpr std::size_t kJitStack = std::size_t{256} << 10U;
// PCRE2 has no limit for a whole search, so a long one is made in slices, and those are timed.
constexpr std::size_t kStartsPerSlice = 1024;
// A thread that loses its CPU in one slice must not give the rule up for that.
constexpr std::int64_t kMostChargedPerSlice = Budget::kPerRule / 3;

constexpr int kNotPlain = 256;

std::uint32_t options_of(Text flags) {
  constexpr Text kLetters = "ismxAEG";
  constexpr auto kOptions =
      std::to_array<std::uint32_t>({PCRE2_CASELESS, PCRE2_DOTALL, PCRE2_MULTILINE, PCRE2_EXTENDED,
                                    PCRE2_ANCHORED, PCRE2_DOLLAR_ENDONLY, PCRE2_UNGREEDY});
  std::uint32_t options = PCRE2_USE_OFFSET_LIMIT | PCRE2_NEVER_UTF | PCRE2_NEVER_UCP;
  for (const char flag : flags) options |= kOptions.at(kLetters.find(flag));
  return options;
}

// Takes a character class, whose `[` has been taken.
void skip_class(Text& rest) {
  if (rest.starts_with('^')) take(rest, 1);
  if (rest.starts_with(']')) take(rest, 1);
  while (!rest.empty() && !rest.starts_with(']')) {
    const std::size_t name_end = rest.starts_with("[:") ? rest.find(']') : Text::npos;
    const bool is_named = name_end != Text::npos && rest[name_end - 1] == ':';
    take(rest, is_named ? name_end + 1 : 1 + static_cast<std::size_t>(rest.starts_with('\\')));
  }
  take(rest, 1);
}

// Takes an escape, whose backslash has been taken. Returns its character, or kNotPlain.
int take_escape(Text& rest) {
  const Text letter = take(rest, 1);
  if (letter == "x" && rest.size() >= 2 && (hex_value(rest[0]) | hex_value(rest[1])) < 16) {
    const Text digits = take(rest, 2);
    return static_cast<char>(hex_value(digits[0]) * 16 + hex_value(digits[1]));
  }
  if (!letter.empty() && !is_letter(letter[0]) && !is_digit(letter[0])) return letter[0];
  // Others take arguments, which are not text.
  if (letter.find_first_of("bBdDsSwWrntfAzZ") != 0) throw std::invalid_argument("unknown escape");
  return kNotPlain;
}

bool has_dollar(Text rest) {
  while (!rest.empty() && !rest.starts_with('$')) take(rest, rest.starts_with('\\') ? 2 : 1);
  return !rest.empty();
}

// The longest run of plain characters outside all groups.
std::string literal_in(Text rest) try {
  if (rest.find("(*") != Text::npos || rest.find("(?#") != Text::npos) return {};
  std::string longest;
  std::string run;
  for (int depth = 0; !rest.empty();) {
    const char c = take(rest, 1)[0];
    if (c == '|' && depth == 0) return {};
    // An inline `x` flag makes blanks and comments of what follows.
    if (c == '(' && rest.starts_with('?') &&
        rest.substr(0, rest.find_first_not_of("?imnsxJU^-")).find('x') != Text::npos) {
      return {};
    }
    int plain = Text("\\[(){.^$|*+?").find(c) == Text::npos ? c : kNotPlain;
    if (c == '\\') plain = take_escape(rest);
    if (c == '[') skip_class(rest);
    if (c == '{') take(rest, rest.find_first_not_of("0123456789, }"));
    depth += static_cast<int>(c == '(') - static_cast<int>(c == ')');
    if (plain != kNotPlain && depth == 0 && rest.substr(0, 1).find_first_of("*?{") == Text::npos) {
      run += static_cast<char>(plain);
      if (run.size() > longest.size()) longest = run;
    } else {
      run.clear();
    }
  }
  return longest;
} catch (const std::invalid_argument&) {
  return {};
}

}  // namespace

struct RegexScratch::Parts {
  template <typename T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  Owned<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(kJitStack, kJitStack, nullptr),
                               pcre2_jit_stack_free};
};

RegexScratch::RegexScratch() : parts_(std::make_shared<Parts>()) {
  if (!parts_->match || !parts_->context || !parts_->stack) throw std::bad_alloc();
  pcre2_set_match_limit(parts_->context.get(), kMatchLimit);
  pcre2_jit_stack_assign(parts_->context.get(), nullptr, parts_->stack.get());
}

Regex::Regex(Text expression, Text flags) : mentions_end_(has_dollar(expression)) {
  int error = 0;
  std::size_t offset = 0;
  code_.reset(pcre2_compile(as_bytes(expression).data(), expression.size(), options_of(flags),
                            &error, &offset, nullptr),
              pcre2_code_free);
  if (code_) error = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  std::size_t machine_code = 0;
  if (error == 0) pcre2_pattern_info(code_.get(), PCRE2_INFO_JITSIZE, &machine_code);
  if (machine_code == 0) {
    std::array<std::uint8_t, 128> cause{};
    const int length = pcre2_get_error_message(error == 0 ? PCRE2_ERROR_JIT_BADOPTION : error,
                                               cause.data(), cause.size());
    throw BadRule("the pcre {} does not compile: {}", shown(expression),
                  as_text(Bytes(cause).first(std::max(length, 0))));
  }
  std::uint32_t options = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_ALLOPTIONS, &options);
  is_anchored_ = (options & PCRE2_ANCHORED) != 0;
  if ((options & PCRE2_EXTENDED) == 0) literal_ = literal_in(expression);
}

Regex::Match Regex::find(Text subject, std::size_t from, bool is_whole, RegexScratch& scratch,
                         Budget& budget) const {
  using Clock = std::chrono::steady_clock;
  using enum Match::Outcome;
  RegexScratch::Parts& parts = *scratch.parts_;
  const Bytes bytes = as_bytes(subject.empty() ? "" : subject);
  const bool is_timed = bytes.size() > kStartsPerSlice / 4;
  if (!budget.spend(100 + (is_timed ? 0 : 2 * bytes.size()))) return {.outcome = kTooCostly};

  for (auto began = is_timed ? Clock::now() : Clock::time_point(); from <= bytes.size();) {
    pcre2_set_offset_limit(parts.context.get(), std::min(from + kStartsPerSlice - 1, bytes.size()));
    const int result =
        pcre2_jit_match(code_.get(), bytes.data(), bytes.size(), from, is_whole ? 0 : PCRE2_NOTBOL,
                        parts.match.get(), parts.context.get());
    if (is_timed) {
      const auto now = Clock::now();
      const std::chrono::nanoseconds took = now - std::exchange(began, now);
      budget.spend(std::min(took.count(), kMostChargedPerSlice));
    }
    if (result >= 0) {
      const std::size_t* ends = pcre2_get_ovector_pointer(parts.match.get());
      return {.outcome = kFound, .start = std::max(ends[0], from), .end = ends[1]};
    }
    if (result != PCRE2_ERROR_NOMATCH || budget.is_spent()) return {.outcome = kTooCostly};
    if (is_anchored_) break;
    from += kStartsPerSlice;
  }
  return {.outcome = kNotFound};
}

}  // namespace flowshift::ids
