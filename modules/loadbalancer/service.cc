#include "modules/loadbalancer/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <span>

namespace flowshift::loadbalancer {
namespace {

constexpr std::size_t kMaxBackends = 1024;
constexpr std::uint64_t kMaxWeight = 1000;
constexpr std::array<std::string_view, 3> kBackendKeys{"address", "weight", "state"};
constexpr std::array<std::string_view, 1> kChangeKeys{"backends"};

std::vector<Argument> backends_in(const Argument& mapping) {
  const Argument backends = mapping.required("backends");
  std::vector<Argument> items = backends.list();
  if (items.empty() || items.size() > kMaxBackends) {
    backends.refuse(fmt::format("takes 1 to {} backends, not {}", kMaxBackends, items.size()));
  }
  return items;
}

std::uint64_t hash_of(const AnyEndpoint& endpoint) {
  return std::visit([](const auto& each) { return maglev::hash_of(each); }, endpoint);
}

Argument address_in(const Argument& item) {
  if (!item.is_mapping()) return item;
  item.allow_only(kBackendKeys);
  return item.required("address");
}

std::vector<std::uint8_t> transports_in(const Argument& arguments) {
  const auto given = arguments.optional("protocol");
  if (!given) return {protocol::kTcp, protocol::kUdp};
  std::vector<std::uint8_t> transports;
  for (const Argument& item : given->list()) {
    const auto transport = item.choice({"tcp", "udp"}) == 0 ? protocol::kTcp : protocol::kUdp;
    if (std::ranges::count(transports, transport) == 0) transports.push_back(transport);
  }
  if (transports.empty()) given->refuse("needs tcp, udp or both");
  return transports;
}

// A backend's answers find their flow through its virtual address. So it can have only one, and
// no endpoint can be both. `endpoint` is a backend of `front`, or `front` itself.
template <typename Address>
void refuse_conflicts(const Services& services, std::span<const std::uint8_t> transports,
                      Endpoint<Address> endpoint, Endpoint<Address> front, const Argument& place) {
  if (services.empty()) return;
  const unsigned first = endpoint.port.value();
  const unsigned last = first == 0 ? std::numeric_limits<std::uint16_t>::max() : first;
  for (unsigned port = first; port <= last; ++port) {
    const Endpoint<Address> own{endpoint.address, Be16{static_cast<std::uint16_t>(port)}};
    const Endpoint<Address> wanted{front.address, first == 0 ? own.port : front.port};
    if (endpoint != front && services.is_front(own.address, own.port)) {
      place.refuse(
          fmt::format("{} is already a VIP or a static NAT address, so it cannot be a backend",
                      to_string(own)));
    }
    for (const std::uint8_t transport : transports) {
      const auto key = services.fronted(
          Tuple<Address>{.source = own.address, .ports = {.source = own.port}}, transport);
      const Endpoint<Address> found{key.source, key.ports.source};
      if (found == own || found == wanted) continue;
      place.refuse(fmt::format(
          "{} is already a backend or a static NAT target of {}; use another address or port",
          to_string(own), to_string(found)));
    }
  }
}

}  // namespace

std::string name_of(const AnyEndpoint& endpoint) {
  return std::visit([](const auto& each) { return to_string(each); }, endpoint);
}

Service::Status Service::Status::updated(const Argument& item) const {
  Status status = *this;
  if (const auto given = item.optional("weight")) {
    status.weight = static_cast<std::uint16_t>(given->integer(0, kMaxWeight));
  }
  if (const auto given = item.optional("state")) {
    status.state = static_cast<State>(given->choice({"active", "draining", "down"}));
  }
  return status;
}

Service::Service(Setup& setup)
    : services_(&setup.steering().services()),
      front_(setup.arguments().required("address").endpoint()),
      transports_(transports_in(setup.arguments())),
      adjustments_(&setup.adjustments()),
      table_(maglev::kSlots) {
  const Argument& arguments = setup.arguments();
  std::visit(
      [&](const auto& front) {
        refuse_conflicts(setup.steering().services(), transports_, front, front,
                         arguments.required("address"));
      },
      front_);

  const std::vector<Argument> items = backends_in(arguments);
  for (const Argument& item : items) {
    add_backend(setup, address_in(item));
    as_configured_.push_back(Status().updated(item));
  }
  for (std::size_t id = 0; id < items.size(); ++id) {
    register_backend(setup, backends_[id].endpoint, address_in(items[id]));
  }
  statuses_ = std::vector<std::atomic<Status>>(items.size());
  while (connections_.size() < setup.config().cores)
    connections_.emplace_back(items.size() + kCacheLine / sizeof(Counter));
  are_healthy_.assign(items.size(), true);
  publish(as_configured_);
  if (choose(0) == maglev::kNobody) {
    setup.warn(arguments.required("backends"),
               "no backend is active, so new connections will be dropped");
  }
}

void Service::add_backend(Setup& setup, const Argument& address) {
  const AnyEndpoint endpoint = backend_at(address);
  const std::string name = name_of(endpoint);
  if (endpoint == front_)
    address.refuse(fmt::format("{} is the VIP itself, so it cannot be a backend", name));
  // Every connection of its own would seem to be an answer from the virtual address.
  if (const auto* member = std::get_if<Endpoint4>(&endpoint);
      member != nullptr && member->port == Be16{0} &&
      setup.hidden_so_far().contains(member->address)) {
    address.refuse(
        fmt::format("is an inside host of a nat, so the VIP in 'address' needs a port, as in {}:80",
                    name_of(front_)));
  }
  if (std::ranges::count(backends_, endpoint, &Backend::endpoint) != 0) {
    address.refuse(fmt::format("{} is listed twice", name));
  }
  std::visit(
      [&]<typename Typed>(const Typed& member) {
        refuse_conflicts(setup.steering().services(), transports_, member, std::get<Typed>(front_),
                         address);
      },
      endpoint);
  backends_.push_back({.endpoint = endpoint,
                       .identity = static_cast<std::uint32_t>(hash_of(endpoint)),
                       .closed = setup.counter(name + "/closed"),
                       .opened = setup.counter(name + "/opened"),
                       .packets_to = setup.counter(name + "/packets_to"),
                       .packets_from = setup.counter(name + "/packets_from")});
}

std::optional<BackendId> Service::find(std::uint32_t identity, BackendId likely) const {
  if (likely < backends_.size() && backends_[likely].identity == identity) return likely;
  const auto found = std::ranges::find(backends_, identity, &Backend::identity);
  if (found == backends_.end()) return std::nullopt;
  return static_cast<BackendId>(found - backends_.begin());
}

void Service::register_backend(Setup& setup, const AnyEndpoint& member,
                               const Argument& address) const {
  for (const std::uint8_t transport : transports_) {
    const auto serve = [&]<typename Typed>(const Typed& typed) {
      return setup.serves(std::get<Typed>(front_), typed, transport);
    };
    if (!std::visit(serve, member)) {
      address.refuse(fmt::format(
          "{} is already a backend or a static NAT target of another address", name_of(member)));
    }
  }
}

AnyEndpoint Service::backend_at(const Argument& address) const {
  return std::visit(
      [&]<typename Typed>(Typed backend) -> AnyEndpoint {
        const auto* front = std::get_if<Typed>(&front_);
        if (front == nullptr) {
          address.refuse(
              fmt::format("must have the same IP version as the VIP {}", name_of(front_)));
        }
        if (backend.port == Be16{0}) {
          backend.port = front->port;
        } else if (front->port == Be16{0}) {
          address.refuse(
              fmt::format("cannot have a port, because the VIP {} has none", name_of(front_)));
        }
        return backend;
      },
      address.endpoint());
}

void Service::adjust(const Argument& change) const {
  change.allow_only(kChangeKeys);
  const std::scoped_lock lock(changing_);
  std::vector<Status> statuses(statuses_.begin(), statuses_.end());
  std::vector<bool> is_listed(statuses.size());
  for (const Argument& item : backends_in(change)) {
    const Argument address = address_in(item);
    const AnyEndpoint endpoint = backend_at(address);
    const auto found = std::ranges::find(backends_, endpoint, &Backend::endpoint);
    if (found == backends_.end()) {
      address.refuse(fmt::format("{} is not among the configured backends", name_of(endpoint)));
    }
    const auto id = static_cast<BackendId>(found - backends_.begin());
    if (is_listed[id]) address.refuse(fmt::format("{} is listed twice", name_of(endpoint)));
    if (!item.optional("weight") && !item.optional("state")) {
      item.refuse("needs a 'weight' or a 'state' beside its 'address'");
    }
    is_listed[id] = true;
    statuses[id] = statuses[id].updated(item);
  }
  publish(statuses);
}

void Service::inherit(const Service& former, bool keeps_health) const {
  const std::scoped_lock lock(changing_, former.changing_);
  std::vector<Status> statuses = as_configured_;
  for (std::size_t id = 0; id < backends_.size(); ++id) {
    const auto old = former.find(backends_[id].identity, id);
    if (!old) continue;
    const Status adjusted = former.statuses_[*old].load();
    const Status& written = former.as_configured_[*old];
    if (statuses[id].weight == written.weight) statuses[id].weight = adjusted.weight;
    if (statuses[id].state == written.state) statuses[id].state = adjusted.state;
    are_healthy_[id] = !keeps_health || former.are_healthy_[*old];
  }
  publish(std::move(statuses));
}

void Service::report(Gauges& gauges) const {
  constexpr std::array kStates{"active", "draining", "down"};
  for (std::size_t id = 0; id < backends_.size(); ++id) {
    const Backend& backend = backends_[id];
    const Status status = statuses_[id].load();
    const std::pair<std::string, std::string> label{"backend", name_of(backend.endpoint)};
    // One core may have closed what another has opened since it was read.
    std::uint64_t open = 0;
    for (const std::vector<Counter>& of_core : connections_) open += of_core[id].get();
    gauges.add("backend_state", {label, {"state", kStates[static_cast<int>(status.state)]}}, 1);
    gauges.add("backend_healthy", {label}, is_healthy(id) ? 1 : 0);
    gauges.add("backend_connections", {label},
               std::max<std::int64_t>(std::bit_cast<std::int64_t>(open), 0));
  }
}

bool Service::is_healthy(BackendId id) const {
  const std::scoped_lock lock(changing_);
  return are_healthy_[id];
}

void Service::change_health_of(std::span<const BackendId> backends) const {
  const std::scoped_lock lock(changing_);
  for (const BackendId id : backends) are_healthy_[id].flip();
  publish({statuses_.begin(), statuses_.end()});
  adjustments_->fetch_add(1, std::memory_order_release);
}

// Each slot goes straight from its old backend to its new one, so a core may read the table at any
// moment. The order of the steps keeps it from ever naming a backend that is down.
void Service::publish(std::vector<Status> statuses) const {
  // If every backend fails its checks, the fault is more likely in the checks.
  bool has_healthy_backend = false;
  for (std::size_t id = 0; id < statuses.size(); ++id) {
    statuses[id].is_avoided = !are_healthy_[id];
    has_healthy_backend = has_healthy_backend || statuses[id].takes_connections();
  }
  std::vector<maglev::Candidate> candidates;
  for (Status& status : statuses) {
    status.is_avoided = status.is_avoided && has_healthy_backend;
    candidates.push_back({.identity = hash_of(backends_[candidates.size()].endpoint),
                          .weight = status.takes_connections() ? status.weight : 0U});
  }
  const std::vector<BackendId> table = maglev::fill_table(candidates);

  for (std::size_t id = 0; id < statuses.size(); ++id) {
    if (statuses[id].state != State::kDown) statuses_[id] = statuses[id];
  }
  std::ranges::copy(table, table_.begin());
  std::ranges::copy(statuses, statuses_.begin());
}

}  // namespace flowshift::loadbalancer
