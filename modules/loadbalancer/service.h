#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "modules/loadbalancer/maglev.h"
#include "workers/nf/gauges.h"
#include "workers/nf/setup.h"

namespace flowshift::loadbalancer {

using AnyEndpoint = std::variant<Endpoint4, Endpoint6>;
using BackendId = std::uint16_t;

struct Backend {
  AnyEndpoint endpoint;
  std::uint32_t identity;  // A hash of that.
  CounterId closed;
  CounterId opened;
  CounterId packets_to;
  CounterId packets_from;
};

// A virtual address and its backends, which are all of one family. Cores read it while the control
// thread and the health checker change it.
class Service {
 public:
  // Reads the arguments `address`, `protocol` and `backends`.
  explicit Service(Setup& setup);

  // Its port, and then every backend's, is 0 if all ports are served.
  const AnyEndpoint& front() const { return front_; }
  bool carries(std::uint8_t transport) const {
    return std::ranges::find(transports_, transport) != transports_.end();
  }

  std::size_t backend_count() const { return backends_.size(); }
  const Backend& backend(BackendId id) const { return backends_[id]; }
  std::optional<BackendId> find(std::uint32_t identity, BackendId likely) const;
  bool is_down(BackendId id) const { return statuses_[id].load().state == State::kDown; }
  // It fails its health checks, and some other backend can take its new connections.
  bool is_avoided(BackendId id) const { return statuses_[id].load().is_avoided; }
  // For a new connection: an active backend, or maglev::kNobody.
  BackendId choose(std::uint64_t hash) const { return table_[hash % maglev::kSlots].load(); }

  void prefetch_choice(std::uint64_t hash) const {
    prefetch_for_later(&table_[hash % maglev::kSlots]);
  }

  // The same, but for none at that address.
  template <typename Address>
  BackendId choose_other_than(const Address& address, std::uint64_t hash) const {
    constexpr std::uint64_t kDraws = 8;
    for (std::uint64_t draw = 0; draw < kDraws; ++draw) {
      const BackendId id = choose(draw == 0 ? hash : maglev::stir(hash, draw));
      if (id == maglev::kNobody || !is_at(id, address)) return id;
    }
    for (std::size_t step = 0; step < backends_.size(); ++step) {
      const auto id = static_cast<BackendId>((hash + step) % backends_.size());
      if (statuses_[id].load().takes_connections() && !is_at(id, address)) return id;
    }
    return maglev::kNobody;
  }

  template <typename Address>
  bool has_backend_at(const Address& address) const {
    if (!services_->may_have_member(Tuple<Address>{.source = address, .destination = address}))
      return false;
    return std::ranges::any_of(std::views::iota(std::size_t{0}, backends_.size()),
                               [&](std::size_t id) { return is_at(id, address); });
  }

  // The counters cannot tell how many are open, since flows also come from a peer or a journal.
  void count_connection(CoreId core, BackendId id, bool is_open) const {
    Counter& open = connections_[core][id];
    is_open ? open.add() : open.subtract();
  }

  // Takes all of the change, or throws and takes none.
  void adjust(const Argument& change) const;
  // A backend keeps its health, and whatever of its weight and state the file has not changed.
  void inherit(const Service& former, bool keeps_health) const;
  void report(Gauges& gauges) const;

  bool is_healthy(BackendId id) const;
  void change_health_of(std::span<const BackendId> backends) const;

 private:
  enum class State : std::uint8_t { kActive, kDraining, kDown };

  struct alignas(std::uint32_t) Status {
    std::uint16_t weight = 1;
    State state = State::kActive;
    bool is_avoided = false;

    bool takes_connections() const { return state == State::kActive && weight != 0 && !is_avoided; }
    // With what an item of `backends` says of it.
    Status updated(const Argument& item) const;
  };
  static_assert(std::atomic<Status>::is_always_lock_free);

  template <typename Address>
  bool is_at(std::size_t id, const Address& address) const {
    return std::get_if<Endpoint<Address>>(&backends_[id].endpoint)->address == address;
  }

  void add_backend(Setup& setup, const Argument& address);
  void register_backend(Setup& setup, const AnyEndpoint& member, const Argument& address) const;
  AnyEndpoint backend_at(const Argument& address) const;
  void publish(std::vector<Status> statuses) const;

  const Services* services_;
  AnyEndpoint front_;
  std::vector<std::uint8_t> transports_;
  std::vector<Backend> backends_;
  std::vector<Status> as_configured_;
  std::atomic<std::uint32_t>* adjustments_;
  mutable std::vector<std::vector<Counter>> connections_;  // By core and backend.
  mutable std::mutex changing_;
  mutable std::vector<bool> are_healthy_;
  mutable std::vector<std::atomic<Status>> statuses_;
  mutable std::vector<std::atomic<BackendId>> table_;
};

std::string name_of(const AnyEndpoint& endpoint);

}  // namespace flowshift::loadbalancer
