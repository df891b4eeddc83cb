#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>

#include "workers/packet/address.h"
#include "workers/packet/flow_key.h"

namespace flowshift {

// Endpoints that answer for another: a load balancer's backends for its virtual address, or a
// server behind a NAT for its forwarded port. A flow's key has the *front* in place of its
// *member*. So a client's packets and a member's answers share a shard and an entry, whichever
// member serves.
class Services {
 public:
  // A port of 0 in both stands for every port and protocol, and keeps the packet's port. False if
  // the member has another front already.
  template <typename Address>
  bool add(Endpoint<Address> front, Endpoint<Address> member, std::uint8_t protocol) {
    auto& table = std::get<Table<Address>>(tables_);
    if (member.port == Be16{0}) protocol = 0;
    if (table.front_of.try_emplace({member, protocol}, front).first->second != front) return false;
    table.fronts.insert({front, 0});
    member_hints_[hint_of(member.address)] = true;
    if constexpr (std::is_same_v<Address, Be32>) narrow_to(member.address);
    is_empty_ = false;
    return true;
  }

  bool empty() const { return is_empty_; }

  // Quick, and sometimes true in vain.
  template <typename Address>
  bool may_have_member(const Tuple<Address>& tuple) const {
    return may_be_member(tuple.source) || may_be_member(tuple.destination);
  }

  template <typename Address>
  Tuple<Address> fronted(Tuple<Address> tuple, std::uint8_t protocol) const {
    replace_member(tuple.source, tuple.ports.source, protocol);
    replace_member(tuple.destination, tuple.ports.destination, protocol);
    return tuple;
  }

  // For any protocol.
  template <typename Address>
  bool is_front(Address address, Be16 port) const {
    const auto& fronts = std::get<Table<Address>>(tables_).fronts;
    return !is_empty_ &&
           (fronts.contains({{address, port}, 0}) || fronts.contains({{address, Be16{0}}, 0}));
  }

 private:
  static constexpr unsigned kHintBits = 14;
  static constexpr std::uint64_t kMultiplier = 0x9e3779b97f4a7c15;

  static std::uint64_t fold(Be32 address) { return address.value(); }
  static std::uint64_t fold(const Ipv6Address& address) {
    return mix(address.high.value(), kMultiplier) ^ address.low.value();
  }
  static std::size_t hint_of(Be32 address) {
    return address.value() * static_cast<std::uint32_t>(kMultiplier >> 32U) >> (32 - kHintBits);
  }
  static std::size_t hint_of(const Ipv6Address& address) {
    return fold(address) * kMultiplier >> (64 - kHintBits);
  }

  // Members mostly lie in one subnet, and then other addresses need no look at the table of hints.
  bool may_be_member(Be32 address) const {
    return ((address.raw() ^ a_member_) & common_bits_) == 0 && member_hints_[hint_of(address)];
  }
  bool may_be_member(const Ipv6Address& address) const { return member_hints_[hint_of(address)]; }
  void narrow_to(Be32 member) {
    if (std::get<Table<Be32>>(tables_).front_of.size() == 1) a_member_ = member.raw();
    common_bits_ &= ~(a_member_ ^ member.raw());
  }

  template <typename Address>
  struct Table {
    struct Key {
      Endpoint<Address> endpoint;
      std::uint8_t protocol;

      friend bool operator==(const Key&, const Key&) = default;
    };
    struct Hash {
      std::size_t operator()(const Key& key) const noexcept {
        return fold(key.endpoint.address) * kMultiplier + (key.endpoint.port.raw() << 8U) +
               key.protocol;
      }
    };

    std::unordered_map<Key, Endpoint<Address>, Hash> front_of;
    std::unordered_set<Key, Hash> fronts;
  };

  template <typename Address>
  void replace_member(Address& address, Be16& port, std::uint8_t protocol) const {
    if (!may_be_member(address)) return;
    const auto& front_of = std::get<Table<Address>>(tables_).front_of;
    if (const auto one = front_of.find({{address, port}, protocol}); one != front_of.end()) {
      address = one->second.address;
      port = one->second.port;
    } else if (const auto all = front_of.find({{address, Be16{0}}, 0}); all != front_of.end()) {
      address = all->second.address;
    }
  }

  bool is_empty_ = true;
  std::uint32_t a_member_ = 0;
  std::uint32_t common_bits_ = ~0U;  // Of all IPv4 members.
  std::tuple<Table<Be32>, Table<Ipv6Address>> tables_;
  std::array<bool, 1U << kHintBits> member_hints_{};
};

}  // namespace flowshift
