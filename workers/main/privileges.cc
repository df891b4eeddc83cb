#include "workers/main/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

namespace flowshift {

namespace {

std::atomic<pid_t> last_thread_done;

void require(long result, const std::string& action) {
  if (result != 0) throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

// Both calls act on one thread alone.
void drop_capabilities(int /*signal*/) {
  const int saved = errno;
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  if (syscall(SYS_capset, &header, none.data()) == 0 &&
      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) {
    last_thread_done = gettid();
  }
  errno = saved;
}

// gRPC and DPDK have threads by now. One that has yet to drop them may start another meanwhile.
void drop_capabilities_on_every_thread() {
  std::signal(SIGRTMIN, drop_capabilities);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  std::set<pid_t> done;
  for (bool has_news = true; std::exchange(has_news, false);) {
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
      const pid_t thread = std::stoi(entry.path().filename());
      if (!done.insert(thread).second) continue;
      has_news = true;
      while (last_thread_done != thread && tgkill(getpid(), thread, SIGRTMIN) == 0) {
        if (std::chrono::steady_clock::now() > deadline) {
          throw std::runtime_error(
              "cannot drop the capabilities of all the worker's threads within 10 s");
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    }
  }
}

}  // namespace

void drop_privileges(const std::string& user) {
  if (!user.empty()) {
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 16'384> text{};
    getpwnam_r(user.c_str(), &entry, text.data(), text.size(), &found);
    if (found == nullptr) throw std::invalid_argument("worker.user: there is no user " + user);
    if (entry.pw_uid != geteuid()) {
      require(initgroups(user.c_str(), entry.pw_gid), "become " + user);
      require(setgid(entry.pw_gid), "become " + user);
      require(setuid(entry.pw_uid), "become " + user);
    }
  }
  drop_capabilities_on_every_thread();
}

}  // namespace flowshift
