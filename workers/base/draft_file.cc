#include "workers/base/draft_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <system_error>
#include <utility>

namespace flowshift {

DraftFile::DraftFile(std::string path)
    : path_(std::move(path)),
      draft_(path_ + ".XXXXXX"),
      file_(checked(mkostemp(draft_.data(), O_CLOEXEC))) {}

DraftFile::~DraftFile() {
  close(file_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void DraftFile::write(std::span<const std::byte> bytes) {
  constexpr std::size_t kChunk = 1U << 20U;
  pending_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (pending_.size() >= kChunk) flush();
}

void DraftFile::flush() {
  for (std::string_view rest = pending_; !rest.empty();) {
    rest.remove_prefix(checked(::write(file_, rest.data(), rest.size())));
  }
  pending_.clear();
}

void DraftFile::sync() {
  flush();
  checked(fsync(file_));
}

void DraftFile::commit() {
  sync();
  checked(std::rename(draft_.c_str(), path_.c_str()));
  draft_.clear();
  sync_folder_of(path_);
}

int DraftFile::checked(long result) const {
  if (result < 0) throw std::system_error(errno, std::generic_category(), "cannot write " + path_);
  return static_cast<int>(result);
}

void sync_folder_of(const std::string& file) {
  const std::string folder = file.substr(0, file.rfind('/') + 1) + ".";
  if (const int entry = open(folder.c_str(), O_RDONLY | O_CLOEXEC); entry >= 0) {
    fsync(entry);
    close(entry);
  }
}

}  // namespace flowshift
