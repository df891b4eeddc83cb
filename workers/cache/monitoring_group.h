#pragma once

#include <filesystem>
#include <optional>

#include "workers/base/file_descriptor.h"
#include "workers/cache/remover.h"

namespace flowshift {

// A resctrl monitoring group with this process's threads, and all that they start later. See the
// kernel's Documentation/filesystems/resctrl.rst.
//
// A worker holds a lock on its group. So a group with a worker's name and no lock is stale, even if
// its process ID is in use again or belongs to another namespace.
class MonitoringGroup {
 public:
  // `resctrl` is the mount point. Removes stale groups first, since the hardware has few. Throws
  // std::runtime_error.
  explicit MonitoringGroup(const std::filesystem::path& resctrl);

  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
  std::optional<FileDescriptor> lock_;
  std::optional<Remover> remover_;
};

}  // namespace flowshift
