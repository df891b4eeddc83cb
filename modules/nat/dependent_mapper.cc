// A mapping that depends on the remote endpoint needs no record but the flow's alias in the flow
// table, so it moves with its shard and ends with its flow.

#include "modules/nat/mapper.h"

namespace flowshift::nat {
namespace {

class DependentMapper final : public Mapper {
 public:
  DependentMapper(Setup& setup, const Realms& realms, const StaticMappings& statics)
      : Mapper(setup, realms, statics), steering_(&setup.steering()) {
    pool().require_ports_for_each_shard(setup.arguments());
  }

  // It guesses that the source is mapped, and that the first port to be tried is free.
  [[gnu::flatten]] void prefetch(const Preview& preview, const Tuple4& tuple) const override {
    const auto term_at = [&](Be32 address) {
      return term_to_reach(preview.packet().shard, tuple, End::kSource, address);
    };
    pool().offer_first(tuple.source, preview.random(), term_at, [&](Endpoint4 outside) {
      preview.prefetch_claim(with_endpoint(tuple, End::kSource, outside));
    });
  }

  // Ports are drawn at random (RFC 6056).
  [[gnu::flatten]] Verdict map(Opening& opening, End end, Mapping& mapping) override {
    const Tuple4 tuple = opening.tuple();
    const Be32 host = end == End::kSource ? tuple.source : tuple.destination;
    const auto claim = [&](const Endpoint4& outside) {
      if (!opening.claim(with_endpoint(tuple, end, outside))) return false;
      mapping.inside.address = host;
      mapping.inside.port = end == End::kSource ? tuple.ports.source : tuple.ports.destination;
      mapping.outside.address = outside.address;
      mapping.outside.port = outside.port;
      return true;
    };
    if (opening.previous() != nullptr) {
      if (const auto kept = previous_endpoint(opening, end); kept && claim(*kept))
        return Verdict::kForward;
    }
    const auto term_at = [&](Be32 address) {
      return term_to_reach(opening.packet().shard, tuple, end, address);
    };
    if (!pool().search(host, opening.random(), term_at, claim)) return ports_exhausted();
    note_creation(opening, event_for(opening.flow(), end, mapping));
    return Verdict::kForward;
  }

  bool restore(Opening& opening, End end, const Mapping& mapping, bool /*is_hairpin*/) override {
    const auto alias = alias_for(opening, end, mapping);
    if (!alias || is_tunnel(opening.flow().protocol) || !opening.claim(*alias)) return false;
    note_restoration(opening);
    return true;
  }

  void release(Closing& closing, End end, const Mapping& mapping) override {
    if (closing.leaves_alias() && endpoint_at(end, closing.flow().ipv4.alias) == mapping.outside)
      return;
    note_end(closing, event_for(closing.flow(), end, mapping));
  }

 private:
  ShardId term_to_reach(ShardId shard, const Tuple4& tuple, End end, Be32 address) const {
    return steering_->term_to_reach(
        shard, with_endpoint(tuple, end, {.address = address, .port = Be16{0}}));
  }

  // A new connection on an old one's tuple goes on with its mapping. The server then sees that too,
  // and ignores a forged SYN as it would without a NAT.
  [[gnu::noinline]] std::optional<Endpoint4> previous_endpoint(const Opening& opening,
                                                               End end) const {
    const Flow& previous = *opening.previous();
    const Endpoint4 outside = endpoint_at(end, previous.ipv4.alias);
    const bool is_ours = previous.ipv4.key == opening.flow().ipv4.key &&
                         pool().addresses().number_of(outside.address);
    return is_ours ? std::optional(outside) : std::nullopt;
  }

  std::optional<Event> event_for(const Flow& flow, End end, const Mapping& mapping) const {
    if (logs().empty()) return std::nullopt;
    return event_of(flow, mapping, endpoint_at(opposite(end), flow.ipv4.key));
  }

  const Steering* steering_;
};

}  // namespace

std::unique_ptr<Mapper> dependent_mapper(Setup& setup, const Realms& realms,
                                         const StaticMappings& statics) {
  return std::make_unique<DependentMapper>(setup, realms, statics);
}

}  // namespace flowshift::nat
