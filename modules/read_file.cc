#include "modules/read_file.h"

#include <fmt/core.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

namespace flowshift {

// zlib reads a file that is not compressed as it is.
std::string read_file(const Setup& setup, const Argument& name) {
  constexpr std::size_t kMaxSize = std::size_t{128} << 20U;
  const std::string path = setup.file(name);
  std::error_code failure;
  if (!std::filesystem::is_regular_file(path, failure)) {
    name.refuse(fmt::format("{}: {}", path, failure ? failure.message() : "not a file"));
  }
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  if (!file) name.refuse(fmt::format("{}: {}", path, std::generic_category().message(errno)));
  std::string text;
  std::array<char, 65536> block{};
  for (int count = 0; (count = gzread(file.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), count);
    if (text.size() > kMaxSize)
      name.refuse(
          fmt::format("{}: holds more than {} MiB, which is the limit", path, kMaxSize >> 20U));
  }
  int status = Z_OK;
  const char* message = gzerror(file.get(), &status);
  if (status != Z_OK) name.refuse(message);  // It begins with the path.
  return text;
}

void read_lines(const Setup& setup, const Argument& name, const LineTaker& take) try {
  for_each_line(decoded(read_file(setup, name)), take);
} catch (const LineError& error) {
  name.refuse(fmt::format("{}:{}: {}", name.text(), error.line, error.what()));
}

}  // namespace flowshift
