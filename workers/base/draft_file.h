#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace flowshift {

// A private file that takes the place of `path` once it is whole and on disk. Every call throws
// std::system_error.
class DraftFile {
 public:
  explicit DraftFile(std::string path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void write(std::span<const std::byte> bytes);
  void commit();
  // Writing may go on after commit(). flush() passes what was written to the kernel, and sync()
  // also waits until it is on disk.
  void flush();
  void sync();

 private:
  int checked(long result) const;

  std::string path_;
  std::string draft_;
  std::string pending_;
  int file_;
};

// Without this, a power cut could undo the renaming of `file`.
void sync_folder_of(const std::string& file);

}  // namespace flowshift
