#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>

#include "workers/base/file_descriptor.h"

namespace flowshift {

// A child process that removes a directory when this object or this process ends, however it ends.
// The child keeps the privileges that a worker gives up, so it takes no input and does nothing
// else.
class Remover {
 public:
  // Throws std::system_error.
  explicit Remover(const std::filesystem::path& directory);
  Remover(const Remover&) = delete;
  Remover& operator=(const Remover&) = delete;
  // Waits until the child has done so.
  ~Remover();

 private:
  std::optional<FileDescriptor> pipe_end_;  // A pipe's end, whose closing wakes the child.
  pid_t child_;
};

}  // namespace flowshift
