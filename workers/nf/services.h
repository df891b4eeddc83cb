#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "workers/net/address.h"
#include "workers/net/flow_key.h"

namespace flowshift {

// Numbers distinct endpoints in the order that they are added. It is an open hash table that is
// kept sparse, so that a search seldom takes a second step.
template <typename Address>
class EndpointIndex {
 public:
  struct Key {
    Endpoint<Address> endpoint;
    std::uint8_t protocol;

    friend bool operator==(const Key&, const Key&) = default;
  };

  bool operator==(const EndpointIndex& other) const { return keys_ == other.keys_; }
  std::size_t size() const { return keys_.size(); }
  const Key& operator[](std::size_t number) const { return keys_[number]; }

  std::optional<std::size_t> find(const Key& key) const {
    const std::uint32_t slot = slots_[place_of(key)];
    return slot == 0 ? std::nullopt : std::optional<std::size_t>(slot - 1);
  }

  // Returns its number, which may be an old one.
  std::size_t add(const Key& key) {
    if (const auto number = find(key)) return *number;
    keys_.push_back(key);
    std::size_t first_new = size() - 1;
    if (size() * kSlotsPerKey > slots_.size()) {
      slots_.assign(2 * slots_.size(), 0);
      first_new = 0;
    }
    for (std::size_t i = first_new; i < size(); ++i) slots_[place_of(keys_[i])] = i + 1;
    return size() - 1;
  }

 private:
  static constexpr std::size_t kSlotsPerKey = 8;
  static constexpr std::uint64_t kMultiplier = 0x9e3779b97f4a7c15;

  // The key's slot, or the free one that it would take.
  std::size_t place_of(const Key& key) const {
    const std::uint64_t rest = std::uint64_t{key.endpoint.port.raw()} << 8U | key.protocol;
    for (std::size_t at = mix(folded(key.endpoint.address) ^ rest << 32U, kMultiplier);; ++at) {
      at &= slots_.size() - 1;
      if (slots_[at] == 0 || keys_[slots_[at] - 1] == key) return at;
    }
  }

  std::vector<Key> keys_;
  std::vector<std::uint32_t> slots_ = std::vector<std::uint32_t>(256);  // A number plus 1, or 0.
};

// Endpoints that answer for another: a load balancer's backends for its VIP, or a server behind a
// NAT for its forwarded port. The VIP or forwarded port is called the *front*, and the backend or
// server a *member*. A flow's key has the front in place of the member. So a client's packets and a
// member's answers share a shard and an entry, whichever member serves.
class Services {
 public:
  // A port of 0 in both stands for every port and protocol, and keeps the packet's port. False if
  // the member has another front already.
  template <typename Address>
  bool add(Endpoint<Address> front, Endpoint<Address> member, std::uint8_t protocol) {
    auto& table = std::get<Table<Address>>(tables_);
    const std::size_t number =
        table.members.add({member, member.port == Be16{0} ? kAny : protocol});
    if (number == table.front_of.size()) table.front_of.push_back(front);
    if (table.front_of[number] != front) return false;
    if (table.fronts.add({front, kAny}) == table.first_member_of.size())
      table.first_member_of.push_back(member.address);
    table.addresses.add({{member.address, Be16{0}}, kAny});
    table.common_bits.add(folded(member.address));
    is_empty_ = false;
    return true;
  }

  bool empty() const { return is_empty_; }

  // A quick test that needs no search. It may give false positives, but no false negatives.
  template <typename Address>
  bool may_be_member(const Address& address) const {
    return may_be_folded_member<Address>(folded(address));
  }

  // The same for a folded address, or for a vector of them.
  template <typename Address>
  auto may_be_folded_member(const auto& words) const {
    return (words & table<Address>().common_bits.mask) == table<Address>().common_bits.value;
  }

  // Whether some member has either of its addresses.
  template <typename Address>
  bool may_have_member(const Tuple<Address>& tuple) const {
    return has_member_at(tuple.source) || has_member_at(tuple.destination);
  }

  template <typename Address>
  Tuple<Address> fronted(Tuple<Address> tuple, std::uint8_t protocol) const {
    replace_member(tuple.source, tuple.ports.source, protocol);
    replace_member(tuple.destination, tuple.ports.destination, protocol);
    return tuple;
  }

  template <typename Address>
  void replace_member(Address& address, Be16& port, std::uint8_t protocol) const {
    if (!may_be_member(address)) return;
    if (const auto number = number_of(Endpoint<Address>{address, port}, protocol)) {
      const Endpoint<Address>& front = table<Address>().front_of[*number];
      address = front.address;
      if (front.port != Be16{0}) port = front.port;
    }
  }

  // For any protocol.
  template <typename Address>
  bool is_front(Address address, Be16 port) const {
    const EndpointIndex<Address>& fronts = table<Address>().fronts;
    return !is_empty_ &&
           (fronts.find({{address, port}, kAny}) || fronts.find({{address, Be16{0}}, kAny}));
  }

  bool has_fronts_of(const Services& other) const {
    return table<Be32>().fronts == other.table<Be32>().fronts &&
           table<Ipv6Address>().fronts == other.table<Ipv6Address>().fronts;
  }

  template <typename Address>
  const EndpointIndex<Address>& fronts() const {
    return table<Address>().fronts;
  }

  // The address of some member that answers for this endpoint, if it is a front.
  template <typename Address>
  std::optional<Address> first_member_of(const Endpoint<Address>& front) const {
    const EndpointIndex<Address>& fronts = table<Address>().fronts;
    auto number = fronts.find({front, kAny});
    if (!number) number = fronts.find({{front.address, Be16{0}}, kAny});
    return number ? std::optional(table<Address>().first_member_of[*number]) : std::nullopt;
  }

  template <typename Address>
  std::vector<std::pair<Endpoint<Address>, Endpoint<Address>>> members_and_fronts() const {
    std::vector<std::pair<Endpoint<Address>, Endpoint<Address>>> pairs;
    for (const Endpoint<Address>& front : table<Address>().front_of) {
      pairs.emplace_back(table<Address>().members[pairs.size()].endpoint, front);
    }
    return pairs;
  }

  // Members are numbered within each version of IP.
  template <typename Address>
  std::optional<std::size_t> number_of(Endpoint<Address> member, std::uint8_t protocol) const {
    const EndpointIndex<Address>& members = table<Address>().members;
    const auto number = members.find({member, protocol});
    return number ? number : members.find({{member.address, Be16{0}}, kAny});
  }

  // The endpoint at which member `number` receives the packets for `front`.
  template <typename Address>
  Endpoint<Address> member_for(const Endpoint<Address>& front, std::size_t number) const {
    const Endpoint<Address>& member = table<Address>().members[number].endpoint;
    return {member.address, member.port == Be16{0} ? front.port : member.port};
  }

 private:
  static constexpr std::uint8_t kAny = 0;

  // The bits that all members' folded addresses have in common. Members mostly lie in one subnet.
  struct CommonBits {
    std::uint32_t mask = 0;
    std::uint32_t value = 1;  // No address has them at first.

    void add(std::uint32_t address) {
      mask = (value & ~mask) != 0 ? ~0U : mask & ~(value ^ address);
      value = address & mask;
    }
  };

  template <typename Address>
  struct Table {
    CommonBits common_bits;
    EndpointIndex<Address> members;
    std::vector<Endpoint<Address>> front_of;  // By the member's number.
    EndpointIndex<Address> addresses;         // Of the members.
    EndpointIndex<Address> fronts;
    std::vector<Address> first_member_of;  // By the front's number.
  };

  template <typename Address>
  const Table<Address>& table() const {
    return std::get<Table<Address>>(tables_);
  }

  template <typename Address>
  bool has_member_at(const Address& address) const {
    return may_be_member(address) && table<Address>().addresses.find({{address, Be16{0}}, kAny});
  }

  bool is_empty_ = true;
  std::tuple<Table<Be32>, Table<Ipv6Address>> tables_;
};

}  // namespace flowshift
