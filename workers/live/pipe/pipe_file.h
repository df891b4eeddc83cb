#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "workers/base/file_descriptor.h"
#include "workers/live/kernel/mapping.h"
#include "workers/live/pipe/byte_pipe.h"

namespace flowshift {

// One of the two ends of a shared-memory file, which has pipes each way. The end is free again once
// this is destroyed, or its process dies.
class PipeFile {
 public:
  static constexpr std::uint32_t kFewestSlots = 64;
  static constexpr std::uint32_t kMostSlots = 32'768;

  // Makes the file if there is none. Whoever finds both ends free empties the pipes, and chooses
  // their `slots`. Throws std::runtime_error, which gives the cause but not the path.
  PipeFile(const std::string& path, std::uint32_t slots);

  Pipes outgoing() const { return written_by(end_.number); }
  Pipes incoming() const { return written_by(1 - end_.number); }

 private:
  struct End {
    std::size_t number;
    std::uint32_t slots;
  };

  static End take_end(const FileDescriptor& file, std::uint32_t slots);
  Pipes written_by(std::size_t end) const;

  FileDescriptor file_;
  End end_;
  Mapping memory_;
};

}  // namespace flowshift
