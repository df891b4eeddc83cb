#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "modules/nat/realms.h"
#include "workers/nf/setup.h"

namespace flowshift::nat {

// Port forwards, and addresses mapped one to one. Each is a service, so its flows have the outside
// endpoint in their key, and need no port from the pool and no alias.
class StaticMappings {
 public:
  // Reads the `static` argument.
  StaticMappings(Setup& setup, const Realms& realms);

  std::optional<Endpoint4> outside_of(Endpoint4 inside, std::uint8_t protocol) const {
    return outward_.find(inside, protocol);
  }
  std::optional<Endpoint4> inside_of(Endpoint4 outside, std::uint8_t protocol) const {
    return inward_.find(outside, protocol);
  }

  // The outside addresses that belong to one host each.
  const std::vector<Be32>& whole_addresses() const { return whole_addresses_; }

 private:
  // One direction. A port and protocol of 0 stand for a whole address.
  class Table {
   public:
    // False if that would give some packet two translations.
    bool add(Endpoint4 from, std::uint8_t protocol, Endpoint4 to);
    std::optional<Endpoint4> find(Endpoint4 from, std::uint8_t protocol) const;

   private:
    std::unordered_map<std::uint64_t, Endpoint4> entries_;
    std::unordered_set<std::uint32_t> addresses_;
  };

  void add(Setup& setup, const Realms& realms, const Argument& entry);

  Table outward_;
  Table inward_;
  std::vector<Be32> whole_addresses_;
};

}  // namespace flowshift::nat
