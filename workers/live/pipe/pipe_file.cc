#include "workers/live/pipe/pipe_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <thread>

namespace flowshift {
namespace {

constexpr std::array<char, 8> kMagic{'F', 'S', 'H', 'F', 'P', 'I', 'P', 'E'};
constexpr std::uint32_t kVersion = 1;

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint32_t version = kVersion;
  std::uint32_t slots = 0;
};

constexpr std::size_t kControlsAt = 64;
constexpr std::size_t kRingsAt = 65'536;
static_assert(sizeof(Pipes::Control) == 8256, "the format has changed");

// A process holds an end by a lock on byte 0 or 1. It locks this byte while it chooses an end.
constexpr off_t kSetupLockByte = 2;
constexpr int kMostLockAttempts = 5000;
constexpr std::chrono::milliseconds kLockRetryPause{1};

std::size_t bytes_each_way(std::uint32_t slots) {
  return Pipes::kCount * slots * Pipes::kBytesPerSlot;
}

off_t file_bytes(std::uint32_t slots) {
  return static_cast<off_t>(kRingsAt + 2 * bytes_each_way(slots));
}

bool is_pipe_size(std::uint32_t slots) {
  return std::has_single_bit(slots) && slots >= PipeFile::kFewestSlots &&
         slots <= PipeFile::kMostSlots;
}

bool write_header(const FileDescriptor& file, const Header& header) {
  return pwrite(file.get(), &header, sizeof(header), 0) == sizeof(header);
}

Header read_header(const FileDescriptor& file) {
  Header header;
  if (pread(file.get(), &header, sizeof(header), 0) != sizeof(header) || header.magic != kMagic) {
    throw std::runtime_error("the file is not a pipe file; remove it, or choose another path");
  }
  if (header.version != kVersion) {
    throw std::runtime_error("the pipe file has format " + std::to_string(header.version) +
                             ", and this release reads format " + std::to_string(kVersion));
  }
  return header;
}

// The file gets its name only once it has its header, and never in place of another.
void make_file(const std::string& path) {
  std::string draft = path + ".XXXXXX";
  const FileDescriptor file(
      checked(mkostemp(draft.data(), O_CLOEXEC), "cannot make the pipe file"));
  const bool exists =
      write_header(file, {}) && (link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int error = errno;
  unlink(draft.c_str());
  if (!exists) throw std::system_error(error, std::generic_category(), "cannot make the pipe file");
}

void check_kind_and_owner(const struct stat& status) {
  if (S_ISLNK(status.st_mode))
    throw std::runtime_error("the path is a symbolic link; give the path of the file itself");
  if (!S_ISREG(status.st_mode)) throw std::runtime_error("the path is not a regular file");
  // Anyone can put a file in /dev/shm, and would then get the traffic.
  if (status.st_uid != geteuid() && status.st_uid != 0) {
    throw std::runtime_error("the file belongs to another user");
  }
}

struct stat status_of(const FileDescriptor& file) {
  struct stat status{};
  checked(fstat(file.get(), &status), "cannot examine the pipe file");
  return status;
}

FileDescriptor open_file(const std::string& path) {
  // It looks first, since merely opening a device may act on it.
  if (struct stat status{}; lstat(path.c_str(), &status) == 0) {
    check_kind_and_owner(status);
  } else {
    make_file(path);
  }
  FileDescriptor file(checked(open(path.c_str(), O_RDWR | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC),
                              "cannot open the pipe file"));
  check_kind_and_owner(status_of(file));
  return file;
}

// False if another holds one of the bytes.
bool set_lock(const FileDescriptor& file, decltype(flock::l_type) type, off_t first,
              off_t bytes = 1) {
  const struct flock lock{.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = bytes};
  if (fcntl(file.get(), F_OFD_SETLK, &lock) == 0) return true;
  ensure(errno == EAGAIN || errno == EACCES, "cannot lock the pipe file");
  return false;
}

void take_setup_lock(const FileDescriptor& file) {
  for (int attempts = 0; !set_lock(file, F_WRLCK, kSetupLockByte); ++attempts) {
    if (attempts == kMostLockAttempts)
      throw std::runtime_error("another process keeps the file locked");
    std::this_thread::sleep_for(kLockRetryPause);
  }
}

// The header stays throughout, so that a crash leaves a pipe file.
void empty_pipes(const FileDescriptor& file, std::uint32_t slots) {
  ensure(ftruncate(file.get(), sizeof(Header)) == 0 && write_header(file, {.slots = slots}) &&
             ftruncate(file.get(), file_bytes(slots)) == 0,
         "cannot size the pipe file");
}

}  // namespace

PipeFile::PipeFile(const std::string& path, std::uint32_t slots)
    : file_(open_file(path)),
      end_(take_end(file_, slots)),
      memory_(file_.get(), file_bytes(end_.slots), 0) {}

PipeFile::End PipeFile::take_end(const FileDescriptor& file, std::uint32_t slots) {
  if (!is_pipe_size(slots)) {
    throw std::runtime_error("a pipe's queue_size must be a power of two from 64 to 32768");
  }
  take_setup_lock(file);
  End end{.number = 0, .slots = read_header(file).slots};
  if (set_lock(file, F_WRLCK, 0, 2)) {
    // Nothing says which end was this process's before, so old frames might be its own.
    empty_pipes(file, end.slots = slots);
    set_lock(file, F_UNLCK, 1);
  } else if (!set_lock(file, F_WRLCK, 0)) {
    end.number = 1;
    if (!set_lock(file, F_WRLCK, 1)) throw std::runtime_error("both ends of the pipe are taken");
  }
  if (!is_pipe_size(end.slots) || status_of(file).st_size != file_bytes(end.slots)) {
    throw std::runtime_error("the pipe file is damaged; stop the process at its other end");
  }
  set_lock(file, F_UNLCK, kSetupLockByte);
  return end;
}

Pipes PipeFile::written_by(std::size_t end) const {
  return {.control = memory_.at<Pipes::Control>(kControlsAt) + end,
          .rings = memory_.at<std::uint8_t>(kRingsAt + end * bytes_each_way(end_.slots)),
          .slots = end_.slots};
}

}  // namespace flowshift
