#include "modules/nat/mapper.h"

namespace flowshift::nat {
namespace {

// The first argument that only endpoint-independent mapping can honour.
std::optional<Argument> need_for_independence(const Argument& arguments) {
  if (auto given = arguments.optional("filtering");
      given && filtering_in(*given) != Filtering::kAddressAndPortDependent) {
    return given;
  }
  for (const auto* key :
       {"port_allocation", "block_size", "max_ports_per_host", "max_flows_per_host"}) {
    if (auto given = arguments.optional(key)) return given;
  }
  return std::nullopt;
}

bool maps_independently(const Setup& setup) {
  const auto need = need_for_independence(setup.arguments());
  const auto given = setup.arguments().optional("mapping");
  if (!given) return need || setup.chain().shard_key == ShardKey::kInsideAddress;
  const bool is_wanted = given->choice({"endpoint_independent", "address_and_port_dependent"}) == 0;
  if (need && !is_wanted) need->refuse("needs 'mapping: endpoint_independent'");
  return is_wanted;
}

}  // namespace

std::unique_ptr<Mapper> Mapper::make(Setup& setup, const Realms& realms,
                                     const StaticMappings& statics) {
  return maps_independently(setup) ? independent_mapper(setup, realms, statics)
                                   : dependent_mapper(setup, realms, statics);
}

Mapper::Mapper(Setup& setup, const Realms& realms, const StaticMappings& statics)
    : pool_(std::make_unique<Pool>(setup, realms.outside, statics.whole_addresses())),
      live_(setup.config().cores),
      logs_(setup),
      ended_(setup.counter("mappings_ended")),
      created_(setup.counter("mappings")),
      ports_exhausted_(setup.drop_reason("nat_ports_exhausted")) {}

void Mapper::report(Gauges& gauges) const {
  std::uint64_t sum = 0;
  for (const Live& live : live_) sum += live.mappings.get();
  gauges.add("nat_mappings", {}, std::max<std::int64_t>(static_cast<std::int64_t>(sum), 0));
}

void Mapper::take_pool_of(Mapper& former, const Steering& steering) {
  pool_.swap(former.pool_);
  pool_->serve(steering);
  live_.swap(former.live_);
}

bool Mapper::reclaim(Opening& opening, End end, const Mapping& mapping, bool is_hairpin) const {
  const auto alias = alias_for(opening, end, mapping);
  return alias && (opening.claim(*alias) || is_hairpin);
}

std::optional<Tuple4> Mapper::alias_for(const Opening& opening, End end,
                                        const Mapping& mapping) const {
  const auto& [inside, outside] = mapping;
  const Endpoint4 named = endpoint_at(end, opening.tuple());
  if (!pool_->addresses().number_of(outside.address) || (named != inside && named != outside))
    return std::nullopt;
  return with_endpoint(opening.tuple(), end, named == inside ? outside : inside);
}

Event Mapper::event_of(const Flow& flow, const Mapping& mapping, std::optional<Endpoint4> remote) {
  return {.mapping = mapping, .protocol = flow.protocol, .space = flow.space, .remote = remote};
}

void Mapper::note_creation(Opening& opening, std::optional<Event> event) {
  opening.count(created_);
  live_[opening.core()].mappings.add();
  if (!event || logs_.empty()) return;
  event->time = opening.time_of(opening.packet());
  logs_.write(opening, *event);
}

void Mapper::note_end(Closing& closing, std::optional<Event> event) {
  closing.count(ended_);
  live_[closing.core()].mappings.subtract();
  if (!event) return;
  event->time = closing.time();
  event->ending = closing.ending();
  logs_.write(closing, *event);
}

}  // namespace flowshift::nat
