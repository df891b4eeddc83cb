#include "modules/ids/match/compile_cache.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "modules/ids/digest.h"
#include "workers/base/draft_file.h"

namespace flowshift::ids {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::days kUnreadLifetime{7};

// NOLINTBEGIN(concurrency-mt-unsafe): nothing sets the environment.
std::optional<fs::path> entry_for(Text source) {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const bool has_cache = cache != nullptr && *cache != '\0';
  if (!has_cache && home == nullptr) return std::nullopt;
  return (has_cache ? fs::path(cache) : fs::path(home) / ".cache") / "flowshift/ids" /
         fmt::format("{:02x}", fmt::join(sha256_of(source), ""));
}
// NOLINTEND(concurrency-mt-unsafe)

// Vectorscan trusts a database, so nobody else may have written it.
bool is_private(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (mode_t{S_IWGRP} | mode_t{S_IWOTH})) == 0;
}

}  // namespace

std::optional<std::string> read_cached(Text source) {
  const std::optional<fs::path> entry = entry_for(source);
  if (!entry || !is_private(entry->parent_path()) || !is_private(*entry)) return std::nullopt;
  std::stringstream result;
  result << std::ifstream(*entry, std::ios::binary).rdbuf();
  std::error_code ignored;
  fs::last_write_time(*entry, fs::file_time_type::clock::now(), ignored);
  return std::move(result).str();
}

void write_cached(Text source, Text result) try {
  const std::optional<fs::path> entry = entry_for(source);
  if (!entry) return;
  const fs::path folder = entry->parent_path();
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  if (!is_private(folder)) return;
  DraftFile file(*entry);
  file.write(std::as_bytes(std::span(result)));
  file.commit();
  const auto oldest = fs::file_time_type::clock::now() - kUnreadLifetime;
  for (const fs::directory_entry& each : fs::directory_iterator(folder)) {
    if (each.last_write_time() < oldest) fs::remove(each);
  }
} catch (const std::system_error&) {
  return;
}

}  // namespace flowshift::ids
