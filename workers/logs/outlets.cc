#include "workers/logs/outlets.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace flowshift {
namespace {

constexpr std::size_t kFileBuffer = 1U << 16U;

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

// Each write ends on a whole unit, so several logs can share a file.
class File final : public Outlet {
 public:
  explicit File(std::string path) : path_(std::move(path)), file_(checked(open_file())) {}
  ~File() override { close(file_); }

  void write(std::string_view unit) override {
    pending_ += unit;
    if (pending_.size() >= kFileBuffer) append();
  }

  int flush() override {
    if (!pending_.empty()) append();
    return std::exchange(error_, 0);
  }

 private:
  // Without O_NONBLOCK, a pipe that nobody reads would hang the worker.
  int open_file() const {
    return ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0640);
  }

  void append() {
    follow_rotation();
    for (std::string_view rest = pending_; !rest.empty();) {
      const ssize_t written = ::write(file_, rest.data(), rest.size());
      if (written < 0) {
        error_ = errno;
        break;
      }
      rest.remove_prefix(static_cast<std::size_t>(written));
    }
    pending_.clear();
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
    if (sendto(socket_, unit.data(), unit.size(), 0, address_->ai_addr, address_->ai_addrlen) < 0) {
      error_ = errno;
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

std::unique_ptr<Outlet> Outlet::open(const Destination& destination) {
  if (destination.is_file()) return std::make_unique<File>(destination.name);
  return std::make_unique<Collector>(destination);
}

void Outlet::check(const Destination& destination) {
  if (!destination.is_file()) {
    open(destination);
    return;
  }
  const std::string& file = destination.name;
  const std::string folder = file.substr(0, file.rfind('/') + 1) + ".";
  const int result = faccessat(AT_FDCWD, file.c_str(), W_OK, AT_EACCESS);
  const bool is_new = result != 0 && errno == ENOENT;
  checked(is_new ? faccessat(AT_FDCWD, folder.c_str(), W_OK | X_OK, AT_EACCESS) : result);
}

}  // namespace flowshift
