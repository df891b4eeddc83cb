#include "workers/live/router/rib.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <stdexcept>
#include <string_view>
#include <thread>
#include <tuple>

#include "workers/live/router/path_builder.h"

namespace flowshift {
namespace {

bool is_for_host(const RouteTarget& target) {
  return target.kind == Path::Kind::kLocal || target.kind == Path::Kind::kSubnetBroadcast;
}

// IPv6 keeps each hop of a multipath route as a route of its own, and may tell of any of them.
bool are_siblings(const KernelRoute& route, const RouteTarget& other) {
  const auto has_gateways = [](const RouteTarget& target) {
    return target.kind == Path::Kind::kForward && !target.hops.empty() && target.hops[0].gateway;
  };
  return route.prefix.is_ipv6 && has_gateways(route.target) && has_gateways(other);
}

RouteTarget without_hops_of(const RouteTarget& removed, RouteTarget target) {
  std::erase_if(target.hops, [&](const RouteTarget::Hop& hop) {
    return std::ranges::any_of(removed.hops, [&](const RouteTarget::Hop& other) {
      return other.device == hop.device && other.gateway == hop.gateway;
    });
  });
  return target;
}

RoutePrefix shortened(RoutePrefix prefix) {
  --prefix.length;
  prefix.bytes[prefix.length / 8] &= ~(0x80U >> prefix.length % 8U);
  return prefix;
}

}  // namespace

std::size_t Rib::PrefixHash::operator()(const RoutePrefix& prefix) const {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(&prefix), sizeof(prefix)});
}

Rib::Rib(ForwardingTable& table, std::vector<int> taps) : table_(&table), links_(std::move(taps)) {
  table.path(0) = &no_route_;
  publish();
}

KernelLinks& Rib::change_links() {
  have_links_changed_ = true;
  return links_;
}

void Rib::set_dead(const Neighbour& gateway, bool is_dead) {
  const bool has_changed = is_dead ? dead_.insert(gateway).second : dead_.erase(gateway) != 0;
  have_links_changed_ = have_links_changed_ || has_changed;
}

Rib::Routes::iterator Rib::first_of(const RoutePrefix& prefix, std::uint32_t metric, auto accept) {
  auto first = routes_.end();
  for (auto [each, end] = routes_.equal_range(prefix); each != end; ++each) {
    const Entry& entry = each->second;
    if (entry.metric != metric || !accept(entry.target->first)) continue;
    if (first == routes_.end() || entry.order < first->second.order) first = each;
  }
  return first;
}

// News may repeat what a listing has told already.
void Rib::add(const KernelRoute& route, Place place) {
  const auto same = first_of(route.prefix, route.metric,
                             [&](const RouteTarget& target) { return target == route.target; });
  if (same != routes_.end()) {
    same->second.is_listed = true;
    return;
  }
  const auto old = first_of(route.prefix, route.metric, [&](const RouteTarget& target) {
    return place == Place::kInsteadOfFirst ? is_for_host(target) == is_for_host(route.target)
                                           : are_siblings(route, target);
  });
  KernelRoute whole = route;
  ++routes_added_;
  std::int64_t order = place == Place::kFirst ? -routes_added_ : routes_added_;
  if (old != routes_.end()) {
    order = old->second.order;
    if (place != Place::kInsteadOfFirst && (!is_listing_ || old->second.is_listed)) {
      const auto others = without_hops_of(route.target, old->second.target->first).hops;
      whole.target.hops.insert(whole.target.hops.end(), others.begin(), others.end());
      std::ranges::sort(whole.target.hops);
    }
    erase(old);
  }
  insert(whole, order);
  write(route.prefix);
}

void Rib::remove(const KernelRoute& route) {
  const auto old = first_of(route.prefix, route.metric, [&](const RouteTarget& target) {
    return target == route.target || are_siblings(route, target);
  });
  if (old == routes_.end()) return;
  KernelRoute rest = route;
  rest.target = without_hops_of(route.target, old->second.target->first);
  const std::int64_t order = old->second.order;
  erase(old);
  if (!rest.target.hops.empty()) insert(rest, order);
  write(route.prefix);
}

void Rib::begin_listing() {
  is_listing_ = true;
  for (auto& [prefix, entry] : routes_) entry.is_listed = false;
}

void Rib::end_listing() {
  is_listing_ = false;
  for (auto each = routes_.begin(); each != routes_.end();) {
    const auto route = each++;
    if (route->second.is_listed) continue;
    const RoutePrefix prefix = route->first;
    erase(route);
    write(prefix);
  }
}

void Rib::insert(const KernelRoute& route, std::int64_t order) {
  const Entry entry{
      .target = use_path(route.target), .metric = route.metric, .order = order, .is_listed = true};
  if (routes_.contains(route.prefix)) contested_.insert(route.prefix);
  routes_.emplace(route.prefix, entry);
  count(route.prefix, entry, 1);
}

void Rib::erase(Routes::iterator route) {
  count(route->first, route->second, -1);
  release_path(route->second.target);
  if (routes_.count(route->first) == 2) contested_.erase(route->first);
  routes_.erase(route);
}

void Rib::count(const RoutePrefix& prefix, const Entry& entry, int change) {
  const std::size_t version = prefix.is_ipv6 ? 1 : 0;
  lengths_[version][prefix.length] += change;
  if (!is_for_host(entry.target->first)) route_counts_[version] += change;
}

// Unlike the kernel, it passes over a route whose links or gateways are all down.
const Rib::Entry* Rib::best_for(const RoutePrefix& prefix) const {
  const auto rank = [](const Entry& entry) {
    const auto& [target, shared] = *entry.target;
    return std::tuple(!is_for_host(target), !shared.is_alive, entry.metric,
                      std::int64_t{entry.order});
  };
  const Entry* best = nullptr;
  for (auto [each, end] = routes_.equal_range(prefix); each != end; ++each) {
    if (best == nullptr || rank(each->second) < rank(*best)) best = &each->second;
  }
  return best;
}

void Rib::write(const RoutePrefix& prefix) {
  const std::size_t version = prefix.is_ipv6 ? 1 : 0;
  RoutePrefix cover = prefix;
  const Entry* best = best_for(cover);
  while (best == nullptr && cover.length != 0) {
    cover = shortened(cover);
    if (lengths_[version][cover.length] != 0) best = best_for(cover);
  }
  table_->fibs_[version].write(
      prefix.bytes.data(), prefix.length,
      {.length = cover.length, .value = best != nullptr ? best->target->second.number : 0});
}

Rib::Paths::iterator Rib::use_path(const RouteTarget& target) {
  auto found = paths_.find(target);
  if (found == paths_.end()) {
    if (free_numbers_.empty()) {
      if (numbers_used_ == ForwardingTable::kMostPaths)
        throw std::length_error("the routes have too many different sets of next hops");
      free_numbers_.push_back(numbers_used_++);
    }
    found = paths_.emplace(target, SharedPath{.number = free_numbers_.back()}).first;
    free_numbers_.pop_back();
    build_path(found);
  }
  ++found->second.users;
  return found;
}

void Rib::release_path(Paths::iterator target) {
  SharedPath& shared = target->second;
  if (--shared.users != 0) return;
  count_gateways(*shared.path, -1);
  retired_numbers_.push_back(shared.number);
  retired_.emplace_back(std::move(shared.path));
  paths_.erase(target);
}

void Rib::build_path(Paths::iterator target) {
  SharedPath& shared = target->second;
  auto [path, is_alive] = path_for(target->first, links_, dead_);
  count_gateways(*path, 1);
  table_->path(shared.number).store(path.get(), std::memory_order_release);
  if (shared.path) {
    count_gateways(*shared.path, -1);
    retired_.emplace_back(std::move(shared.path));
  }
  shared.path = std::move(path);
  shared.is_alive = is_alive;
}

void Rib::count_gateways(const Path& path, int change) {
  for (const NextHop& hop : path.hops) {
    if (hop.is_on_link) continue;
    std::size_t& users = gateways_[hop.gateway];
    users += change;
    if (users == 0) gateways_.erase(hop.gateway);
  }
}

std::map<Neighbour, bool> Rib::gateways() const {
  std::map<Neighbour, bool> all;
  for (const auto& [gateway, paths] : gateways_) all.emplace(gateway, dead_.contains(gateway));
  return all;
}

void Rib::renew_paths() {
  std::unique_ptr<RoutedInterfaces> interfaces = links_.renew_interfaces();
  table_->interfaces_.store(interfaces.get(), std::memory_order_release);
  retired_.emplace_back(std::exchange(interfaces_, std::move(interfaces)));
  for (auto each = paths_.begin(); each != paths_.end(); ++each) build_path(each);
  for (const RoutePrefix& prefix : contested_) write(prefix);
}

void Rib::publish() {
  if (std::exchange(have_links_changed_, false)) renew_paths();
  std::erase_if(dead_, [&](const Neighbour& each) { return !is_gateway(each); });
  if (retired_.empty() && std::ranges::none_of(table_->fibs_, &Fib::has_retired_nodes)) return;
  wait_for_readers();
  retired_.clear();
  free_numbers_.insert(free_numbers_.end(), retired_numbers_.begin(), retired_numbers_.end());
  retired_numbers_.clear();
  for (Fib& fib : table_->fibs_) fib.reuse_retired_nodes();
}

// fetch_add(0) orders this thread's earlier stores before whatever a reader does next.
void Rib::wait_for_readers() const {
  for (auto& [turns] : table_->readers_) {
    const std::uint64_t seen = turns.fetch_add(0);
    while (seen % 2 != 0 && turns.load() == seen)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace flowshift
