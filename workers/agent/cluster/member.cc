#include "workers/agent/cluster/member.h"

#include <fmt/core.h>

#include "workers/agent/cluster/map_check.h"
#include "workers/agent/cluster/steering_digest.h"

namespace flowshift {
namespace {

using ShardPhase = ClusterShard::Phase;
using ShardSweep = ClusterShard::Sweep;

static_assert(HostRoutes::kPorts == kMaxPorts);

v1::HostStatus::Copy copy_of(const ClusterShard& shard) {
  if (shard.is_served()) return v1::HostStatus::COPY_SERVED;
  if (!shard.has_copy) return v1::HostStatus::COPY_NONE;
  const bool is_current = shard.copied_from != 0 && shard.copied_from == shard.source();
  return is_current ? v1::HostStatus::COPY_CURRENT : v1::HostStatus::COPY_OLD;
}

}  // namespace

ClusterMember::ClusterMember(SharedState& shared_state, ClusterLinks& links,
                             FlowPublisher& publisher, ClusterOptions options)
    : shared_state_(&shared_state),
      links_(&links),
      publisher_(&publisher),
      options_(std::move(options)),
      steering_digest_(digest_of(shared_state.chains.steering())),
      table_(shared_state.config.shards),
      hellos_(links, options_),
      copies_(shared_state, options_, table_, events_) {}

void ClusterMember::set_map(const v1::ClusterMap& map, Nanos now) {
  if (map.epoch() < map_.epoch()) throw Overtaken("this host already has a newer cluster map");
  const std::vector<ClusterLinks::Link> links = links_->links();
  check_cluster_map(map, table_.size(), links.size());
  if (map.epoch() == map_.epoch()) return;

  map_ = map;
  const auto self = std::ranges::find(map.hosts(), options_.run, &v1::ClusterMap::Host::run);
  self_ = self != map.hosts().end() ? *self : v1::ClusterMap::Host();
  const bool is_live = self_.state() == v1::ClusterMap::Host::STATE_LIVE && !is_fenced_by_hello();
  if (std::exchange(is_live_, is_live) != is_live) {
    events_.emplace_back(is_live ? "joined" : "fenced",
                         is_live ? "this host has joined the cluster"
                                 : "the controller has declared this host dead, so it serves no "
                                   "shards until it joins again");
  }
  for (std::size_t port = 0; port < links.size(); ++port)
    routes().set_own_mac(port, links[port].mac);
  give_slots();

  std::uint64_t move_epoch = 0;
  std::size_t taken_over = 0;
  for (std::size_t number = 0; number < table_.size(); ++number) {
    taken_over += static_cast<std::size_t>(follow_map(number));
    if (table_[number].former != 0) move_epoch = table_[number].since;
  }
  if (taken_over != 0) {
    shared_state_->store->reset_lost_connections(now);
    events_.emplace_back(
        "took_over",
        fmt::format("this host has taken over {} shards from a dead host", taken_over));
  }
  move_.follow(move_epoch);
  holding_since_ = kNever;
  publisher_->set_epoch(map.epoch());
  hellos_.follow(map);
  refresh();
  copies_.follow(map);
}

// A host keeps its slot, and a new one gets none that a route may still have.
void ClusterMember::give_slots() {
  std::bitset<HostRoutes::kSlots> taken;
  for (const auto& [run, slot] : slots_) taken.set(slot);
  std::map<HostRun, HostSlot> slots;
  for (const v1::ClusterMap::Host& host : map_.hosts()) {
    HostSlot slot = 0;
    if (const auto known = slots_.find(host.run()); known != slots_.end()) {
      slot = known->second;
    } else {
      while (taken[slot]) ++slot;
    }
    taken.set(slots[host.run()] = slot);
    for (int port = 0; port < host.macs_size(); ++port) {
      MacAddress mac{};
      std::ranges::copy(host.macs(port), mac.begin());
      routes().set_mac(slot, port, mac);
    }
  }
  slots_ = std::move(slots);
}

bool ClusterMember::follow_map(std::size_t number) {
  const v1::ClusterMap::Shard& wanted = map_.shards(static_cast<int>(number));
  const auto run_of = [&](std::uint32_t host) { return map_.hosts(static_cast<int>(host)).run(); };
  ClusterShard& shard = table_[number];
  const bool had_owner = shard.owner != 0;
  const bool is_new = std::exchange(shard.since, wanted.since()) != wanted.since();
  shard.owner = run_of(wanted.owner());
  shard.former = wanted.has_former() ? run_of(wanted.former()) : 0;
  shard.standbys.clear();
  std::ranges::transform(wanted.standbys(), std::back_inserter(shard.standbys), run_of);
  shard.is_standby = is_live_ && std::ranges::count(shard.standbys, options_.run) != 0;
  if (is_new) begin_new_ownership(number);

  if (is_live_ && shard.owner == options_.run) {
    if (shard.former != 0) {
      if (!is_new) return false;
      shard.phase = ShardPhase::kArriving;
      shard.sweep = ShardSweep::kNone;
      return false;
    }
    const bool was_served = shard.is_served();
    shard.phase = ShardPhase::kServed;
    shard.has_copy = true;
    if (!was_served) shard.sweep = ShardSweep::kAdoptAsFresh;
    return !was_served && had_owner;
  }
  if (is_live_ && shard.former == options_.run) {
    if (is_new) shard.phase = shard.is_served() ? ShardPhase::kLeaving : ShardPhase::kLeft;
    return false;
  }
  lose(shard);
  return false;
}

// A new owner needs another full copy, and after a take-over so do all standbys.
void ClusterMember::begin_new_ownership(std::size_t number) {
  ClusterShard& shard = table_[number];
  shard.copied_from = 0;
  shard.has_heard_owner = false;
  for (const auto& feed : publisher_->feeds()) {
    std::optional<ShardSubscription>& part = feed->part;
    if (part && (shard.former == 0 || part->reader == shard.owner)) part->shards.reset(number);
  }
}

void ClusterMember::lose(ClusterShard& shard) {
  shard.phase = ShardPhase::kElsewhere;
  shard.sweep = shard.is_standby ? ShardSweep::kNone : ShardSweep::kPurge;
  if (shard.is_standby) return;
  shard.has_copy = false;
  shard.copied_from = 0;
}

std::shared_ptr<FlowFeed> ClusterMember::subscribe(const v1::WatchFlowsRequest& request) {
  if (request.called_run() != options_.run)
    throw std::invalid_argument(
        "that host has restarted, and the cluster map does not show it yet");
  std::shared_ptr<FlowFeed> feed = publisher_->subscribe();
  feed->wants_passive_flows = false;
  feed->part = {.reader = request.caller_run()};
  assign_shards(*feed->part);
  return feed;
}

void ClusterMember::set_draining(bool wants_drain) {
  if (std::exchange(wants_drain_, wants_drain) != wants_drain) ++version_;
}

void ClusterMember::expect_pause(Nanos end) {
  pause_end_ = end;
  ++version_;
}

void ClusterMember::switch_to(SharedState& shared_state) {
  announced_.reset();
  pause_end_ = 0;
  shared_state_ = &shared_state;
  copies_.switch_to(shared_state);
  refresh();
}

void ClusterMember::stop() {
  is_stopping_ = true;
  refresh();
}

bool ClusterMember::step(Nanos now, bool cores_hold_packets) {
  // So that a copy starts afresh when its first packet comes; see FlowStore::keep_if_passive().
  shared_state_->store->peer_heard = to_millis(shared_state_->core_context(0).io->flow_time());
  hellos_.receive(now);
  if (is_fenced_by_hello()) notice_fence(now);
  copies_.watch_streams(now);
  if (copies_.take_news()) refresh();
  const HostMove::Surroundings host{.shared_state = *shared_state_,
                                    .hellos = hellos_,
                                    .publisher = *publisher_,
                                    .table = table_,
                                    .cores_hold_packets = cores_hold_packets};
  while (move_.advance(host)) refresh();
  const bool holds = move_.stage() >= HostMove::Stage::kSwitching &&
                     std::ranges::count(table_, ShardPhase::kArriving, &ClusterShard::phase) != 0;
  holding_since_ = holds ? std::min(holding_since_, now) : kNever;

  const bool has_sent = hellos_.send(
      now, {.map = map_.epoch(), .ready = move_.ready(), .switched = move_.switched()});
  if (routes().is_changing && are_routes_in_force(*shared_state_) &&
      has_passed_transmit_barrier(*shared_state_) && has_passed_receive_barrier(*shared_state_)) {
    routes().is_changing = false;
    ++version_;
  }
  if (has_sent || routes().is_changing) shared_state_->wake_planned_cores();
  return routes().is_changing || std::ranges::any_of(table_, &ClusterShard::former);
}

// It knows no later map, so it leaves every packet to those who do.
void ClusterMember::notice_fence(Nanos now) {
  const bool was_live = std::exchange(is_live_, false);
  if (was_live) {
    events_.emplace_back("fenced",
                         "other hosts report that the controller has declared this host dead, so "
                         "it redirects all packets to them until it joins again");
    for (ClusterShard& shard : table_) {
      shard.is_standby = false;
      shard.former = 0;
      lose(shard);
    }
    move_.follow(0);
    copies_.follow(map_);
  }
  if (const std::vector<HostRun> fencers = hellos_.fencers(now);
      std::exchange(fencers_, fencers) != fencers || was_live) {
    refresh();
  }
}

// Brings the cores, the streams and the routers up to date with the table.
void ClusterMember::refresh() {
  for (std::size_t number = 0; number < table_.size(); ++number) {
    routes()[number].ages_flows = table_[number].is_served() && table_[number].is_adopted();
    routes()[number].set_wanted(route_of(number));
  }
  routes().is_changing = true;
  for (const auto& feed : publisher_->feeds()) {
    if (std::optional<ShardSubscription>& part = feed->part) assign_shards(*part);
  }
  announce();
  ++version_;
}

HostRoute ClusterMember::route_of(std::size_t number) const {
  using enum HostRoute::Mode;
  const ClusterShard& shard = table_[number];
  const auto to = [&](HostRoute::Mode mode, HostRun host) {
    const auto slot = slots_.find(host);
    return slot != slots_.end() ? HostRoute{.mode = mode, .host = slot->second} : HostRoute{};
  };
  if (is_fenced_by_hello())
    return fencers_.empty() ? HostRoute{} : to(kRedirect, fencers_[number % fencers_.size()]);
  if (shard.is_served()) return {.mode = kServe};
  const bool has_switched = shard.former == 0 || move_.stage() >= HostMove::Stage::kSwitching;
  if (shard.phase != ShardPhase::kArriving)
    return to(kRedirect, has_switched || shard.former == options_.run ? shard.owner : shard.former);
  if (is_stopping_) return {};
  if (has_switched) return {.mode = kHold};
  return to(move_.stage() == HostMove::Stage::kCopies ? kRedirect : kExpect, shard.former);
}

// A shard's copy must wait until its flows are this host's own.
void ClusterMember::assign_shards(ShardSubscription& part) const {
  const auto is_sent = [](const ClusterShard& shard) {
    return (shard.is_served() || shard.phase == ShardPhase::kLeft) && shard.is_adopted();
  };
  const ShardSet leaving = shards_where(table_, [&](const ClusterShard& shard) {
    return is_sent(shard) && shard.owner == part.reader;
  });
  const ShardSet shards =
      leaving | shards_where(table_, [&](const ClusterShard& shard) {
        return is_sent(shard) && std::ranges::count(shard.standbys, part.reader) != 0;
      });
  part.uncopied = (part.uncopied | ~part.shards) & shards;
  part.copying &= shards;
  part.shards = shards;
  part.leaving = leaving;
}

void ClusterMember::announce() {
  const bool is_next_hop = is_live_ && self_.is_next_hop();
  const ShardSet served = shards_where(table_, &ClusterShard::is_served);
  if (const std::pair now(is_next_hop, served); std::exchange(announced_, now) == now) return;
  std::vector<std::string> prefixes;
  const ChainSet& chains = shared_state_->chains;
  if (is_next_hop) {
    prefixes = {"0.0.0.0/0", "::/0"};
    for (const Prefix4& pool : chains.translated_addresses().ipv4)
      prefixes.push_back(
          fmt::format("{}/{}", to_string(pool.network), std::popcount(pool.mask.raw())));
  }
  for (const Be32 address : chains.steering().outside_addresses_of(served))
    prefixes.push_back(to_string(address) + "/32");
  links_->announce(prefixes);
}

bool ClusterMember::is_moving() const {
  return move_.stage() != HostMove::Stage::kDone ||
         shards_in(table_, ShardPhase::kArriving).any() || !are_routes_in_force(*shared_state_);
}

v1::HostStatus ClusterMember::status(Nanos now) const {
  v1::HostStatus status;
  status.set_run(options_.run);
  status.set_key(options_.key);
  for (const auto& [mac, is_up] : links_->links()) {
    v1::HostStatus::Link& link = *status.add_links();
    link.set_mac(mac.data(), mac.size());
    link.set_is_up(is_up);
  }
  status.set_epoch(map_.epoch());
  status.set_is_settled(!is_moving());
  for (const HostRun run : hellos_.heard(now)) status.add_hears(run);
  for (const ClusterShard& shard : table_) status.add_copies(copy_of(shard));
  status.set_steering(steering_digest_);
  status.set_is_fenced(is_fenced_by_hello());
  if (holding_since_ != kNever) status.set_holding_ns(elapsed(holding_since_, now));
  status.set_pause_ns(elapsed(now, pause_end_));
  status.set_wants_drain(wants_drain_);
  status.set_is_drained(!self_.is_next_hop() &&
                        std::ranges::none_of(table_, [&](const ClusterShard& shard) {
                          return shard.phase != ShardPhase::kElsewhere || shard.is_standby;
                        }));
  status.set_drain_obstacle(self_.drain_obstacle());
  for (const CoreId core : core_ids(shared_state_->config.cores)) {
    status.set_redirected_packets(status.redirected_packets() +
                                  shared_state_->core_context(core).stats.redirected.get());
  }
  return status;
}

std::vector<Gauge> ClusterMember::gauges() const {
  const auto count = [&](v1::HostStatus::Copy kind) {
    return static_cast<std::uint64_t>(std::ranges::count(table_, kind, copy_of));
  };
  return {{.name = "cluster_live", .value = static_cast<std::uint64_t>(is_live_)},
          {.name = "cluster_shards", .value = count(v1::HostStatus::COPY_SERVED)},
          {.name = "cluster_standby_shards", .value = count(v1::HostStatus::COPY_CURRENT)}};
}

std::vector<std::string> ClusterMember::warnings() const { return copies_.warnings(); }

}  // namespace flowshift
