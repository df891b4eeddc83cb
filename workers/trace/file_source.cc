#include "workers/trace/file_source.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "workers/trace/trace_error.h"

namespace flowshift {

FileSource::FileSource(std::string path) : path_(std::move(path)) {
  const auto refusal = [this](std::string_view cause) {
    return TraceError(fmt::format("{}: {}", path_, cause));
  };
  // Look before opening, because opening a pipe waits for its writer.
  struct stat status{};
  if (::stat(path_.c_str(), &status) != 0) throw refusal(std::generic_category().message(errno));
  if (S_ISDIR(status.st_mode)) throw refusal("a directory, not a capture file");
  if (!S_ISREG(status.st_mode)) throw refusal("a pipe or device, not a capture file");
  if (status.st_size == 0) throw refusal("the file is empty");
  size_ = status.st_size;
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) throw refusal(std::generic_category().message(errno));
}

FileSource::~FileSource() { ::close(descriptor_); }

bool FileSource::starts_with(std::string_view magic) const {
  std::string start(magic.size(), '\0');
  return ::pread(descriptor_, start.data(), start.size(), 0) == std::ssize(start) && start == magic;
}

std::size_t FileSource::read(std::span<std::uint8_t> out) {
  const ssize_t count = TEMP_FAILURE_RETRY(::read(descriptor_, out.data(), out.size()));
  if (count < 0) throw std::system_error(errno, std::generic_category(), path_);
  position_ += count;
  return count;
}

double FileSource::progress() const {
  // A capture that is still being written outgrows the size it was opened with.
  return std::min(1.0, static_cast<double>(position_) / static_cast<double>(size_));
}

}  // namespace flowshift
