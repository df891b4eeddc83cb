#include "modules/ids/match/prefilter.h"

#include <fmt/core.h>
#include <hs.h>

#include <numeric>
#include <stdexcept>

#include "modules/ids/match/compile_cache.h"

namespace flowshift::ids {
namespace {

// Fewer are compiled in a few milliseconds.
constexpr std::size_t kFewestToCache = 12;

// One report is enough, so hostile data cannot keep the callback busy.
unsigned flags_for(const Literal& literal) {
  return (literal.nocase ? HS_FLAG_CASELESS : 0U) |
         (literal.earliest_end > literal.bytes.size() ? 0U : HS_FLAG_SINGLEMATCH);
}

// Vectorscan 5.4.9 has a call for plain literals, but that refuses one which begins with a NUL.
std::string expression_for(Text literal) {
  std::string expression;
  for (const std::uint8_t byte : as_bytes(literal)) expression += fmt::format("\\x{:02x}", byte);
  return expression;
}

// Each literal's id is its place.
hs_database_t* compile(const Prefilter::Literals& literals) {
  std::vector<std::string> expressions;
  std::vector<unsigned> flags;
  for (const auto& [literal, rules] : literals) {
    expressions.push_back(expression_for(literal.bytes));
    flags.push_back(flags_for(literal));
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
    throw std::runtime_error(std::string("Vectorscan cannot compile the rules' patterns: ") +
                             error->message);
  }
  return database;
}

hs_database_t* compile_or_recall(const Prefilter::Literals& literals) {
  if (literals.size() < kFewestToCache) return compile(literals);
  hs_platform_info_t platform{};
  hs_populate_platform(&platform);
  std::string source = fmt::format("{} {}", hs_version(), platform.cpu_features);
  for (const auto& [literal, rules] : literals) {
    source += fmt::format(" {} {}:{}", flags_for(literal), literal.bytes.size(), literal.bytes);
  }
  hs_database_t* database = nullptr;
  const std::optional<std::string> cached = read_cached(source);
  if (cached && hs_deserialize_database(cached->data(), cached->size(), &database) == HS_SUCCESS) {
    return database;
  }
  database = compile(literals);
  char* bytes = nullptr;
  if (std::size_t size = 0; hs_serialize_database(database, &bytes, &size) == HS_SUCCESS) {
    const std::unique_ptr<char, void (*)(void*)> owned(bytes, std::free);
    write_cached(source, {bytes, size});
  }
  return database;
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
  for (const auto& [literal, rules] : literals) {
    shortest_ = std::min(shortest_, literal.bytes.size());
    entries_.push_back({.first = static_cast<std::uint32_t>(rules_.size()),
                        .count = static_cast<std::uint32_t>(rules.size()),
                        .earliest_end = literal.earliest_end,
                        .latest_end = literal.latest_end});
    rules_.insert(rules_.end(), rules.begin(), rules.end());
  }
  database_.reset(compile_or_recall(literals), hs_free_database);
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
