#include "workers/tools/trace/gzip_writer.h"

#include <cerrno>
#include <system_error>
#include <utility>

namespace flowshift {
namespace {

constexpr std::size_t kGzipBlockBytes = 1U << 20U;
constexpr const char* kFastestGzip = "we1";

}  // namespace

GzipWriter::GzipWriter(std::string path)
    : path_(std::move(path)), file_(gzopen(path_.c_str(), kFastestGzip)) {
  if (!file_) fail();
}

std::span<std::uint8_t> GzipWriter::append(std::size_t count) {
  if (filling_.size() + count > kGzipBlockBytes) hand_over();
  filling_.resize(filling_.size() + count);
  return std::span(filling_).last(count);
}

void GzipWriter::close() {
  hand_over();
  written_.get();
  if (gzclose(file_.release()) != Z_OK) fail();
}

void GzipWriter::hand_over() {
  if (written_.valid()) written_.get();
  writing_.swap(filling_);
  filling_.clear();
  written_ = std::async(std::launch::async, [this] {
    if (gzfwrite(writing_.data(), 1, writing_.size(), file_.get()) != writing_.size()) fail();
  });
}

void GzipWriter::fail() const {
  throw std::system_error(errno != 0 ? errno : EIO, std::generic_category(),
                          path_ + ": cannot write");
}

}  // namespace flowshift
