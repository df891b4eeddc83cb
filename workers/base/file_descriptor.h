#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace flowshift {

// The result of a system call, unless it failed. Throws std::system_error, which begins with
// `what`.
template <typename Result>
Result checked(Result result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

// The same for a step that says whether it worked, and leaves errno set if not.
inline void ensure(bool worked, const char* what) { checked(worked ? 0 : -1, what); }

// Owns a file descriptor.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor() {
    if (number_ >= 0) close(number_);
  }

  // Throws std::system_error.
  static FileDescriptor copy_of(int number) {
    return FileDescriptor(checked(fcntl(number, F_DUPFD_CLOEXEC, 0), "cannot copy a descriptor"));
  }

  int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

}  // namespace flowshift
