#include "modules/subscribers/directory.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

#include "modules/read_file.h"
#include "modules/subscribers/words.h"

namespace flowshift::subscribers {
namespace {

constexpr std::size_t kMostRuns = 1U << 22U;
constexpr std::size_t kLongestQuote = 40;

struct TagRange {
  std::uint16_t first;
  std::uint16_t last;
};

std::optional<std::uint16_t> tag_in(std::string_view text) {
  text = trimmed(text);
  // A spreadsheet may have made "7.0" of it. But "1.000" could be a thousand.
  for (const std::string_view decimals : {".0", ",0", ".00", ",00"}) {
    if (text.ends_with(decimals)) text.remove_suffix(decimals.size());
  }
  return LineId::tag_in(text);
}

TagRange range_in(std::string_view text, std::string_view which) {
  if (text.empty()) throw std::invalid_argument(fmt::format("the {} tag is missing", which));
  std::optional<std::uint16_t> first = tag_in(text);
  std::optional<std::uint16_t> last = first;
  for (const std::string_view dash : {"-", "..", "\u2013"}) {
    if (const std::size_t at = text.find(dash); at != std::string_view::npos) {
      first = tag_in(text.substr(0, at));
      last = tag_in(text.substr(at + dash.size()));
    }
  }
  if (first && last && *first <= *last) return {.first = *first, .last = *last};
  throw std::invalid_argument(
      fmt::format("the {} tag must be from {} to {}, or a range such as 100-199, not '{}'", which,
                  LineId::kLowestTag, LineId::kHighestTag, text.substr(0, kLongestQuote)));
}

}  // namespace

class Directory::Loader {
 public:
  Loader(const Setup& setup, const Argument& sources, const Numbering& number_of)
      : sources_(sources.list()), number_of_(&number_of) {
    for (std::uint32_t source = 0; source < sources_.size(); ++source) {
      sources_[source].is_mapping() ? add_mapping(source) : add_file(setup, source);
    }
    if (listed_.empty()) sources.refuse("lists no subscriber");
  }

  std::vector<Run> sorted_runs() {
    std::ranges::sort(listed_, {},
                      [](const Listed& each) { return std::pair(each.run.first, each.place); });
    std::vector<Run> runs;
    runs.reserve(listed_.size());
    for (std::size_t i = 0; i < listed_.size(); ++i) {
      if (i != 0 && listed_[i].run.first <= listed_[i - 1].run.last)
        refuse_duplicate(listed_[i - 1], listed_[i]);
      runs.push_back(listed_[i].run);
    }
    return runs;
  }

 private:
  struct Place {
    std::uint32_t source;
    std::uint32_t line;  // 0 outside a file.

    friend auto operator<=>(Place, Place) = default;
  };

  struct Listed {
    Run run;
    Place place;
  };

  void add_mapping(std::uint32_t source) {
    static constexpr std::array<std::string_view, 4> kKeys{"outer", "inner", "plan", "group"};
    const Argument& mapping = sources_[source];
    mapping.allow_only(kKeys);
    const auto text_of = [&](std::string_view key) {
      const auto value = mapping.optional(key);
      return value ? value->text() : "";
    };
    add({.outer = text_of("outer"),
         .inner = text_of("inner"),
         .plan = text_of("plan"),
         .group = text_of("group")},
        {.source = source, .line = 0});
  }

  void add_file(const Setup& setup, std::uint32_t source) try {
    read_listings(decoded(read_file(setup, sources_[source])),
                  [&](const Listing& listing, std::size_t line) {
                    add(listing, {.source = source, .line = static_cast<std::uint32_t>(line)});
                  });
  } catch (const LineError& error) {
    refuse({.source = source, .line = static_cast<std::uint32_t>(error.line)}, error.what());
  }

  void add(const Listing& listing, Place place) try {
    const TagRange outer = range_in(listing.outer, "outer");
    const TagRange inner = range_in(listing.inner, "inner");
    const std::uint32_t number = (*number_of_)(listing);
    for (std::uint16_t tag = outer.first; tag <= outer.last; ++tag) {
      listed_.push_back({.run = {.first = LineId{.outer = tag, .inner = inner.first}.key(),
                                 .last = LineId{.outer = tag, .inner = inner.last}.key(),
                                 .number = number},
                         .place = place});
    }
    if (listed_.size() > kMostRuns)
      throw std::invalid_argument(
          fmt::format("more than {} rows, counting one for each outer tag", kMostRuns));
  } catch (const std::invalid_argument& error) {
    refuse(place, error.what());
  }

  [[noreturn]] void refuse_duplicate(const Listed& lower, const Listed& upper) const {
    const auto [earlier, later] = std::minmax(lower.place, upper.place);
    const std::string other =
        earlier.line != 0 ? name_of(earlier) : fmt::format("subscribers[{}]", earlier.source);
    refuse(later, fmt::format("duplicate subscriber {}; {} already has it",
                              LineId::of_key(upper.run.first).text(), other));
  }

  std::string name_of(Place place) const {
    return fmt::format("{}:{}", sources_[place.source].text(), place.line);
  }

  [[noreturn]] void refuse(Place place, const std::string& cause) const {
    sources_[place.source].refuse(place.line == 0 ? cause
                                                  : fmt::format("{}: {}", name_of(place), cause));
  }

  std::vector<Argument> sources_;
  const Numbering* number_of_;
  std::vector<Listed> listed_;
};

Directory::Directory(const Setup& setup, const Argument& sources, const Numbering& number_of)
    : runs_(Loader(setup, sources, number_of).sorted_runs()) {}

std::optional<std::uint32_t> Directory::find(LineId line) const {
  const auto run = std::ranges::lower_bound(runs_, line.key(), {}, &Run::last);
  return run != runs_.end() && run->first <= line.key() ? std::optional(run->number) : std::nullopt;
}

}  // namespace flowshift::subscribers
