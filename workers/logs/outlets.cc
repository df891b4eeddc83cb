#include "workers/logs/outlets.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace flowshift {
namespace {

constexpr std::size_t kFileBuffer = 1U << 16U;

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

// The file always ends on a whole unit, so several logs can share it, and a full disk tears none.
class File final : public Outlet {
 public:
  File(std::string path, bool has_lines) : path_(std::move(path)), file_(checked(open_file())) {
    if (has_lines && ends_within_a_line()) write("\n");
  }
  ~File() override { close(file_); }

  void write(std::string_view unit) override {
    pending_ += unit;
    units_.push_back({.size = unit.size(), .records = std::exchange(records_in_unit_, 0)});
    if (pending_.size() >= kFileBuffer) append();
  }

  int flush() override {
    if (!pending_.empty()) append();
    return std::exchange(error_, 0);
  }

  int finish() override {
    const int error = flush();
    for (const Unit& unit : std::exchange(units_, {})) lost_records_ += unit.records;
    pending_.clear();
    return error;
  }

 private:
  struct Unit {
    std::size_t size;
    std::uint64_t records;
  };

  // Without O_NONBLOCK, a pipe that nobody reads would hang the worker.
  int open_file() const {
    return ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0640);
  }

  // As after a crash.
  bool ends_within_a_line() const {
    struct stat facts{};
    if (fstat(file_, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size == 0) return false;
    char last = '\n';
    std::ifstream(path_, std::ios::binary).seekg(-1, std::ios::end).get(last);
    return last != '\n';
  }

  void append() {
    if (!is_torn_) follow_rotation();
    std::size_t written = 0;
    while (written < pending_.size()) {
      const ssize_t count = ::write(file_, &pending_[written], pending_.size() - written);
      if (count < 0) {
        error_ = errno;
        break;
      }
      written += static_cast<std::size_t>(count);
    }

    auto unit = units_.begin();
    std::size_t whole = 0;
    for (; unit != units_.end() && whole + unit->size <= written; ++unit) whole += unit->size;
    // A pipe cannot take bytes back, so the rest of that unit goes first next time.
    is_torn_ = written == whole ? is_torn_ && written == 0 : !take_back(written - whole);
    std::vector<Unit> rest;
    if (is_torn_) rest = {{.size = whole + unit->size - written, .records = (unit++)->records}};
    for (; unit != units_.end(); ++unit) lost_records_ += unit->records;
    pending_.erase(0, written).resize(rest.empty() ? 0 : rest.front().size);
    units_ = std::move(rest);
  }

  bool take_back(std::size_t bytes) const {
    const off_t end = lseek(file_, 0, SEEK_CUR);
    return end >= 0 && ftruncate(file_, end - static_cast<off_t>(bytes)) == 0;
  }

  void follow_rotation() {
    struct stat named{};
    struct stat held{};
    if (stat(path_.c_str(), &named) == 0 && fstat(file_, &held) == 0 &&
        named.st_ino == held.st_ino && named.st_dev == held.st_dev) {
      return;
    }
    if (const int fresh = open_file(); fresh >= 0) close(std::exchange(file_, fresh));
  }

  std::string path_;
  int file_;
  std::string pending_;
  std::vector<Unit> units_;  // Of those bytes.
  bool is_torn_ = false;     // The start of the first has been written.
  int error_ = 0;
};

// Not connected, so that a collector that was down costs no later datagram.
class Collector final : public Outlet {
 public:
  explicit Collector(const Destination& destination)
      : address_(address_of(destination), freeaddrinfo),
        socket_(checked(socket(address_->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0))) {}
  ~Collector() override { close(socket_); }

  void write(std::string_view unit) override {
    const std::uint64_t records = std::exchange(records_in_unit_, 0);
    if (sendto(socket_, unit.data(), unit.size(), 0, address_->ai_addr, address_->ai_addrlen) < 0) {
      error_ = errno;
      lost_records_ += records;
    }
  }

  int flush() override { return std::exchange(error_, 0); }

 private:
  static addrinfo* address_of(const Destination& destination) {
    const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_DGRAM};
    const std::string port = std::to_string(destination.port);
    addrinfo* found = nullptr;
    if (getaddrinfo(destination.name.c_str(), port.c_str(), &hints, &found) != 0) {
      throw std::system_error(EADDRNOTAVAIL, std::generic_category());
    }
    return found;
  }

  std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address_;
  int socket_;
  int error_ = 0;
};

}  // namespace

std::unique_ptr<Outlet> Outlet::open(const Destination& destination, bool has_lines) {
  if (destination.is_file()) return std::make_unique<File>(destination.name, has_lines);
  return std::make_unique<Collector>(destination);
}

void Outlet::check(const Destination& destination) {
  if (!destination.is_file()) {
    open(destination, false);
    return;
  }
  const std::string& file = destination.name;
  const std::string folder = file.substr(0, file.rfind('/') + 1) + ".";
  const int result = faccessat(AT_FDCWD, file.c_str(), W_OK, AT_EACCESS);
  const bool is_new = result != 0 && errno == ENOENT;
  checked(is_new ? faccessat(AT_FDCWD, folder.c_str(), W_OK | X_OK, AT_EACCESS) : result);
}

}  // namespace flowshift
