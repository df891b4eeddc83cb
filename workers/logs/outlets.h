#pragma once

#include <memory>

#include "workers/engine/log/destination.h"
#include "workers/engine/log/sink.h"

namespace flowshift {

// A sink as its writer sees it.
class Outlet : public Sink {
 public:
  // Opens a file to append to, or a socket. Throws std::system_error.
  static std::unique_ptr<Outlet> open(const Destination& destination);
  // Throws what open() would, as far as can be told without touching a file.
  static void check(const Destination& destination);

  // Sends on what write() has kept. Returns the errno of what failed since the last call, or 0.
  virtual int flush() = 0;
};

}  // namespace flowshift
