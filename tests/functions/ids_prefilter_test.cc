// The prefilter against a plain search. Vectorscan runs other code on each kind of processor.
#include <gtest/gtest.h>

#include <set>
#include <string>

#include "modules/ids/match/prefilter.h"
#include "workers/base/random.h"

namespace flowshift::ids {
namespace {

// Few letters, so that literals overlap and nearly match.
char any_byte(Random& random) {
  constexpr Text kAlphabet("abAB!?\0\xa5-", 9);
  return kAlphabet[random.below(kAlphabet.size())];
}

Prefilter::Literals any_literals(std::size_t count, Random& random) {
  Prefilter::Literals literals;
  while (literals.size() < count) {
    const std::size_t size = 1 + random.below(random.chance(0.7) ? 4 : Literal::kLongest);
    Literal literal{.bytes = std::string(size, ' '), .nocase = random.chance(0.3)};
    for (char& c : literal.bytes)
      c = literal.nocase ? to_lower(any_byte(random)) : any_byte(random);
    if (random.chance(0.2)) {
      literal.earliest_end = size + random.below(8);
      literal.latest_end = literal.earliest_end + random.below(24);
    }
    literals.try_emplace(literal, 1, static_cast<RuleNumber>(literals.size()));
  }
  return literals;
}

std::string any_text(const Prefilter::Literals& literals, Random& random) {
  const std::size_t longest = std::to_array({8, 200, 1500, 5000})[random.below(4)];
  const char filler = any_byte(random);
  std::string text(random.below(longest), filler);
  if (random.chance(0.2)) std::ranges::generate(text, [&] { return any_byte(random); });
  for (std::size_t left = random.below(3); left != 0; --left) {
    const auto chosen = static_cast<std::ptrdiff_t>(random.below(literals.size()));
    const std::size_t reach = random.chance(0.6) ? random.below(80) : text.size();
    text.insert(text.size() - random.below(std::min(reach, text.size()) + 1),
                std::next(literals.begin(), chosen)->first.bytes);
  }
  return text;
}

std::set<RuleNumber> found_plainly(const Prefilter::Literals& literals, const std::string& text) {
  std::string lowered = text;
  std::ranges::transform(text, lowered.begin(), to_lower);
  std::set<RuleNumber> found;
  for (const auto& [literal, rules] : literals) {
    const std::size_t size = literal.bytes.size();
    const std::size_t from = std::max<std::size_t>(literal.earliest_end, size) - size;
    const std::size_t at = (literal.nocase ? lowered : text).find(literal.bytes, from);
    if (at != Text::npos && at + size <= literal.latest_end) found.insert(rules.front());
  }
  return found;
}

TEST(IdsPrefilter, FindsWhatAPlainSearchFinds) {
  for (std::uint64_t seed = 0; seed < 220; ++seed) {
    Random random(seed);
    // Vectorscan has other engines for many literals.
    const std::size_t count = seed < 6 ? 16U << seed : 1 + seed % 11;
    const Prefilter::Literals literals = any_literals(count, random);
    const Prefilter prefilter(literals);
    ScanScratch scratch;
    prefilter.equip(scratch);
    Candidates found(literals.size());
    for (int turn = 0; turn < 150; ++turn) {
      const std::string text = any_text(literals, random);
      found.clear();
      prefilter.scan(text, scratch, found);
      const auto rules = found.list();
      ASSERT_EQ(std::set(rules.begin(), rules.end()), found_plainly(literals, text))
          << "seed " << seed << ", turn " << turn << ", " << text.size() << " bytes";
    }
  }
}

}  // namespace
}  // namespace flowshift::ids
