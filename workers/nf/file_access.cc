#include "workers/nf/file_access.h"

#include <algorithm>
#include <filesystem>

namespace flowshift {
namespace {

// Empty if it is unknown where the name leads, as it is for a link to nothing.
std::string real_path(const std::string& name) {
  namespace fs = std::filesystem;
  std::error_code failure;
  const fs::path path = fs::weakly_canonical(fs::absolute(name, failure), failure);
  return failure || fs::is_symlink(path, failure) ? "" : path.string();
}

}  // namespace

FileAccess::FileAccess(const std::vector<std::string>& directories)
    : known_{{FileUse::kWrite, "/dev/null"}} {
  for (const std::string& directory : directories) {
    const std::string real = real_path(directory);
    if (!real.empty()) directories_.push_back(real.ends_with('/') ? real : real + '/');
  }
}

void FileAccess::admit(const std::string& file, FileUse use, const ConfigPath& path) {
  if (!is_sealed_) known_.emplace(use, file);
  if (known_.contains({use, file})) return;
  if (use == FileUse::kLoad) {
    throw ConfigError(
        path,
        "a running worker loads only the plugins that it started with; restart it to add another");
  }
  const std::string real = real_path(file);
  if (std::ranges::none_of(directories_,
                           [&](const auto& each) { return real.starts_with(each); })) {
    throw ConfigError(path,
                      file +
                          " is outside the worker's `directories`; use a file in one of them, or "
                          "add its directory to worker.directories and restart the worker");
  }
}

}  // namespace flowshift
