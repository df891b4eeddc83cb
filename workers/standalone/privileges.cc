#include "workers/standalone/privileges.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace flowshift {

void drop_privileges(const std::string& user) {
  const auto require = [](long result, const std::string& action) {
    if (result != 0) throw std::system_error(errno, std::generic_category(), "cannot " + action);
  };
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
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  require(syscall(SYS_capset, &header, none.data()), "give up capabilities");
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");
}

}  // namespace flowshift
