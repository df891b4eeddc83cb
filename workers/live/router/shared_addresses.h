#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <random>
#include <span>

#include "workers/net/flow_key.h"
#include "workers/nf/services.h"
#include "workers/nf/types.h"

namespace flowshift {

// The addresses that functions answer for. Where the hop has one of them too, as when a NAT uses
// the uplink's own address, this tells the kernel's packets from the chains'.
class SharedAddresses {
 public:
  // While no core runs. `services` must last until the next call.
  void configure(const PrefixSet& translated, std::uint16_t lowest_translated_port,
                 const Services& services);

  // Whether some function may rewrite packets to it.
  bool contains(const auto& address) const { return all_.contains(address); }

  // For an IP packet to one of the hop's own addresses.
  bool is_for_chains(std::span<std::uint8_t> frame, Nanos now) const;
  // So that the answers to a frame that the kernel sends go to the kernel. One core at a time may
  // call it.
  void note_host_frame(std::span<std::uint8_t> frame, Nanos now);

 private:
  static constexpr std::size_t kConnections = 16'384;

  template <typename Address>
  bool is_for_chains(std::span<std::uint8_t> frame, const Layout& layout,
                     const Tuple<Address>& tuple, Nanos now) const;
  // `tuple` is as the kernel sends it.
  template <typename Address>
  bool is_hosts_connection(const Tuple<Address>& tuple, std::uint8_t transport, Nanos now) const;

  PrefixSet all_;
  PrefixSet translated_;
  std::uint16_t lowest_translated_port_ = 0;
  const Services* services_ = nullptr;

  FlowHasher hasher_{std::random_device()()};
  // The high bits of a connection's hash, and then the second at which it was last used.
  std::array<std::atomic<std::uint64_t>, kConnections> connections_{};
};

}  // namespace flowshift
