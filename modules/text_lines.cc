#include "modules/text_lines.h"

#include <iconv.h>

#include <algorithm>
#include <utility>

namespace flowshift {

std::string decoded(std::string bytes) {
  if (bytes.starts_with("\xef\xbb\xbf")) return bytes.erase(0, 3);
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  text.resize(text.size() - room);
  if (unread != 0) throw LineError(1 + std::ranges::count(text, '\n'), "is not valid UTF-16");
  return text;
}

std::string_view take_line(std::string_view& text) {
  std::size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1);
  if (text.substr(end).starts_with("\r\n")) ++end;
  return std::exchange(text, text.substr(end + 1)).substr(0, end + 1);
}

void for_each_line(std::string_view text, const LineTaker& take) {
  constexpr std::string_view kBlanks = " \t\r\n";
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line = take_line(text);
    line = line.substr(0, line.find_first_of("#;"));
    line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
    try {
      if (!line.empty()) take(line.substr(line.find_first_not_of(kBlanks)), number);
    } catch (const std::invalid_argument& error) {
      throw LineError(number, error.what());
    }
  }
}

}  // namespace flowshift
