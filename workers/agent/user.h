#pragma once

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <string>

namespace flowshift {

// Whom this process runs as, for messages. A daemon is not the user who started it.
inline std::string user_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16'384> text{};
  getpwuid_r(geteuid(), &entry, text.data(), text.size(), &found);
  return found == nullptr ? std::to_string(geteuid()) : entry.pw_name;
}

}  // namespace flowshift
