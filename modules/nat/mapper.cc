#include "modules/nat/mapper.h"

#include <fmt/core.h>

namespace flowshift::nat {
namespace {

// It goes by words. A load that spans several smaller stores has to wait for them all.
Tuple4 with_endpoint(const Tuple4& tuple, End end, Endpoint4 endpoint) {
  const TupleLanes<std::uint32_t> old = lanes_of(tuple);
  const std::uint32_t address = endpoint.address.raw();
  const std::uint32_t port = endpoint.port.raw();
  return std::bit_cast<Tuple4>(
      end == End::kSource ? std::array{address, old.destination, (old.ports & 0xffff'0000U) | port}
                          : std::array{old.source, address, (old.ports & 0xffffU) | port << 16U});
}

SharedMappings::Use use_by(const Flow& flow, End end, const Mapping& mapping) {
  return {.mapping = mapping,
          .protocol = flow.protocol,
          .remote = endpoint_at(other(end), flow.ipv4.key).address,
          .space = flow.space};
}

bool maps_independently(const Setup& setup) {
  const bool is_possible = setup.chain().shard_key == ShardKey::kInsideAddress;
  const auto given = setup.arguments().optional("mapping");
  if (!given) return is_possible;
  const bool is_wanted = given->choice({"endpoint_independent", "address_and_port_dependent"}) == 0;
  if (is_wanted && !is_possible) given->refuse("needs 'shard_key: inside_address' in its chain");
  return is_wanted;
}

Filtering filtering_of(const Argument& arguments, bool is_independent) {
  const auto given = arguments.optional("filtering");
  if (!given) return Filtering::kAddressDependent;
  const auto filtering = static_cast<Filtering>(
      given->choice({"endpoint_independent", "address_dependent", "address_and_port_dependent"}));
  if (!is_independent && filtering != Filtering::kAddressAndPortDependent) {
    given->refuse("needs endpoint-independent mapping, which 'shard_key: inside_address' gives");
  }
  return filtering;
}

}  // namespace

Mapper::Mapper(Setup& setup, const Realms& realms, const StaticMappings& statics)
    : steering_(&setup.steering()),
      pool_(setup, realms.outside, statics.whole_addresses()),
      created_(setup.counter("mappings")),
      ended_(setup.counter("mappings_ended")),
      has_given_filtering_(setup.arguments().optional("filtering").has_value()) {
  const Argument& arguments = setup.arguments();
  const bool is_independent = maps_independently(setup);
  const Filtering filtering = filtering_of(arguments, is_independent);
  if (is_independent) {
    if (pool_.address_count() > SharedMappings::kMaxAddresses) {
      arguments.required("addresses")
          .refuse(fmt::format("endpoint-independent mapping takes at most {} addresses, not {}",
                              SharedMappings::kMaxAddresses, pool_.address_count()));
    }
    shared_ = std::make_unique<SharedMappings>(pool_, filtering, setup.config());
  }
  if (const auto log = arguments.optional("log")) {
    log_ = setup.log(*log, MappingEncoder(setup.name()));
  }
}

// It guesses that the source is mapped, and that the first port to be tried is free.
[[gnu::flatten]] void Mapper::prefetch(const Preview& preview, const Tuple4& tuple) const {
  if (shared_) return;
  const auto term_at = [&](Be32 address) {
    return steering_->term_to_reach(
        preview.packet().shard,
        with_endpoint(tuple, End::kSource, {.address = address, .port = Be16{0}}));
  };
  pool_.offer_first(tuple.source, preview.random(), term_at, [&](Endpoint4 outside) {
    preview.prefetch_claim(with_endpoint(tuple, End::kSource, outside));
  });
}

// Ports are drawn at random (RFC 6056).
[[gnu::flatten]] bool Mapper::map(Opening& opening, End end, Mapping& mapping) const {
  if (!shared_) return map_alone(opening, end, mapping);
  const std::optional<Mapping> shared = map_shared(opening, end, opening.random());
  if (shared) mapping = *shared;
  return shared.has_value();
}

bool Mapper::map_alone(Opening& opening, End end, Mapping& mapping) const {
  const Tuple4 tuple = opening.tuple();
  const Be32 host = end == End::kSource ? tuple.source : tuple.destination;
  const auto note = [&](const Endpoint4& outside) {
    mapping.inside.address = host;
    mapping.inside.port = end == End::kSource ? tuple.ports.source : tuple.ports.destination;
    mapping.outside.address = outside.address;
    mapping.outside.port = outside.port;
    return true;
  };
  if (opening.previous() != nullptr) {
    if (const auto kept = reclaim_previous(opening, end)) return note(*kept);
  }
  const auto term_at = [&](Be32 address) {
    const Endpoint4 portless{.address = address, .port = Be16{0}};
    return steering_->term_to_reach(opening.packet().shard, with_endpoint(tuple, end, portless));
  };
  const auto claim = [&](const Endpoint4& endpoint) {
    return opening.claim(with_endpoint(tuple, end, endpoint)) && note(endpoint);
  };
  if (!pool_.search(host, opening.random(), term_at, claim)) return false;
  note_creation(opening, end, mapping);
  return true;
}

// A new connection on an old one's tuple goes on with its mapping. The server then sees that too,
// and ignores a forged SYN as it would without a NAT.
[[gnu::noinline]] std::optional<Endpoint4> Mapper::reclaim_previous(Opening& opening,
                                                                    End end) const {
  const Flow* previous = opening.previous();
  if (previous->ipv4.key != opening.flow().ipv4.key) return std::nullopt;
  const Endpoint4 outside = endpoint_at(end, previous->ipv4.alias);
  const bool is_kept = pool_.number_of(outside.address) &&
                       opening.claim(with_endpoint(opening.tuple(), end, outside));
  return is_kept ? std::optional(outside) : std::nullopt;
}

[[gnu::noinline]] std::optional<Mapping> Mapper::map_shared(Opening& opening, End end,
                                                            std::uint64_t draw) const {
  const Tuple4 tuple = opening.tuple();
  const Endpoint4 inside = endpoint_at(end, tuple);
  const ShardId shard = opening.packet().shard;
  const std::uint8_t protocol = opening.flow().protocol;
  const auto term_at = [shard](Be32 /*address*/) { return shard; };
  pool_.offer_first(inside.address, draw, term_at,
                    [&](Endpoint4 likely) { shared_->prefetch(likely, protocol); });
  // Between two such mappings each direction is a flow in its sender's shard, and needs no alias.
  const bool is_one_way = inside_of(endpoint_at(other(end), tuple), opening.flow()).has_value();
  const auto claim = [&](Endpoint4 endpoint) {
    return is_one_way || opening.claim(with_endpoint(tuple, end, endpoint));
  };

  auto outside = shared_->outside_of(shard, inside, protocol, opening.flow().space);
  if (outside && !claim(*outside)) return std::nullopt;
  if (!outside) {
    pool_.search(inside.address, draw, term_at, [&](Endpoint4 endpoint) {
      if (shared_->is_free(endpoint, protocol) && claim(endpoint)) outside = endpoint;
      return outside.has_value();
    });
  }
  if (!outside) return std::nullopt;

  const Mapping mapping{.inside = inside, .outside = *outside};
  const auto joined = shared_->join(shard, use_by(opening.flow(), end, mapping));
  if (joined == SharedMappings::Joined::kNoRoom) return std::nullopt;
  if (joined == SharedMappings::Joined::kFirst) note_creation(opening, end, mapping);
  return mapping;
}

std::optional<Mapping> Mapper::find_shared(const Opening& opening, Endpoint4 outside) const {
  const auto inside = inside_of(outside, opening.flow());
  // Another chain's inside address can take a packet away from its port's shard.
  if (!inside || steering_->port_term(outside.port) != opening.packet().shard) return std::nullopt;
  return Mapping{.inside = *inside, .outside = outside};
}

std::optional<Mapping> Mapper::admit(Opening& opening, bool is_hairpin) const {
  const auto mapping = find_shared(opening, endpoint_at(End::kDestination, opening.tuple()));
  if (!mapping) return std::nullopt;
  const ShardId shard = opening.packet().shard;
  const SharedMappings::Use use = use_by(opening.flow(), End::kDestination, *mapping);
  if (!(is_hairpin || shared_->admits(shard, use)) ||
      !opening.claim(with_endpoint(opening.tuple(), End::kDestination, mapping->inside)) ||
      shared_->join(shard, use) == SharedMappings::Joined::kNoRoom) {
    return std::nullopt;
  }
  return mapping;
}

bool Mapper::invites(const Opening& opening) const {
  if (!has_given_filtering_) return false;
  const Flow& flow = opening.flow();
  const auto mapping = find_shared(opening, endpoint_at(End::kDestination, flow.ipv4.key));
  return mapping &&
         shared_->admits(opening.packet().shard, use_by(flow, End::kDestination, *mapping));
}

bool Mapper::restore(Opening& opening, End end, const Mapping& mapping, bool is_hairpin) const {
  const auto& [inside, outside] = mapping;
  const ShardId shard = opening.packet().shard;
  const Tuple4 tuple = opening.tuple();
  const Endpoint4 named = endpoint_at(end, tuple);
  if (!pool_.number_of(outside.address) || (named != inside && named != outside)) return false;
  const Tuple4 rewritten = with_endpoint(tuple, end, named == inside ? outside : inside);
  if (!shared_) return opening.claim(rewritten);

  const std::uint8_t protocol = opening.flow().protocol;
  if (steering_->port_term(outside.port) != shard ||
      !(shared_->is_free(outside, protocol) || inside_of(outside, opening.flow()) == inside) ||
      shared_->outside_of(shard, inside, protocol, opening.flow().space).value_or(outside) !=
          outside) {
    return false;
  }
  // A hairpin between two such mappings has no alias; see map_shared().
  return (opening.claim(rewritten) || is_hairpin) &&
         shared_->join(shard, use_by(opening.flow(), end, mapping)) !=
             SharedMappings::Joined::kNoRoom;
}

void Mapper::release(Closing& closing, End end, const Mapping& mapping) const {
  if (shared_ && !shared_->leave(closing.shard(), use_by(closing.flow(), end, mapping))) return;
  if (!shared_ && closing.leaves_alias() &&
      endpoint_at(end, closing.flow().ipv4.alias) == mapping.outside)
    return;
  closing.count(ended_);
  if (!log_) return;
  MappingEncoder::Record record = record_of(closing.flow(), end, mapping, closing.time());
  record.ending = closing.ending();
  closing.write(*log_, record);
}

void Mapper::note_creation(Opening& opening, End end, const Mapping& mapping) const {
  opening.count(created_);
  if (!log_) return;
  opening.write(*log_, record_of(opening.flow(), end, mapping, opening.time_of(opening.packet())));
}

MappingEncoder::Record Mapper::record_of(const Flow& flow, End end, const Mapping& mapping,
                                         Nanos time) const {
  MappingEncoder::Record record{
      .time = time, .mapping = mapping, .protocol = flow.protocol, .space = flow.space};
  if (!shared_) record.remote = endpoint_at(other(end), flow.ipv4.key);
  return record;
}

}  // namespace flowshift::nat
