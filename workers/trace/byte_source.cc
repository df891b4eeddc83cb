#include "workers/trace/byte_source.h"

#include <fmt/core.h>

#include <array>
#include <string_view>

#include "workers/trace/file_source.h"
#include "workers/trace/gzip_source.h"
#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

struct Compression {
  std::string_view name;
  std::string_view magic;
};

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::array kUnsupportedCompressions = {
    Compression{.name = "zstd", .magic = "\x28\xb5\x2f\xfd"},
    Compression{.name = "xz", .magic = "\xfd\x37zXZ"},
    Compression{.name = "bzip2", .magic = "BZh"},
};

}  // namespace

std::unique_ptr<ByteSource> open_byte_source(const std::string& path) {
  auto file = std::make_unique<FileSource>(path);
  if (file->starts_with(kGzipMagic)) return std::make_unique<GzipSource>(path, std::move(file));
  for (const auto& [name, magic] : kUnsupportedCompressions) {
    if (file->starts_with(magic))
      throw TraceError(fmt::format("{}: compressed with {}; only gzip is supported", path, name));
  }
  return file;
}

}  // namespace flowshift
