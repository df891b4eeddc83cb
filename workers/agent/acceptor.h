#pragma once

#include <sys/socket.h>

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "workers/base/file_descriptor.h"

namespace flowshift {

// Accepts connections in gRPC's place, since gRPC does not say which user made one.
class Acceptor {
 public:
  // Takes HOST:PORT, unix:PATH or unix-abstract:NAME. A TCP socket belongs to the user who made
  // it, so callers can tell that root started a worker that has become another user since.
  // Throws std::runtime_error.
  explicit Acceptor(const std::string& address);
  ~Acceptor();

  // Binds, and gives each connection to `take`, which owns it, on a thread of its own.
  // Throws std::system_error.
  void start(std::function<void(int connection)> take);

 private:
  struct Socket {
    FileDescriptor descriptor;
    sockaddr_storage address;
    socklen_t address_size;
  };

  void add_unix(const std::string& name);
  void add_tcp(const std::string& address);
  void accept_until_stopped(const std::function<void(int)>& take) const;

  std::vector<Socket> sockets_;
  std::string path_;  // Empty unless the socket is a file.
  FileDescriptor stop_;
  std::thread thread_;
};

}  // namespace flowshift
