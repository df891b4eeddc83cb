#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "modules/nat/mapping_log.h"
#include "modules/nat/pool.h"
#include "modules/nat/realms.h"
#include "modules/nat/shared_mappings.h"
#include "modules/nat/static_mappings.h"
#include "workers/net/rewrite.h"

namespace flowshift::nat {

inline Endpoint4 endpoint_at(End end, const Tuple4& tuple) {
  if (end == End::kSource) return {.address = tuple.source, .port = tuple.ports.source};
  return {.address = tuple.destination, .port = tuple.ports.destination};
}

inline End other(End end) { return end == End::kSource ? End::kDestination : End::kSource; }

// Gives flows their mappings from the pool, and takes them back. It runs on the shard's owner.
//
// A mapping that depends on the remote endpoint needs no record but the flow's alias in the flow
// table, so it moves with its shard and ends with its flow. The others are SharedMappings.
class Mapper {
 public:
  // Reads the arguments `mapping`, `filtering` and `log`, and those of the pool.
  Mapper(Setup& setup, const Realms& realms, const StaticMappings& statics);
  Mapper(const Mapper&) = delete;
  Mapper& operator=(const Mapper&) = delete;

  // For a new flow that has an inside endpoint at `end`. False if no port is free.
  bool map(Opening& opening, End end, Mapping& mapping) const;
  void prefetch(const Preview& preview, const Tuple4& tuple) const;
  // For a new flow to an outside endpoint. Nothing unless that has a mapping which lets it in.
  std::optional<Mapping> admit(Opening& opening, bool is_hairpin) const;
  // Whether admit() lets it in under a `filtering` that the operator has asked for.
  bool invites(const Opening& opening) const;
  // For a flow that had the mapping under another configuration. False if it cannot keep it.
  bool restore(Opening& opening, End end, const Mapping& mapping, bool is_hairpin) const;
  // Undoes any of those. `end` is where the flow's key has the mapped endpoint.
  void release(Closing& closing, End end, const Mapping& mapping) const;

  // For any core. It knows only endpoint-independent mappings.
  std::optional<Endpoint4> inside_of(Endpoint4 outside, const Flow& flow) const {
    return shared_ ? shared_->inside_of(outside, flow.protocol, flow.space) : std::nullopt;
  }

 private:
  bool map_alone(Opening& opening, End end, Mapping& mapping) const;
  std::optional<Endpoint4> reclaim_previous(Opening& opening, End end) const;
  std::optional<Mapping> find_shared(const Opening& opening, Endpoint4 outside) const;
  std::optional<Mapping> map_shared(Opening& opening, End end, std::uint64_t draw) const;
  void note_creation(Opening& opening, End end, const Mapping& mapping) const;
  MappingEncoder::Record record_of(const Flow& flow, End end, const Mapping& mapping,
                                   Nanos time) const;

  const Steering* steering_;
  Pool pool_;
  std::unique_ptr<SharedMappings> shared_;  // Null if mappings depend on the remote endpoint.
  std::optional<Log<MappingEncoder::Record>> log_;
  CounterId created_;
  CounterId ended_;
  bool has_given_filtering_;
};

}  // namespace flowshift::nat
