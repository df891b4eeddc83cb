#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "workers/nf/setup.h"

namespace flowshift::nat {

// The outside addresses and ports that hosts share. It keeps no record of which are taken.
class Pool {
 public:
  // Reads the `ports` and `pooling` arguments. Takes `addresses`, except the `reserved` ones.
  Pool(Setup& setup, const PrefixSet& addresses, std::vector<Be32> reserved);

  // Addresses are numbered from 0, in ascending order.
  std::uint64_t address_count() const { return address_count_; }
  Be32 address_at(std::uint64_t number) const;
  std::optional<std::uint64_t> number_of(Be32 address) const;

  // Offers endpoints for `host` to `take`, until it takes one. At each address it offers only the
  // ports whose Steering::port_term() is `term_at(address)`. `draw` picks the first of them.
  template <typename TermAt, typename Take>
  bool search(Be32 host, std::uint64_t draw, TermAt term_at, Take take) const {
    for (std::size_t turn = 0; turn < addresses_tried_; ++turn) {
      const Be32 address = address_for(host, turn);
      const std::vector<Be16>& ports = ports_by_term_[term_at(address)];
      const std::size_t attempts = std::min(ports.size(), kMaxAttempts / addresses_tried_);
      for (std::size_t i = 0; i < attempts; ++i) {
        const Endpoint4 endpoint{.address = address, .port = ports[(draw + i) % ports.size()]};
        if (!services_->is_front(address, endpoint.port) && take(endpoint)) return true;
      }
    }
    return false;
  }

  // Where such a search begins, for prefetching.
  void offer_first(Be32 host, std::uint64_t draw, auto term_at, auto look) const {
    if (address_count_ == 0) return;
    const Be32 address = address_for(host, 0);
    const std::vector<Be16>& ports = ports_by_term_[term_at(address)];
    if (!ports.empty()) look(Endpoint4{.address = address, .port = ports[draw % ports.size()]});
  }

 private:
  // A search is bounded, so that a full pool cannot stall a core.
  static constexpr std::size_t kMaxAttempts = 512;
  static constexpr std::size_t kMaxAddressesTried = 4;

  // Consecutive addresses, up to the next run's number.
  struct Run {
    std::uint64_t first_address;
    std::uint64_t first_number;
  };

  // Turn 0 gives the address that the host is paired with (RFC 4787, REQ-2).
  Be32 address_for(Be32 host, std::size_t turn) const {
    return address_at(((mix(host.value(), 0x9e3779b97f4a7c15) >> 16U) + turn) % address_count_);
  }

  void number_addresses(std::vector<Prefix4> prefixes, std::vector<Be32> reserved);
  void divide_ports(const Argument& arguments, const Steering& steering);

  const Services* services_;
  std::vector<Run> runs_;
  std::uint64_t address_count_ = 0;
  std::size_t addresses_tried_ = 0;
  std::vector<std::vector<Be16>> ports_by_term_;
};

}  // namespace flowshift::nat
