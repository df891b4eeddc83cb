#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "workers/live/router/forwarding_table.h"
#include "workers/live/router/kernel_links.h"

namespace flowshift {

struct RoutePrefix {
  std::array<std::uint8_t, sizeof(Ipv6Address)> bytes{};  // IPv4 has the first four.
  std::uint8_t length = 0;
  bool is_ipv6 = false;

  auto operator<=>(const RoutePrefix&) const = default;
};

// Where a route leads, in the kernel's terms.
struct RouteTarget {
  struct Hop {
    int device = 0;
    std::optional<std::array<std::uint8_t, sizeof(Ipv6Address)>> gateway;  // See widened().
    unsigned weight = 1;

    auto operator<=>(const Hop&) const = default;
  };

  Path::Kind kind = Path::Kind::kForward;
  std::uint16_t mtu = UINT16_MAX;
  std::vector<Hop> hops;

  auto operator<=>(const RouteTarget&) const = default;
};

struct KernelRoute {
  RoutePrefix prefix;
  std::uint32_t metric = 0;
  RouteTarget target;
};

// A copy of the kernel's routes. It picks the best for each prefix, and keeps the ForwardingTable
// in step. One thread at a time may call it.
class Rib {
 public:
  // Among a prefix's routes of one metric, the kernel uses the first.
  enum class Place : std::uint8_t { kFirst, kLast, kInsteadOfFirst };

  Rib(ForwardingTable& table, std::vector<int> taps);

  const KernelLinks& links() const { return links_; }
  // Changes take effect in publish().
  KernelLinks& change_links();
  void set_dead(const Neighbour& gateway, bool is_dead);

  // These take effect at once. add() throws std::length_error if there is no room.
  void add(const KernelRoute& route, Place place);
  void remove(const KernelRoute& route);
  // The kernel removes some routes without reporting it. Between these two, add() all that it has.
  void begin_listing();
  void end_listing();

  // Also frees what the readers have finished with.
  void publish();

  std::size_t route_count(bool of_ipv6) const { return route_counts_[of_ipv6 ? 1 : 0]; }
  // The routers that routes name, and whether each is dead.
  std::map<Neighbour, bool> gateways() const;
  bool is_gateway(const Neighbour& neighbour) const { return gateways_.contains(neighbour); }
  const std::set<Neighbour>& dead_gateways() const { return dead_; }

 private:
  struct SharedPath {
    Fib::Value number;
    std::size_t users = 0;
    std::unique_ptr<Path> path;
    bool is_alive = false;
  };
  using Paths = std::map<RouteTarget, SharedPath>;

  struct Entry {
    Paths::iterator target;
    std::uint32_t metric;
    std::int64_t order : 63;
    bool is_listed : 1;
  };

  struct PrefixHash {
    std::size_t operator()(const RoutePrefix& prefix) const;
  };
  using Routes = std::unordered_multimap<RoutePrefix, Entry, PrefixHash>;

  Routes::iterator first_of(const RoutePrefix& prefix, std::uint32_t metric, auto accept);
  void insert(const KernelRoute& route, std::int64_t order);
  void erase(Routes::iterator route);
  void count(const RoutePrefix& prefix, const Entry& entry, int change);
  const Entry* best_for(const RoutePrefix& prefix) const;
  void write(const RoutePrefix& prefix);

  Paths::iterator use_path(const RouteTarget& target);
  void release_path(Paths::iterator target);
  void build_path(Paths::iterator target);
  void count_gateways(const Path& path, int change);
  void renew_paths();
  void wait_for_readers() const;

  ForwardingTable* table_;
  KernelLinks links_;
  bool have_links_changed_ = true;
  std::unique_ptr<RoutedInterfaces> interfaces_;

  Routes routes_;
  std::set<RoutePrefix> contested_;                        // Prefixes with more than one route.
  std::array<std::array<std::size_t, 129>, 2> lengths_{};  // Routes, by version and prefix length.
  std::array<std::size_t, 2> route_counts_{};
  std::int64_t routes_added_ = 0;
  bool is_listing_ = false;

  const Path no_route_;
  Paths paths_;
  std::map<Neighbour, std::size_t> gateways_;  // With how many paths name each.
  std::set<Neighbour> dead_;
  Fib::Value numbers_used_ = 1;
  std::vector<Fib::Value> free_numbers_;

  // Readers may still have these.
  std::vector<Fib::Value> retired_numbers_;
  std::vector<std::shared_ptr<const void>> retired_;
};

}  // namespace flowshift
