// What the cores read of the kernel's links, addresses and routes. The Rib writes it.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "workers/live/router/fib.h"
#include "workers/live/router/neighbour.h"
#include "workers/nf/types.h"

namespace flowshift {

// A port's untagged frames, or one of its VLANs.
struct RoutedInterface {
  PortVlan link{0};
  MacAddress mac{};
  std::uint16_t mtu = 0;
  bool has_ipv6 = false;
  std::vector<MacAddress> other_macs;  // Of macvlan devices, such as VRRP's.
  // The sources of its ICMP errors.
  std::optional<Be32> ipv4;
  std::optional<Ipv6Address> ipv6;

  bool has_mac(const MacAddress& address) const {
    return std::memcmp(&address, &mac, sizeof(mac)) == 0 ||
           std::ranges::count(other_macs, address) != 0;
  }
};

struct RoutedInterfaces {
  std::vector<RoutedInterface> all;
  std::array<const RoutedInterface*, PortVlan::kCount> by_link{};
  std::uint16_t smallest_mtu = UINT16_MAX;

  const RoutedInterface* at(PortVlan link) const { return by_link[link.number()]; }
};

struct NextHop {
  Neighbour gateway;  // Without an address if the destination is on the link itself.
  MacAddress source;
  std::uint16_t mtu;
  bool is_on_link;
};

// Where a route leads. Routes that lead the same way share one.
struct Path {
  enum class Kind : std::uint8_t { kForward, kNoRoute, kBlackhole, kLocal, kSubnetBroadcast };

  static constexpr std::size_t kBuckets = 256;

  Kind kind = Kind::kNoRoute;
  std::uint16_t mtu = UINT16_MAX;  // The smallest of its hops'.
  NextHop first{};
  // With several hops, a flow's hash picks a bucket. Only hops that are alive have any.
  std::vector<std::uint8_t> buckets;
  std::vector<NextHop> hops;

  bool leaves_by(PortVlan link) const {
    return kind == Kind::kForward &&
           (first.gateway.link == link || std::ranges::any_of(hops, [&](const NextHop& hop) {
              return hop.gateway.link == link;
            }));
  }
  bool is_on_link() const { return kind == Kind::kForward && first.is_on_link; }
};

class ForwardingTable {
 public:
  // The control thread reads under this number, and a core under its own.
  static constexpr std::size_t kControlThread = kMaxCores;

  // What a reader finds stays valid for as long as this lasts.
  class Reader {
   public:
    Reader(const ForwardingTable& table, std::size_t number)
        : table_(&table), turns_(&table.readers_[number].turns) {
      turns_->fetch_add(1);
      interfaces_ = table.interfaces_.load(std::memory_order_acquire);
    }
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() {
      turns_->store(turns_->load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }

    const RoutedInterfaces& interfaces() const { return *interfaces_; }
    template <typename Address>
    [[gnu::always_inline]] const Path& path_to(const Address& address) const {
      return *table_->path(fib_for<Address>().find(bytes_of(address)))
                  .load(std::memory_order_acquire);
    }
    template <typename Address>
    void prefetch(const Address& address) const {
      fib_for<Address>().prefetch(bytes_of(address));
    }

   private:
    template <typename Address>
    const Fib& fib_for() const {
      return table_->fibs_[std::is_same_v<Address, Ipv6Address> ? 1 : 0];
    }
    static const std::uint8_t* bytes_of(const auto& address) {
      return reinterpret_cast<const std::uint8_t*>(&address);
    }

    const ForwardingTable* table_;
    std::atomic<std::uint64_t>* turns_;
    const RoutedInterfaces* interfaces_;
  };

 private:
  friend class Rib;

  static constexpr std::size_t kMostPaths = 1U << 23U;

  struct alignas(kCacheLine) ReaderState {
    std::atomic<std::uint64_t> turns{0};  // Odd while it reads.
  };

  std::atomic<const Path*>& path(Fib::Value number) const {
    return paths_.data<std::atomic<const Path*>>()[number];
  }

  std::array<Fib, 2> fibs_;  // For IPv4 and IPv6.
  Reservation paths_{kMostPaths * sizeof(std::atomic<const Path*>)};
  std::atomic<const RoutedInterfaces*> interfaces_{nullptr};
  mutable std::array<ReaderState, kMaxCores + 1> readers_;
};

}  // namespace flowshift
