#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "workers/net/address_numbers.h"
#include "workers/nf/setup.h"

namespace flowshift::nat {

// The outside addresses and ports that hosts share. It keeps no record of which are taken.
class Pool {
 public:
  // A search is bounded, so that a full pool cannot stall a core.
  static constexpr std::size_t kMaxAttempts = 512;

  // Reads the `ports` and `pooling` arguments. Takes `addresses`, except the `reserved` ones.
  Pool(Setup& setup, const PrefixSet& addresses, std::vector<Be32> reserved);

  const AddressNumbers& addresses() const { return addresses_; }
  unsigned first_port() const { return first_port_; }
  unsigned port_count() const { return port_count_; }
  // How many addresses a host may try: 1, unless it may spill.
  std::size_t addresses_tried() const { return addresses_tried_; }
  // Those whose Steering::port_term() is `term`.
  const std::vector<Be16>& ports_with(ShardId term) const { return ports_by_term_[term]; }
  // A port forward or a load balancer has it.
  bool is_reserved(Endpoint4 endpoint) const {
    return services_->is_front(endpoint.address, endpoint.port);
  }

  // The number of the address that the host is paired with (RFC 4787, REQ-2), or of a later one.
  std::uint64_t address_for(Be32 host, std::size_t turn = 0) const {
    return ((mix(host.value(), 0x9e3779b97f4a7c15) >> 16U) + turn) % addresses_.size();
  }

  // One of `count` places, for that attempt of a search whose steps are `walk`. A worker with a
  // peer or a journal tries its own half first; see Config::prefers_upper_ports.
  std::size_t place_for(std::uint64_t walk, std::size_t attempt, std::size_t attempts,
                        std::size_t count) const {
    if (!prefers_upper_ || count < 2) return walk % count;
    const std::size_t lower = count / 2;
    const bool prefers_upper = prefers_upper_->load(std::memory_order_relaxed);
    const bool is_in_own_half =
        attempt * count < attempts * (prefers_upper ? count - lower : lower);
    return is_in_own_half == prefers_upper ? lower + walk % (count - lower) : walk % lower;
  }
  // Call this when a live change moves the pool to a new function.
  void serve(const Steering& steering) { services_ = &steering.services(); }

  // Throws ConfigError unless search() can find a port for every shard.
  void require_ports_for_each_shard(const Argument& arguments) const;

  // Offers endpoints for `host` to `take`, until it takes one. At each address it offers only the
  // ports whose Steering::port_term() is `term_at(address)`. `draw` picks the first of them.
  template <typename TermAt, typename Take>
  bool search(Be32 host, std::uint64_t draw, TermAt term_at, Take take) const {
    for (std::size_t turn = 0; turn < addresses_tried_; ++turn) {
      const Be32 address = addresses_.address_at(address_for(host, turn));
      const std::vector<Be16>& ports = ports_by_term_[term_at(address)];
      const std::size_t attempts = std::min(ports.size(), kMaxAttempts / addresses_tried_);
      for (std::size_t i = 0; i < attempts; ++i) {
        const Endpoint4 endpoint{.address = address,
                                 .port = ports[place_for(draw + i, i, attempts, ports.size())]};
        if (!is_reserved(endpoint) && take(endpoint)) return true;
      }
    }
    return false;
  }

  // Where such a search begins, for prefetching.
  void offer_first(Be32 host, std::uint64_t draw, auto term_at, auto look) const {
    if (addresses_.size() == 0) return;
    const Be32 address = addresses_.address_at(address_for(host));
    const std::vector<Be16>& ports = ports_by_term_[term_at(address)];
    if (!ports.empty())
      look(Endpoint4{.address = address, .port = ports[place_for(draw, 0, 1, ports.size())]});
  }

 private:
  static constexpr std::size_t kMaxAddressesTried = 4;

  const Services* services_;
  std::shared_ptr<const std::atomic<bool>> prefers_upper_;
  AddressNumbers addresses_;
  unsigned first_port_;
  unsigned port_count_;
  std::size_t addresses_tried_;
  std::vector<std::vector<Be16>> ports_by_term_;
};

}  // namespace flowshift::nat
