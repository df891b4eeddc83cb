#include "workers/cache/monitoring_group.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iterator>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace flowshift {
namespace {

namespace fs = std::filesystem;

// The random part keeps apart workers that have the same ID in different namespaces.
std::string new_group_name() {
  return fmt::format("flowshift-{}-{:08x}", getpid(), std::random_device()());
}

bool has_workers_name(const fs::path& group) {
  constexpr const char* kPattern =
      "flowshift-+([0-9])-"
      "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]";
  return fnmatch(kPattern, group.filename().c_str(), FNM_EXTMATCH) == 0;
}

void ensure_on(const fs::path& path, const char* action, bool worked) {
  if (worked) return;
  const int error = errno;
  throw std::system_error(error, std::generic_category(),
                          fmt::format("cannot {} {}", action, path.string()));
}

bool lists(const fs::path& file, const std::string& word) {
  std::ifstream text(file);
  const std::istream_iterator<std::string> end;
  return std::find(std::istream_iterator<std::string>(text), end, word) != end;
}

bool holds_this_process(const fs::path& group) {
  return lists(group / "tasks", std::to_string(getpid()));
}

std::optional<FileDescriptor> try_lock(const fs::path& folder) {
  FileDescriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened.get() < 0 || flock(opened.get(), LOCK_EX | LOCK_NB) != 0) return std::nullopt;
  return opened;
}

// Any user can hold such a lock, and must not keep a worker from starting.
FileDescriptor lock_soon(const fs::path& folder) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (true) {
    if (auto lock = try_lock(folder)) return *std::move(lock);
    ensure_on(folder, "lock", errno == EWOULDBLOCK);
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error(fmt::format("another program keeps {} locked", folder.string()));
    }
    std::this_thread::sleep_for(10ms);
  }
}

// The root, which is the default group, comes first.
std::vector<fs::path> control_groups(const fs::path& resctrl) {
  std::vector<fs::path> groups{resctrl};
  for (const fs::path& entry : fs::directory_iterator(resctrl)) {
    std::error_code unreadable;
    if (fs::is_directory(entry / "mon_groups", unreadable)) groups.push_back(entry);
  }
  return groups;
}

void remove_stale_groups(const fs::path& control_group) {
  for (const fs::path& group : fs::directory_iterator(control_group / "mon_groups")) {
    if (has_workers_name(group) && try_lock(group)) rmdir(group.c_str());
  }
}

// A thread can join only a monitoring group below its own control group, and leaves any other.
fs::path place_for_group(const std::vector<fs::path>& control_groups) {
  const auto own = std::ranges::find_if(control_groups, holds_this_process);
  fs::path place = (own == control_groups.end() ? control_groups.front() : *own) / "mon_groups";
  for (const fs::path& group : fs::directory_iterator(place)) {
    if (holds_this_process(group)) {
      throw std::runtime_error(
          fmt::format("the worker is in the monitoring group {} already", group.string()));
    }
  }
  return place;
}

void make_group(const fs::path& group) {
  // The worker must still be able to read it as another user.
  const mode_t mask = umask(0);
  const bool made = mkdir(group.c_str(), 0755) == 0;
  umask(mask);
  if (!made && (errno == ENOSPC || errno == EBUSY)) {
    throw std::runtime_error("the hardware has no monitoring ID free");
  }
  ensure_on(group, "make", made);
}

void move_threads_into(const fs::path& group) {
  const fs::path file = group / "tasks";
  const FileDescriptor tasks(open(file.c_str(), O_WRONLY | O_CLOEXEC));
  ensure_on(file, "open", tasks.get() >= 0);
  // Older kernels take only one ID in a write.
  for (const fs::path& thread : fs::directory_iterator("/proc/self/task")) {
    const std::string line = thread.filename().string() + '\n';
    ensure_on(file, "write to", write(tasks.get(), line.data(), line.size()) >= 0);
  }
}

}  // namespace

MonitoringGroup::MonitoringGroup(const fs::path& resctrl) {
  if (!lists(resctrl / "info/L3_MON/mon_features", "llc_occupancy")) {
    throw std::runtime_error(
        fmt::format("{} is not a mounted resctrl with llc_occupancy", resctrl.string()));
  }
  // Users of resctrl take turns by this lock. It also covers a new group until that has its own.
  const FileDescriptor turn = lock_soon(resctrl);
  const std::vector<fs::path> controls = control_groups(resctrl);
  std::ranges::for_each(controls, remove_stale_groups);
  folder_ = place_for_group(controls) / new_group_name();
  remover_.emplace(folder_);
  make_group(folder_);
  lock_.emplace(lock_soon(folder_));
  move_threads_into(folder_);
}

}  // namespace flowshift
