#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "modules/nat/endpoints.h"
#include "modules/nat/events.h"
#include "modules/nat/pool.h"
#include "modules/nat/realms.h"
#include "modules/nat/static_mappings.h"
#include "workers/nf/gauges.h"

namespace flowshift::nat {

// Gives flows their mappings from the pool, and takes them back. It runs on the shard's owner.
// There is one kind for each value of the argument `mapping`.
class Mapper {
 public:
  static std::unique_ptr<Mapper> make(Setup& setup, const Realms& realms,
                                      const StaticMappings& statics);
  Mapper(const Mapper&) = delete;
  Mapper& operator=(const Mapper&) = delete;
  virtual ~Mapper() = default;

  // For a new flow that has an inside endpoint at `end`.
  virtual Verdict map(Opening& opening, End end, Mapping& mapping) = 0;
  virtual void prefetch(const Preview& /*preview*/, const Tuple4& /*tuple*/) const {}
  // For a new flow to an outside endpoint. Nothing unless that has a mapping which lets it in.
  virtual std::optional<Mapping> admit(Opening& /*opening*/, bool /*is_hairpin*/) {
    return std::nullopt;
  }
  // Whether admit() lets it in under a `filtering` that the operator has asked for.
  virtual bool invites(const Opening& /*opening*/) const { return false; }
  // For a flow that had the mapping under another configuration. False if it cannot keep it.
  virtual bool restore(Opening& opening, End end, const Mapping& mapping, bool is_hairpin) = 0;
  // A mapper that keeps tables can take them over from one with the same arguments. Each flow then
  // only claims its alias again.
  virtual bool keeps_tables() const { return false; }
  virtual void take_over(Mapper& /*former*/) {}
  bool reclaim(Opening& opening, End end, const Mapping& mapping, bool is_hairpin) const;
  // Undoes any of those. `end` is where the flow's key has the mapped endpoint.
  virtual void release(Closing& closing, End end, const Mapping& mapping) = 0;

  virtual bool passes_tunnels() const { return false; }
  virtual bool has_blocks() const { return false; }
  // For any core. It knows only endpoint-independent mappings.
  virtual std::optional<Endpoint4> inside_of(Endpoint4 /*outside*/, const Flow& /*flow*/) const {
    return std::nullopt;
  }
  virtual void report(Gauges& gauges) const;

 protected:
  Mapper(Setup& setup, const Realms& realms, const StaticMappings& statics);

  const Pool& pool() const { return *pool_; }
  void take_pool_of(Mapper& former, const Steering& steering);
  const EventLogs& logs() const { return logs_; }
  Verdict ports_exhausted() const { return ports_exhausted_; }

  // What restore() has to claim. Nothing if the mapping does not fit the flow or the pool.
  std::optional<Tuple4> alias_for(const Opening& opening, End end, const Mapping& mapping) const;
  // `remote` is given for a mapping that serves only that endpoint.
  static Event event_of(const Flow& flow, const Mapping& mapping, std::optional<Endpoint4> remote);
  // Each counts a mapping, and logs the event if there is one.
  void note_creation(Opening& opening, std::optional<Event> event);
  void note_end(Closing& closing, std::optional<Event> event);
  void note_restoration(const Opening& opening) { live_[opening.core()].mappings.add(); }

 private:
  // A mapping may end on another core, so only the sum means anything.
  struct alignas(kCacheLine) Live {
    Counter mappings;
  };

  std::unique_ptr<Pool> pool_;  // Tables point to it.
  std::vector<Live> live_;
  EventLogs logs_;
  CounterId ended_;
  CounterId created_;
  Verdict ports_exhausted_;
};

std::unique_ptr<Mapper> dependent_mapper(Setup& setup, const Realms& realms,
                                         const StaticMappings& statics);
std::unique_ptr<Mapper> independent_mapper(Setup& setup, const Realms& realms,
                                           const StaticMappings& statics);

}  // namespace flowshift::nat
