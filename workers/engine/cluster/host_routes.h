// What a host of a cluster does with each shard's packets. The control thread decides, and the core
// that owns the shard follows.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <optional>
#include <span>

#include "workers/engine/handoff/hold_drainer.h"
#include "workers/net/headers.h"
#include "workers/nf/config.h"

namespace flowshift {

// A host's place in HostRoutes' table of Ethernet addresses.
using HostSlot = std::uint8_t;

constexpr std::size_t kMaxHosts = 64;

struct HostRoute {
  enum class Mode : std::uint8_t {
    kDrop,
    kServe,
    kRedirect,
    // The shard is moving here. Packets that other hosts redirect wait, and the rest are
    // redirected.
    kExpect,
    kHold,
  };

  bool holds() const { return mode == Mode::kExpect || mode == Mode::kHold; }
  friend bool operator==(const HostRoute&, const HostRoute&) = default;

  Mode mode = Mode::kDrop;
  HostSlot host = 0;  // Where it redirects to.
  // It changes with every route, so that a return to an earlier route is seen as a change.
  std::uint16_t serial = 0;
};

class HostRoutes {
 public:
  // Room for the hosts of two maps, since the routes change to a new map gradually.
  static constexpr std::size_t kSlots = 2 * kMaxHosts;
  static constexpr std::size_t kPorts = 16;

  struct alignas(kCacheLine) Shard {
    explicit Shard(std::size_t room) : buffer(room) {}

    void set_wanted(HostRoute next) {
      const HostRoute last = wanted;
      if (next.mode == last.mode && next.host == last.host) return;
      next.serial = last.serial + 1;
      wanted = next;
    }
    bool is_served() const { return route.mode == HostRoute::Mode::kServe && held.size() == 0; }

    // These belong to the shard's owner, and change cores with it.
    HostRoute route;
    HoldBuffer::Queue held;
    HoldBuffer buffer;
    std::optional<HoldDrainer> drainer;

    std::atomic<HostRoute> wanted{HostRoute{}};
    // A route that holds nothing is in force only once the packets that were held have gone.
    std::atomic<HostRoute> in_force{HostRoute{}};
    // Only one host may end a shard's flows, and log that.
    std::atomic<bool> ages_flows{false};
  };

  // Without shards. It only marks a Config as that of a cluster.
  HostRoutes() = default;
  explicit HostRoutes(const Config& config) : most_held_(config.hold_size) {
    constexpr std::size_t kMostHeldOfShard = 65'536;
    while (shards_.size() < config.shards)
      shards_.emplace_back(std::min(most_held_, kMostHeldOfShard));
  }

  Shard& operator[](ShardId shard) { return shards_[shard]; }
  const Shard& operator[](ShardId shard) const { return shards_[shard]; }
  // For any thread.
  bool serves(ShardId shard) const {
    return shards_[shard].wanted.load(std::memory_order_relaxed).mode == HostRoute::Mode::kServe;
  }

  // All shards share one limit, so that the ports keep buffers to receive into.
  bool take_room() {
    if (held_.fetch_add(1, std::memory_order_relaxed) < most_held_) return true;
    give_room(1);
    return false;
  }
  void give_room(std::size_t packets) { held_.fetch_sub(packets, std::memory_order_relaxed); }

  void set_mac(HostSlot host, std::size_t port, const MacAddress& mac) {
    macs_[port][host] = word_of(mac);
    if (host >= slots_) slots_ = host + 1;
  }
  void set_own_mac(std::size_t port, const MacAddress& mac) { own_macs_[port] = word_of(mac); }
  bool is_from_host(const EthernetHeader& frame, std::size_t port) const {
    const std::uint64_t source = word_of(frame.source);
    const auto used = std::span(macs_[port]).first(slots_.load(std::memory_order_relaxed));
    return source != 0 && std::ranges::any_of(used, [&](const auto& mac) {
             return mac.load(std::memory_order_relaxed) == source;
           });
  }
  void address(EthernetHeader& frame, std::size_t port, HostSlot to) const {
    const std::uint64_t destination = macs_[port][to].load(std::memory_order_relaxed);
    const std::uint64_t source = own_macs_[port].load(std::memory_order_relaxed);
    std::memcpy(&frame.destination, &destination, sizeof(MacAddress));
    std::memcpy(&frame.source, &source, sizeof(MacAddress));
  }

  // While it is set, the cores look for new routes and barriers at each poll.
  std::atomic<bool> is_changing{false};
  // The control thread increments a barrier, and waits until all have passed it. After the receive
  // barrier, every frame that was in a receive queue has been read. After the transmit barrier,
  // every core's earlier packets are on the wire.
  std::atomic<std::uint64_t> receive_barrier{0};
  std::atomic<std::uint64_t> transmit_barrier{0};
  std::array<std::atomic<std::uint64_t>, kMaxCores> passed_transmit_barrier{};

 private:
  static std::uint64_t word_of(const MacAddress& mac) {
    std::uint64_t word = 0;
    std::memcpy(&word, mac.data(), mac.size());
    return word;
  }

  std::deque<Shard> shards_;
  std::size_t most_held_ = 0;
  std::atomic<std::uint8_t> slots_{0};
  std::array<std::atomic<std::uint64_t>, kPorts> own_macs_{};
  std::array<std::array<std::atomic<std::uint64_t>, kSlots>, kPorts> macs_{};
  alignas(kCacheLine) std::atomic<std::size_t> held_{0};
};

}  // namespace flowshift
