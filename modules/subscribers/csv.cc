#include "modules/subscribers/csv.h"

#include <csv.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "modules/subscribers/words.h"

namespace flowshift::subscribers {
namespace {

constexpr std::size_t kMostCells = 16'384;  // As in a spreadsheet.

// What libcsv hands over, cell by cell.
struct Row {
  static void add_cell(void* bytes, std::size_t size, void* self) {
    auto& cells = static_cast<Row*>(self)->cells;
    if (cells.size() <= kMostCells) cells.emplace_back(trimmed({static_cast<char*>(bytes), size}));
  }
  static void end(int /*terminator*/, void* self) { static_cast<Row*>(self)->is_whole = true; }

  std::vector<std::string> cells;
  bool is_whole = false;
};

// "#1001" and "#N/A" are cells.
bool is_comment(std::string_view line) { return line.starts_with("# ") || line.starts_with("##"); }

}  // namespace

// It feeds the parser a line at a time, which tells where each row is.
void read_rows(std::string_view text, char separator,
               const std::function<bool(Cells, std::size_t line)>& row) {
  csv_parser parser{};
  csv_init(&parser, unsigned{CSV_STRICT} | CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> cleanup(&parser, csv_free);
  csv_set_delim(&parser, separator);
  Row pending;
  for (std::size_t line = 1, first_line = 1; !text.empty(); ++line) {
    const std::string_view bytes = take_line(text);
    if (line == first_line && is_comment(bytes)) {
      ++first_line;
      continue;
    }
    const std::string_view content = bytes.substr(0, bytes.find_first_of("\r\n"));
    for (const std::string_view part : {content, std::string_view("\n")}) {
      if (csv_parse(&parser, part.data(), part.size(), Row::add_cell, Row::end, &pending) !=
          part.size()) {
        throw LineError(first_line,
                        "has a stray quotation mark; quote the whole cell, and double the mark");
      }
    }
    if (pending.cells.size() > kMostCells)
      throw LineError(first_line, "has more than 16384 columns");
    if (!pending.is_whole) {
      if (text.empty()) throw LineError(first_line, "has a quotation mark that is never closed");
      continue;
    }
    const bool is_blank = std::ranges::all_of(pending.cells, &std::string::empty);
    if (!is_blank && !row(pending.cells, first_line)) return;
    pending.cells.clear();
    pending.is_whole = false;
    first_line = line + 1;
  }
}

}  // namespace flowshift::subscribers
