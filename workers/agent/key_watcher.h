#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "workers/agent/key_folder.h"

namespace flowshift {

// A thread that reads folders of keys again each second.
class KeyWatcher {
 public:
  struct Watched {
    std::shared_ptr<KeyFolder> folder;
    std::function<void()> on_change;  // It may throw.
  };
  using Log = std::function<void(std::string_view event, const std::string& message)>;

  KeyWatcher(std::vector<Watched> watched, Log log);

 private:
  struct Fault {
    std::string cause;
    int times = 0;  // In a row.
  };

  void look_at(const Watched& watched, Fault& fault) const;

  Log log_;
  std::jthread thread_;
};

}  // namespace flowshift
