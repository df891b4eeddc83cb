#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "workers/base/time.h"

namespace flowshift {

// Another caller has what this one wanted, or has changed it since.
class Overtaken : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

// Which controller's plans a worker takes.
class Leadership {
 public:
  // Returns the epoch. It follows the clock, so none from before a restart comes again.
  std::uint64_t grant(std::string controller) {
    constexpr std::size_t kLongestName = 200;
    if (controller.empty() || controller.size() > kLongestName) {
      throw std::invalid_argument("controller: must be a name of 1 to 200 bytes");
    }
    if (!leader_.empty()) throw Overtaken(leader_ + " leads this worker");
    leader_ = std::move(controller);
    return epoch_ = std::max<std::uint64_t>(epoch_ + 1, real_time());
  }
  void release() { leader_.clear(); }

  void admit(std::uint64_t epoch) const {
    if (epoch == (leader_.empty() ? 0 : epoch_)) return;
    throw Overtaken(leader_.empty()
                        ? "this controller no longer leads the worker, since its lease has ended"
                        : leader_ + " leads this worker");
  }

  // Empty if there is none.
  const std::string& leader() const { return leader_; }

 private:
  std::string leader_;
  std::uint64_t epoch_ = 0;
};

}  // namespace flowshift
