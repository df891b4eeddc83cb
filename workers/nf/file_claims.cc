#include "workers/nf/file_claims.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <utility>

namespace flowshift {
namespace {

// As many as the kernel follows.
constexpr int kMostLinks = 40;

// Equal for all names of a file, even of one that is yet to be made. A device or a pipe has none,
// since it has no content to lose.
std::optional<std::string> identity_of(const std::string& file) {
  namespace fs = std::filesystem;
  if (struct stat status{}; stat(file.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) return std::nullopt;
    return fmt::format("{}:{}", status.st_dev, status.st_ino);
  }
  std::error_code ignored;
  fs::path path = fs::absolute(file, ignored);
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, ignored); ++links) {
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  const fs::path real = fs::weakly_canonical(path, ignored);
  return (real.empty() ? path : real).string();
}

}  // namespace

FileClaims::FileClaims(const std::vector<OtherFile>& others) {
  for (const OtherFile& file : others) {
    if (const auto identity = identity_of(file.name)) {
      by_identity_.try_emplace(
          *identity,
          Claim{.kind = file.is_written ? Kind::kReplace : Kind::kRead, .role = file.role});
    }
  }
}

void FileClaims::claim(const std::string& file, Kind kind, std::string role,
                       const ConfigPath& path) {
  const std::optional<std::string> identity = identity_of(file);
  if (!identity) return;
  const auto [place, is_new] =
      by_identity_.try_emplace(*identity, Claim{.kind = kind, .role = std::move(role)});
  if (is_new || place->second.kind == kind) return;
  throw ConfigError(path, fmt::format("{} is also {}, and one use would destroy the other", file,
                                      place->second.role));
}

}  // namespace flowshift
