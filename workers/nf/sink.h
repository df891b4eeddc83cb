#pragma once

#include <string_view>

namespace flowshift {

// Where a log goes: a file, or a collector that takes datagrams.
class Sink {
 public:
  virtual ~Sink() = default;

  // One line or one message, which is never split.
  virtual void write(std::string_view unit) = 0;
};

}  // namespace flowshift
