#pragma once

#include <stdexcept>

namespace flowshift {

// A trace that cannot be used. The message is for the user: it names the file, the packet and
// offset where there is one, and the cause.
class TraceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace flowshift
