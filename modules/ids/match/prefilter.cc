#include "modules/ids/match/prefilter.h"

#include <fmt/core.h>
#include <hs.h>

#include <numeric>
#include <stdexcept>

namespace flowshift::ids {
namespace {

// Vectorscan 5.4.9 has a call for plain literals, but that refuses one which begins with a NUL.
std::string expression_for(Text literal) {
  std::string expression;
  for (const std::uint8_t byte : as_bytes(literal)) expression += fmt::format("\\x{:02x}", byte);
  return expression;
}

}  // namespace

struct Prefilter::Scan {
  static int on_match(unsigned id, unsigned long long /*from*/, unsigned long long end,
                      unsigned /*flags*/, void* self) {
    const auto& scan = *static_cast<Scan*>(self);
    const Entry& entry = scan.prefilter->entries_[id];
    if (entry.earliest_end <= end && end <= entry.latest_end) {
      scan.found->add(std::span(scan.prefilter->rules_).subspan(entry.first, entry.count));
    }
    return 0;
  }

  const Prefilter* prefilter;
  Candidates* found;
};

Prefilter::Prefilter(const Literals& literals) {
  if (literals.empty()) return;
  std::vector<std::string> expressions;
  std::vector<unsigned> flags;
  for (const auto& [literal, rules] : literals) {
    expressions.push_back(expression_for(literal.bytes));
    shortest_ = std::min(shortest_, literal.bytes.size());
    // One report is enough, so hostile data cannot keep the callback busy.
    flags.push_back((literal.nocase ? HS_FLAG_CASELESS : 0U) |
                    (literal.earliest_end > literal.bytes.size() ? 0U : HS_FLAG_SINGLEMATCH));
    entries_.push_back({.first = static_cast<std::uint32_t>(rules_.size()),
                        .count = static_cast<std::uint32_t>(rules.size()),
                        .earliest_end = literal.earliest_end,
                        .latest_end = literal.latest_end});
    rules_.insert(rules_.end(), rules.begin(), rules.end());
  }
  std::vector<const char*> texts(expressions.size());
  std::ranges::transform(expressions, texts.begin(), &std::string::c_str);
  std::vector<unsigned> ids(texts.size());
  std::iota(ids.begin(), ids.end(), 0);
  hs_database_t* database = nullptr;
  hs_compile_error_t* error = nullptr;
  if (hs_compile_multi(texts.data(), flags.data(), ids.data(), texts.size(), HS_MODE_BLOCK, nullptr,
                       &database, &error) != HS_SUCCESS) {
    const std::unique_ptr<hs_compile_error_t, int (*)(hs_compile_error_t*)> owned(
        error, hs_free_compile_error);
    throw std::runtime_error(std::string("Vectorscan refuses the patterns: ") + error->message);
  }
  database_.reset(database, hs_free_database);
}

void Prefilter::equip(ScanScratch& scratch) const {
  if (!database_) return;
  hs_scratch_t* larger = nullptr;
  if ((scratch && hs_clone_scratch(scratch.get(), &larger) != HS_SUCCESS) ||
      hs_alloc_scratch(database_.get(), &larger) != HS_SUCCESS) {
    throw std::bad_alloc();
  }
  scratch.reset(larger, hs_free_scratch);
}

void Prefilter::scan_long_enough(Text text, const ScanScratch& scratch, Candidates& found) const {
  Scan scan{.prefilter = this, .found = &found};
  hs_scan(database_.get(), text.data(), text.size(), 0, scratch.get(), Scan::on_match, &scan);
}

}  // namespace flowshift::ids
