#pragma once

#include <algorithm>
#include <span>

#include "workers/net/line.h"

namespace flowshift::bras {

// A device on a subscriber's line, and how to reach it. A zeroed entry is unused.
struct Host {
  bool is_known() const { return outer.is_valid(); }

  Be32 address;
  MacAddress mac;
  VlanTag outer;
  VlanTag inner;
};

// One subscriber's hosts, with the most recent sender first. A new one takes the place of the one
// that has been silent for longest, so a subscriber can crowd out only its own.
class Hosts {
 public:
  explicit Hosts(std::span<Host> hosts) : hosts_(hosts) {}

  // True if the address is new.
  bool learn(Be32 address, const TaggedHeader& from) const {
    Host* const known = find(address);
    Host* const former = known != nullptr ? known : &hosts_.back();
    std::move_backward(hosts_.data(), former, former + 1);
    Host& host = hosts_.front();
    host.address = address;
    host.mac = from.source;
    host.outer = from.outer;
    host.inner = from.inner;
    return known == nullptr;
  }

  Host* find(Be32 address) const {
    const auto found = std::ranges::find(hosts_, address, &Host::address);
    return found != hosts_.end() && found->is_known() ? &*found : nullptr;
  }

  const Host& latest() const { return hosts_.front(); }

 private:
  std::span<Host> hosts_;
};

}  // namespace flowshift::bras
