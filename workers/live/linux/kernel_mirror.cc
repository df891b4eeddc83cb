#include "workers/live/linux/kernel_mirror.h"

#include <sys/socket.h>

namespace flowshift {
namespace {

using Result = rtnetlink::Socket::Result;
using News = ControlPlane::News;

constexpr std::size_t kNewsAtOnce = 1000;

}  // namespace

KernelMirror::KernelMirror(NamespaceHelper& helper, std::vector<int> taps, ForwardingTable& table,
                           NewsBox& news)
    : helper_(&helper),
      news_(&news),
      events_(helper.open_socket(AF_NETLINK, SOCK_RAW)),
      listings_(helper.open_socket(AF_NETLINK, SOCK_RAW)),
      rib_(table, std::move(taps)) {
  events_.subscribe();
}

// News goes on during a listing of the routes, which may take seconds. The kernel writes each part
// of a listing as the one before it is read. So news may be newer than the part that waits, and has
// to be applied after it.
bool KernelMirror::step() {
  std::vector<rtnetlink::Event> news;
  const bool has_more_news = read_news(news);
  if (is_listing_routes_) continue_listing();
  for (const rtnetlink::Event& event : news) take(event);
  if (needs_listing_ && !is_listing_routes_ && !has_more_news) begin_listing();
  rib_.publish();
  return has_more_news || needs_listing_ || is_listing_routes_;
}

bool KernelMirror::read_news(std::vector<rtnetlink::Event>& news) {
  for (std::size_t count = 0; count < kNewsAtOnce; ++count) {
    const Result result = events_.read([&](const auto& event) { news.push_back(event); });
    if (result == Result::kEmpty) return false;
    if (result == Result::kIncomplete) needs_listing_ = true;
  }
  return true;
}

// The kernel lists its links only once it has finished removing the routes of one that went.
void KernelMirror::begin_listing() {
  rib_.change_links().clear();
  neighbours_.clear();
  const auto on_event = [this](const auto& event) { take(event); };
  needs_listing_ = false;
  while (!list(rtnetlink::Table::kLinks, on_event) ||
         !list(rtnetlink::Table::kAddresses, on_event)) {
  }
  rib_.publish();
  list(rtnetlink::Table::kNeighbours, on_event);
  listings_.ask_for(rtnetlink::Table::kRoutes);
  rib_.begin_listing();
  is_listing_routes_ = true;
}

void KernelMirror::continue_listing() {
  const Result result = listings_.read([this](const auto& event) { take(event); });
  if (result == Result::kMore || result == Result::kEmpty) return;
  is_listing_routes_ = false;
  if (result == Result::kDone) {
    rib_.end_listing();
  } else {
    needs_listing_ = true;
  }
}

bool KernelMirror::list(rtnetlink::Table table, const rtnetlink::OnEvent& on_event) {
  listings_.ask_for(table);
  Result result = Result::kMore;
  while (result == Result::kMore || result == Result::kEmpty) result = listings_.read(on_event);
  return result == Result::kDone;
}

void KernelMirror::take(const rtnetlink::Event& event) {
  std::visit([&](const auto& subject) { take(subject, event.is_removal); }, event.subject);
}

void KernelMirror::take(const KernelLinks::Device& device, bool is_removal) {
  const KernelLinks::Device* old = rib_.links().find(device.index);
  if (old != nullptr && *old == device && !is_removal) return;
  if (old != nullptr &&
      (is_removal || (old->is_up && !device.is_up) || (old->has_carrier && !device.has_carrier)))
    needs_listing_ = true;
  is_removal ? rib_.change_links().remove(device.index) : rib_.change_links().set(device);
}

void KernelMirror::take(const rtnetlink::Address& address, bool is_removal) {
  if (!is_removal) {
    rib_.change_links().add_address(address.device, address.address);
    return;
  }
  rib_.change_links().remove_address(address.device, address.address);
  if (is_ipv4(address.address)) needs_listing_ = true;
}

void KernelMirror::take(const rtnetlink::Route& route, bool is_removal) {
  is_removal ? rib_.remove(route.route) : rib_.add(route.route, route.place);
}

// The kernel forgets a neighbour that only the worker uses. So a removal does not mean that it is
// dead.
void KernelMirror::take(const rtnetlink::NeighbourEntry& entry, bool is_removal) {
  const KernelLinks::Device* device = rib_.links().find(entry.device);
  const std::optional<PortVlan> link = rib_.links().link_of(entry.device);
  if (!link || device->kind == KernelLinks::Device::Kind::kMacvlan) return;
  const Neighbour neighbour{.address = entry.address, .link = *link};
  if (entry.mac && !is_removal) {
    neighbours_[neighbour] = *entry.mac;
    rib_.set_dead(neighbour, false);
    news_->post({.neighbour = neighbour, .mac = *entry.mac, .kind = News::Kind::kFound});
    return;
  }
  neighbours_.erase(neighbour);
  if (!entry.has_failed || is_removal) return;
  if (rib_.is_gateway(neighbour)) rib_.set_dead(neighbour, true);
  news_->post({.neighbour = neighbour, .kind = News::Kind::kSilent});
}

// A scan must not use up the questions that keep live neighbours fresh.
void KernelMirror::resolve(const ControlPlane::Question& question, Nanos now) {
  const auto& [neighbour, is_refresh] = question;
  const auto known = neighbours_.find(neighbour);
  if (known != neighbours_.end()) {
    news_->post({.neighbour = neighbour, .mac = known->second, .kind = News::Kind::kFound});
  }
  if (is_refresh || known != neighbours_.end() || rib_.is_gateway(neighbour) ||
      searches_.allows(now))
    ask_kernel(neighbour);
}

void KernelMirror::probe_dead_gateways() {
  for (const Neighbour& gateway : rib_.dead_gateways()) ask_kernel(gateway);
}

void KernelMirror::ask_kernel(const Neighbour& neighbour) {
  if (const KernelLinks::Device* device = rib_.links().device_of(neighbour.link))
    helper_->resolve(device->index, neighbour);
}

}  // namespace flowshift
