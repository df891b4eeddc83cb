// Endpoint-independent mapping (RFC 4787, REQ-1). All flows of a host are in one shard, which lets
// them share mappings and lets the host have a quota.

#include <fmt/core.h>

#include "modules/nat/mapper.h"
#include "modules/nat/port_allocator.h"

namespace flowshift::nat {
namespace {

using Place = PortAllocator::Place;

Be32 remote_of(const Flow& flow, End end) {
  return endpoint_at(opposite(end), flow.ipv4.key).address;
}

SharedMappings::Use use_by(const Flow& flow, End end, const Mapping& mapping) {
  return {.mapping = mapping,
          .protocol = flow.protocol,
          .remote = remote_of(flow, end),
          .space = flow.space};
}

Place place_of(const Flow& flow, End end, const Mapping& mapping) {
  return {.outside = mapping.outside, .remote = remote_of(flow, end)};
}

const Pool* within_limit(const Pool& pool, const Argument& arguments) {
  if (pool.addresses().size() > SharedMappings::kMaxAddresses) {
    arguments.required("addresses")
        .refuse(fmt::format("endpoint-independent mapping takes at most {} addresses, not {}",
                            SharedMappings::kMaxAddresses, pool.addresses().size()));
  }
  return &pool;
}

Filtering filtering_of(const Argument& arguments) {
  const auto given = arguments.optional("filtering");
  return given ? filtering_in(*given) : Filtering::kAddressDependent;
}

struct Tables {
  Tables(Setup& setup, const Pool& pool, const Realms& realms)
      : shared(*within_limit(pool, setup.arguments()), filtering_of(setup.arguments()),
               setup.config()),
        hosts(setup.config()),
        ports(setup, pool, realms.inside, shared) {}

  SharedMappings shared;
  Hosts hosts;
  PortAllocator ports;
};

class IndependentMapper final : public Mapper {
 public:
  IndependentMapper(Setup& setup, const Realms& realms, const StaticMappings& statics)
      : Mapper(setup, realms, statics),
        steering_(&setup.steering()),
        tables_(std::make_unique<Tables>(setup, pool(), realms)),
        over_quota_(setup.drop_reason("nat_quota")),
        has_given_filtering_(setup.arguments().optional("filtering").has_value()) {}

  Verdict map(Opening& opening, End end, Mapping& mapping) override {
    mapping.inside = endpoint_at(end, opening.tuple());
    Verdict verdict = ports_exhausted();
    add_flow(opening, mapping.inside.address, [&](Host& host) {
      verdict =
          tables_->ports.may_add_flow(host) ? map_for(host, opening, end, mapping) : over_quota_;
      return verdict == Verdict::kForward;
    });
    // RFC 6888, REQ-11.
    if (verdict != Verdict::kForward) opening.reject(Rejection::kHostUnreachable);
    return verdict;
  }

  std::optional<Mapping> admit(Opening& opening, bool is_hairpin) override {
    const auto mapping = find(opening, endpoint_at(End::kDestination, opening.tuple()));
    if (!mapping) return std::nullopt;
    const ShardId shard = opening.packet().shard;
    const SharedMappings::Use use = use_by(opening.flow(), End::kDestination, *mapping);
    const auto join = [&](const Host& host) {
      return tables_->ports.may_add_flow(host) &&
             opening.claim(with_endpoint(opening.tuple(), End::kDestination, mapping->inside)) &&
             tables_->shared.join(shard, use);
    };
    const bool is_allowed = is_hairpin || tables_->shared.admits(shard, use);
    return is_allowed && add_flow(opening, mapping->inside.address, join) ? mapping : std::nullopt;
  }

  bool invites(const Opening& opening) const override {
    if (!has_given_filtering_) return false;
    const Flow& flow = opening.flow();
    const auto mapping = find(opening, endpoint_at(End::kDestination, flow.ipv4.key));
    return mapping && tables_->shared.admits(opening.packet().shard,
                                             use_by(flow, End::kDestination, *mapping));
  }

  // It keeps a mapping that is over a new quota, since that limits only new ones.
  bool restore(Opening& opening, End end, const Mapping& mapping, bool is_hairpin) override {
    const auto alias = alias_for(opening, end, mapping);
    const ShardId shard = opening.packet().shard;
    if (!alias || steering_->shard_of_host(mapping.inside.address) != shard) return false;
    const Flow& flow = opening.flow();
    const bool has_port = mapping.outside.port != Be16{0};
    if (has_port ? !SharedMappings::maps(flow.protocol) : !is_tunnel(flow.protocol)) return false;
    const std::optional<Endpoint4> known = outside_of(opening, mapping.inside);
    if (known ? known != mapping.outside : !tables_->shared.is_free(mapping.outside, flow.protocol))
      return false;

    return add_flow(opening, mapping.inside.address, [&](Host& host) {
      const Place place = place_of(flow, end, mapping);
      if (!known && !tables_->ports.take_again(shard, host, place)) return false;
      if (!(opening.claim(*alias) || is_hairpin) || !join(opening, end, mapping)) {
        if (!known) tables_->ports.give_back(host, place);
        return false;
      }
      if (!known) note_restoration(opening);
      // The earlier configuration may have logged no block here, or one of another size.
      if (auto event = known ? std::nullopt : event_for(flow, place, mapping);
          event && event->last_port) {
        event->time = opening.time_of(opening.packet());
        logs().write(opening, *event);
      }
      return true;
    });
  }

  void release(Closing& closing, End end, const Mapping& mapping) override {
    const Flow& flow = closing.flow();
    Host& host = *tables_->hosts.find(closing.shard(), mapping.inside.address, flow.space);
    if (is_tunnel(flow.protocol) ||
        tables_->shared.leave(closing.shard(), use_by(flow, end, mapping))) {
      const Place place = place_of(flow, end, mapping);
      note_end(closing, event_for(flow, place, mapping));
      tables_->ports.give_back(host, place);
    }
    --host.flows;
    tables_->hosts.remove_if_unused(closing.shard(), host);
  }

  bool keeps_tables() const override { return true; }
  void take_over(Mapper& former) override {
    take_pool_of(former, *steering_);
    tables_.swap(dynamic_cast<IndependentMapper&>(former).tables_);
    tables_->ports.serve(*steering_);
  }

  bool passes_tunnels() const override { return true; }
  bool has_blocks() const override { return tables_->ports.has_blocks(); }

  std::optional<Endpoint4> inside_of(Endpoint4 outside, const Flow& flow) const override {
    return tables_->shared.inside_of(outside, flow.protocol, flow.space);
  }

  void report(Gauges& gauges) const override {
    Mapper::report(gauges);
    tables_->ports.report(gauges, tables_->hosts);
  }

 private:
  // Counts a flow for its host, if `admit` lets it in.
  bool add_flow(const Opening& opening, Be32 address, auto admit) {
    Host* host = tables_->hosts.find_or_add(opening.packet().shard, address, opening.flow().space);
    if (host == nullptr) return false;
    const bool is_admitted = admit(*host);
    if (is_admitted) ++host->flows;
    tables_->hosts.remove_if_unused(opening.packet().shard, *host);
    return is_admitted;
  }

  Verdict map_for(Host& host, Opening& opening, End end, Mapping& mapping) {
    if (const auto known = outside_of(opening, mapping.inside)) {
      mapping.outside = *known;
      const bool has_joined = claim(opening, end, *known) && join(opening, end, mapping);
      return has_joined ? Verdict::kForward : ports_exhausted();
    }
    if (!tables_->ports.may_add_mapping(host)) return over_quota_;
    const Flow& flow = opening.flow();
    const ShardId shard = opening.packet().shard;
    const std::optional<Place> place =
        is_tunnel(flow.protocol)
            ? tables_->ports.take_address(shard, host, remote_of(flow, end))
            : tables_->ports.take_port(shard, host, flow.protocol, opening.random());
    if (!place) return ports_exhausted();
    mapping.outside = place->outside;
    if (!claim(opening, end, mapping.outside) || !join(opening, end, mapping)) {
      tables_->ports.give_back(host, *place);
      return ports_exhausted();
    }
    note_creation(opening, event_for(flow, *place, mapping));
    return Verdict::kForward;
  }

  // Between two such mappings each direction is a flow in its sender's shard, and needs no alias.
  bool claim(Opening& opening, End end, Endpoint4 outside) const {
    const Tuple4 tuple = opening.tuple();
    return inside_of(endpoint_at(opposite(end), tuple), opening.flow()) ||
           opening.claim(with_endpoint(tuple, end, outside));
  }

  // A tunnel's mapping is its flow's alone.
  bool join(const Opening& opening, End end, const Mapping& mapping) {
    const Flow& flow = opening.flow();
    return is_tunnel(flow.protocol) ||
           tables_->shared.join(opening.packet().shard, use_by(flow, end, mapping));
  }

  std::optional<Endpoint4> outside_of(const Opening& opening, Endpoint4 inside) const {
    const Flow& flow = opening.flow();
    return tables_->shared.outside_of(opening.packet().shard, inside, flow.protocol, flow.space);
  }

  // The port may have changed hands since the packet was steered, and another chain's inside
  // address can take a packet away from its port's shard.
  std::optional<Mapping> find(const Opening& opening, Endpoint4 outside) const {
    const auto inside = inside_of(outside, opening.flow());
    if (!inside || steering_->shard_of_host(inside->address) != opening.packet().shard)
      return std::nullopt;
    return Mapping{.inside = *inside, .outside = outside};
  }

  // With blocks, only a block's first and last mapping make an event.
  std::optional<Event> event_for(const Flow& flow, const Place& place,
                                 const Mapping& mapping) const {
    if (logs().empty()) return std::nullopt;
    if (is_tunnel(flow.protocol))
      return event_of(flow, mapping, Endpoint4{.address = place.remote});
    Event event = event_of(flow, mapping, std::nullopt);
    if (!tables_->ports.has_blocks()) return event;
    const auto block = tables_->ports.block_with_only(place);
    if (!block) return std::nullopt;
    event.mapping.inside.port = Be16{0};
    event.mapping.outside.port = Be16{static_cast<std::uint16_t>(block->first)};
    event.last_port = Be16{static_cast<std::uint16_t>(block->last)};
    return event;
  }

  const Steering* steering_;
  std::unique_ptr<Tables> tables_;
  Verdict over_quota_;
  bool has_given_filtering_;
};

}  // namespace

std::unique_ptr<Mapper> independent_mapper(Setup& setup, const Realms& realms,
                                           const StaticMappings& statics) {
  return std::make_unique<IndependentMapper>(setup, realms, statics);
}

}  // namespace flowshift::nat
