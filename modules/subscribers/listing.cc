#include "modules/subscribers/listing.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "modules/subscribers/csv.h"
#include "modules/subscribers/words.h"
#include "workers/net/line.h"

namespace flowshift::subscribers {
namespace {

constexpr std::size_t kMostTitleRows = 50;
constexpr std::size_t kMostTitleBytes = 1U << 20U;

using Field = std::string_view Listing::*;

constexpr auto kHeadings =
    std::to_array<std::pair<std::string_view, Field>>({{"outer", &Listing::outer},
                                                       {"outervlan", &Listing::outer},
                                                       {"outertag", &Listing::outer},
                                                       {"svlan", &Listing::outer},
                                                       {"stag", &Listing::outer},
                                                       {"inner", &Listing::inner},
                                                       {"innervlan", &Listing::inner},
                                                       {"innertag", &Listing::inner},
                                                       {"cvlan", &Listing::inner},
                                                       {"ctag", &Listing::inner},
                                                       {"plan", &Listing::plan},
                                                       {"group", &Listing::group}});

// "S-VLAN ID" is "svlan". Null for a column that means nothing here.
Field field_named(std::string_view heading) {
  std::string word = folded(heading);
  std::erase_if(word, [](unsigned char c) { return std::isalnum(c) == 0; });
  for (const std::string_view suffix : {"id", "name"}) {
    if (word.ends_with(suffix)) word.resize(word.size() - suffix.size());
  }
  const auto* found =
      std::ranges::find(kHeadings, word, &std::pair<std::string_view, Field>::first);
  return found == kHeadings.end() ? nullptr : found->second;
}

class Header {
 public:
  // Nothing, unless the row names both tags.
  static std::optional<Header> in(Cells cells, std::size_t line) {
    Header header;
    header.width_ = cells.size();
    for (std::size_t column = 0; column < cells.size(); ++column) {
      if (const Field field = field_named(cells[column]))
        header.columns_.emplace_back(column, field);
    }
    if (header.count(&Listing::outer) == 0 || header.count(&Listing::inner) == 0)
      return std::nullopt;
    for (const auto& [column, field] : header.columns_) {
      if (header.count(field) > 1) {
        throw LineError(
            line, fmt::format("another column means the same as '{}'; rename one", cells[column]));
      }
    }
    return header;
  }

  Listing listing_in(Cells cells, std::size_t line) const {
    // Most likely a separator inside a cell has shifted the rest.
    if (!std::ranges::all_of(cells.subspan(std::min(width_, cells.size())), &std::string::empty)) {
      throw LineError(line,
                      fmt::format("has {} cells, but the header has {}", cells.size(), width_));
    }
    Listing listing;
    for (const auto& [column, field] : columns_) {
      if (column < cells.size()) listing.*field = cells[column];
    }
    return listing;
  }

  bool finds_tags_in(Cells cells) const {
    return std::ranges::all_of(columns_, [&](const Column& column) {
      const bool is_tag = column.second == &Listing::outer || column.second == &Listing::inner;
      return !is_tag || (column.first < cells.size() && LineId::tag_in(cells[column.first]));
    });
  }

 private:
  using Column = std::pair<std::size_t, Field>;

  std::size_t count(Field field) const {
    return std::ranges::count(columns_, field, &Column::second);
  }

  std::vector<Column> columns_;
  std::size_t width_ = 0;
};

// The one that makes a header of an early row.
char separator_of(std::string_view csv) {
  std::optional<LineError> failure;
  for (const char separator : {',', ';', '\t', '|'}) try {
      bool is_found = false;
      std::size_t rows = 0;
      read_rows(csv.substr(0, kMostTitleBytes), separator, [&](Cells cells, std::size_t line) {
        is_found = Header::in(cells, line).has_value();
        return !is_found && ++rows <= kMostTitleRows;
      });
      if (is_found) return separator;
    } catch (const LineError& error) {
      if (!failure) failure = error;
    }
  throw failure.value_or(
      LineError(1, "needs a header with the columns 'outer' and 'inner', for the two VLAN tags"));
}

}  // namespace

// Files that were joined have a header each.
void read_listings(std::string_view csv,
                   const std::function<void(const Listing&, std::size_t line)>& row) {
  std::optional<Header> header;
  std::map<std::size_t, std::vector<std::string>> titles;  // By line.
  read_rows(csv, separator_of(csv), [&](Cells cells, std::size_t line) {
    if (auto next = Header::in(cells, line)) {
      header = std::move(next);
      for (const auto& [its_line, title] : std::exchange(titles, {})) {
        if (header->finds_tags_in(title))
          throw LineError(its_line, "a subscriber is above the header row; move it below");
      }
    } else if (header) {
      row(header->listing_in(cells, line), line);
    } else {
      titles[line].assign(cells.begin(), cells.end());
    }
    return true;
  });
}

}  // namespace flowshift::subscribers
