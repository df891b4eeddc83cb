#pragma once

#include <cstdint>

#include "workers/engine/executor.h"
#include "workers/engine/fabric.h"

namespace flowshift {

// Finds each packet's flow in its shard's table, and opens new flows.
class Lookup {
 public:
  Lookup(Fabric& fabric, CoreId self, Executor& executor);

  // Takes at most kBatch packets of shards whose tables this core has, and sets their flow, chain,
  // direction and class. A packet that gets no flow is dropped, and its `flow` is null.
  void resolve(Batch packets, Nanos now);

 private:
  struct Hint {
    std::uint64_t hash;
    const FlowIndex::Bucket* bucket;
    Flow* likely;
  };

  std::uint64_t hash_of(const Packet& packet) const;
  void prefetch(Batch packets, Hint* hints) const;
  FlowTable::Match find(const Packet& packet, const Hint& hint);
  FlowTable::Match search_or_open(const Packet& packet, std::uint64_t hash);
  Verdict open(const Packet& packet, std::uint64_t hash, Flow*& opened);

  Fabric* fabric_;
  Io* io_;
  Executor* executor_;
  CoreStats* stats_;
};

}  // namespace flowshift
