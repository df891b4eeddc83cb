// Spreads the connections to a virtual address (VIP) over backends, by destination NAT.
//
//   198.51.100.7:5000 -> 192.0.2.10:80   leaves as   198.51.100.7:5000 -> 10.1.0.2:8080
//   10.1.0.2:8080 -> 198.51.100.7:5000   leaves as   192.0.2.10:80 -> 198.51.100.7:5000

#include <array>
#include <optional>
#include <type_traits>

#include "modules/loadbalancer/health_checker.h"
#include "modules/loadbalancer/service.h"
#include "modules/loadbalancer/translate.h"
#include "modules/timeouts.h"
#include "workers/nf/function.h"

namespace flowshift::loadbalancer {
namespace {

class LoadBalancer {
 public:
  static constexpr bool kResumesInAnyOrder = true;
  static constexpr auto kKeys = std::to_array<std::string_view>(
      {"address", "protocol", "backends", "affinity", "health_check", "tcp_timeout", "udp_timeout",
       "dns_timeout", "tcp_transitory_timeout", "tcp_closed_timeout"});

  struct FlowState {
    std::uint32_t identity;  // Of the backend, whose number may change with the configuration.
    BackendId backend;
    TcpState tcp;
    bool has_backend : 1;
    // Counted as opened, and not yet as closed.
    bool is_open : 1;
    // The ends talk without the virtual address, so the backend's packets keep their own.
    bool is_direct : 1;
    // The client is on the same side of the worker as the backends.
    bool turns_back : 1;
    // The direction in which the client's packets go.
    bool client_replies : 1;
  };

  explicit LoadBalancer(Setup& setup)
      : service_(setup),
        inside_(&setup.inside()),
        timeouts_(setup),
        reassigned_(setup.counter("reassigned")),
        no_backend_(setup.drop_reason("loadbalancer_no_backend")) {
    if (const auto affinity = setup.arguments().optional("affinity")) {
      by_client_ = affinity->choice({"connection", "client"}) == 1;
    }
    setup.follow_connections();
    const auto check = HealthCheck::from(setup, service_);
    if (!check || !setup.config().open_socket) return;
    checker_.emplace(*check, setup.config(), service_);
    setup.warm_up(check->time_to_notice());
  }

  void prefetch(const Preview& preview) const {
    service_.prefetch_choice(hash_of(tuple4_of(preview.packet().data, preview.packet().layout)));
  }

  Verdict process(Packet& packet, FlowState& flow, Context& context) const {
    return visit_tuple(packet.data, packet.layout,
                       [&](const auto& tuple) { return balance(packet, tuple, flow, context); });
  }

  static bool is_cacheable() { return true; }

  // Only for open connections, and for flows that are none of the service's. A NIC would learn too
  // late that a backend has gone down.
  template <typename Address>
  bool delegate(BasicDelegation<Address>& packets, const FlowState& flow) const {
    if (packets.is_for_nic) return false;
    const auto* front = std::get_if<Endpoint<Address>>(&service_.front());
    if (front == nullptr) return true;
    Tuple<Address>& tuple = packets.tuple;
    const bool is_to_front = is_at<End::kDestination>(tuple, *front);
    if (flow.is_direct) return !is_to_front || !service_.carries(packets.protocol);
    if (!flow.is_open || flow.turns_back || !flow.tcp.can_do_without(packets) ||
        is_to_front != is_from_client(flow, packets.direction)) {
      return false;
    }
    const Endpoint<Address>& member = member_of<Address>(flow);
    if (is_to_front) {
      translate<End::kDestination>(tuple, member);
      return !must_move(flow);
    }
    const bool is_from_member = is_at<End::kSource>(tuple, member);
    translate<End::kSource>(tuple, *front);
    return is_from_member;
  }

  void name_counters(const FlowState& flow, Direction direction, PacketCounters& counters) const {
    if (!flow.is_open || flow.is_direct) return;
    const Backend& backend = service_.backend(flow.backend);
    counters.add_packets_to(is_from_client(flow, direction) ? backend.packets_to
                                                            : backend.packets_from);
  }

  bool resume(Opening& opening, FlowState& flow, NoState& /*shard*/) const {
    const auto backend =
        flow.has_backend ? service_.find(flow.identity, flow.backend) : std::nullopt;
    if (!backend) return !flow.has_backend;
    flow.backend = *backend;
    if (flow.is_open) service_.count_connection(opening.core(), flow.backend, true);
    return true;
  }

  void close(FlowState& flow, NoState& /*shard*/, Closing& closing) const {
    set_open(flow, false, closing);
  }

  Nanos idle_limit(const FlowState& flow, const Flow& entry) const {
    return flow.has_backend ? timeouts_.of(entry, flow.tcp) : 0;
  }

  static bool is_expendable(const FlowState& flow, const Flow& entry) {
    return flow.has_backend && entry.protocol == protocol::kTcp && !flow.tcp.is_established();
  }

  void adjust(const Argument& change) const { service_.adjust(change); }
  void inherit(const LoadBalancer& former) const {
    service_.inherit(former.service_, checker_.has_value());
  }
  void report(Gauges& gauges) const { service_.report(gauges); }

  Fields describe(const FlowState& flow) const {
    if (!flow.has_backend) return {};
    return {{"backend", name_of(service_.backend(flow.backend).endpoint)},
            {"state", flow.is_open ? "open" : "closed"}};
  }

 private:
  static bool is_from_client(const FlowState& flow, Direction direction) {
    return flow.client_replies == (direction == Direction::kReply);
  }

  template <typename Address>
  Verdict balance(Packet& packet, const Tuple<Address>& tuple, FlowState& flow,
                  Context& context) const {
    const auto* front = std::get_if<Endpoint<Address>>(&service_.front());
    if (front == nullptr) return Verdict::kForward;
    if (packet.layout.is_related) [[unlikely]] {
      if (flow.has_backend) relay_error(packet, *front, flow);
      if (flow.turns_back && !flow.is_direct) packet.turns_back = true;
      return Verdict::kForward;
    }
    if (!service_.carries(packet.layout.protocol)) {
      flow.is_direct = true;
      return Verdict::kForward;
    }

    if (is_at<End::kDestination>(tuple, *front)) {
      if (needs_backend(packet, flow) && !assign(packet, tuple.source, flow, context))
        return no_backend_;
      flow.is_direct = false;
      translate<End::kDestination>(packet.frame(), packet.layout, member_of<Address>(flow));
      track(packet, flow, true, context);
      return Verdict::kForward;
    }

    if (!flow.has_backend && !flow.is_direct) pick_up(packet, tuple, flow);
    if (flow.is_direct) return Verdict::kForward;
    if (is_at<End::kSource>(tuple, member_of<Address>(flow))) {
      translate<End::kSource>(packet.frame(), packet.layout, *front);
      track(packet, flow, false, context);
    } else if (is_at<End::kDestination>(tuple, member_of<Address>(flow))) {
      flow.is_direct = true;
    }
    return Verdict::kForward;
  }

  template <typename Address>
  [[gnu::noinline]] void relay_error(Packet& packet, const Endpoint<Address>& front,
                                     const FlowState& flow) const {
    std::optional<Quote> quote = quote_of(packet.frame(), packet.layout);
    if (!quote) return;
    const auto& ip = header_at<IpHeaderFor<Address>>(quote->bytes.data());
    const Tuple<Address> quoted{ip.source, ip.destination, quote->layout.ports};
    const Endpoint<Address>& member = member_of<Address>(flow);
    if (is_at<End::kSource>(quoted, front)) {
      translate_error<End::kDestination>(packet.frame(), packet.layout, *quote, member);
    } else if (is_at<End::kDestination>(quoted, member) && !flow.is_direct) {
      translate_error<End::kSource>(packet.frame(), packet.layout, *quote, front);
    }
  }

  template <typename Address>
  const Endpoint<Address>& member_of(const FlowState& flow) const {
    return *std::get_if<Endpoint<Address>>(&service_.backend(flow.backend).endpoint);
  }

  // A failed check may be a false alarm, so it breaks no TCP connection that works or is closing.
  bool must_move(const FlowState& flow) const {
    return service_.is_down(flow.backend) || (service_.is_avoided(flow.backend) &&
                                              !flow.tcp.is_established() && !flow.tcp.has_ended());
  }

  // A SYN within an open connection is a repeat or a forgery, and does not move it.
  bool needs_backend(const Packet& packet, const FlowState& flow) const {
    return !flow.has_backend || must_move(flow) ||
           (!flow.is_open && TcpState::is_syn(tcp_flags(packet)));
  }

  FlowState state_with(BackendId id) const {
    return {.identity = service_.backend(id).identity, .backend = id, .has_backend = true};
  }

  // `source` is what the backend will see, and it would discard a packet from its own address.
  template <typename Address>
  bool assign(const Packet& packet, const Address& source, FlowState& flow,
              Context& context) const {
    const std::uint64_t hash = hash_of(*packet.flow, packet.direction == Direction::kForward);
    const BackendId chosen = service_.choose_other_than(source, hash);
    if (chosen == maglev::kNobody) return false;
    if (flow.is_open) context.count(reassigned_);
    set_open(flow, false, context);
    flow = state_with(chosen);
    const Address client =
        inside_
            ->untranslated(Tuple<Address>{.source = source, .ports = packet.layout.ports},
                           *packet.flow)
            .source;
    const PrefixSet& inside = inside_->prefixes();
    flow.turns_back =
        service_.has_backend_at(client) ||
        (inside.contains(client) && inside.contains(member_of<Address>(flow).address));
    return true;
  }

  // After a restart or an eviction, the backend may be the first to speak. Its segment is taken for
  // an answer if the client's would have gone to it. Where all ports are served, it could as well
  // belong to one of the backend's own connections, which a wrong guess would break.
  template <typename Address>
  void pick_up(const Packet& packet, const Tuple<Address>& tuple, FlowState& flow) const {
    flow.is_direct = true;
    if ((tcp_flags(packet) & TcpHeader::kAck) == 0) return;
    const BackendId chosen =
        service_.choose(hash_of(*packet.flow, packet.direction == Direction::kReply));
    if (chosen == maglev::kNobody) return;
    const FlowState picked_up = state_with(chosen);
    const Endpoint<Address> sender{tuple.source, tuple.ports.source};
    if (sender == member_of<Address>(picked_up)) flow = picked_up;
  }

  // By the flow's key, since a nat may have given the packet a port that no other worker would.
  std::uint64_t hash_of(const Flow& entry, bool client_began) const {
    return entry.visit_key(
        [&](const auto& key) { return hash_of(client_began ? key : key.reversed()); });
  }

  template <typename Address>
  std::uint64_t hash_of(const Tuple<Address>& from_client) const {
    const Ports ports = by_client_ ? Ports{} : from_client.ports;
    return maglev::stir(maglev::hash_of(Endpoint<Address>{from_client.source, ports.source}),
                        ports.destination.value());
  }

  // A connection that goes on after a reset is open again, so a forged one cannot hide it.
  void track(Packet& packet, FlowState& flow, bool from_client, Context& context) const {
    const Backend& backend = service_.backend(flow.backend);
    context.count(from_client ? backend.packets_to : backend.packets_from);
    flow.client_replies = from_client == (packet.direction == Direction::kReply);
    if (flow.turns_back) packet.turns_back = true;
    flow.tcp.observe(packet);
    set_open(flow, !flow.tcp.has_ended(), context);
  }

  void set_open(FlowState& flow, bool is_open, Context& context) const {
    if (flow.is_open == is_open) return;
    flow.is_open = is_open;
    const Backend& backend = service_.backend(flow.backend);
    context.count(is_open ? backend.opened : backend.closed);
    service_.count_connection(context.core(), flow.backend, is_open);
  }

  Service service_;
  const Inside* inside_;
  Timeouts timeouts_;
  bool by_client_ = false;
  CounterId reassigned_;
  Verdict no_backend_;
  std::optional<HealthChecker> checker_;
};

const Registration<LoadBalancer> kLoadBalancer("loadbalancer");

}  // namespace
}  // namespace flowshift::loadbalancer
