#pragma once

#include <string>

#include "workers/base/file_descriptor.h"

namespace flowshift {

struct HelperAnswer {
  int error;  // An errno, or 0.
  std::string text;
  FileDescriptor descriptor;
};

// One request to a process that has kept privileges which the worker gave up, with a descriptor
// unless `attached` is negative. controller/helpers.py is the other end. Throws std::system_error.
HelperAnswer call_helper(int socket, std::string request, int attached);

}  // namespace flowshift
