#pragma once

#include <sys/socket.h>

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "workers/base/file_descriptor.h"

namespace flowshift {

// Accepts connections in gRPC's place, since gRPC neither says which user made a connection, nor
// lets another server or process have its listening sockets.
class Acceptor {
 public:
  // Takes HOST:PORT, unix:PATH or unix-abstract:NAME. A TCP socket belongs to the user who made
  // it, so callers can tell that root started a worker that has become another user since.
  // If another worker listens there and has offered its sockets, it takes copies of those.
  // Throws std::runtime_error.
  Acceptor(const std::string& address, const std::vector<int>& inherited);
  ~Acceptor();

  // Connections then wait for start(). Throws std::system_error.
  void listen();
  // Gives each connection to `take`, which owns it, on a thread of its own.
  void start(std::function<void(int connection)> take);

  // For an upgrade, after listen().
  std::vector<int> descriptors() const;
  // It accepts no more, and leaves the socket's file to the other worker.
  void let_go();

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
  bool is_inherited_;
  std::atomic<bool> owns_file_ = false;
  FileDescriptor stop_;
  std::thread thread_;
};

}  // namespace flowshift
