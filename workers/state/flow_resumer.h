#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "workers/engine/shared_state.h"
#include "workers/state/chain_map.h"

namespace flowshift {

struct FormerPort {
  std::string name;
  bool is_outside;
};

// The chains and ports of another engine, which are needed to read its flows.
struct FormerLayout {
  static FormerLayout of(const SharedState& shared_state);
  // Of the functions' state, in a flow of that chain.
  std::size_t state_bytes(std::size_t chain) const { return sizes.at(chain); }
  void add(ChainShape chain);

  std::vector<ChainShape> chains;
  std::vector<std::size_t> sizes;
  std::vector<FormerPort> ports;
};

// Turns a flow of another engine into one of this engine's. It stays in the chain of the same name,
// and each function there gets the state of its predecessor. Only the owner of the flow's shard may
// call it, or anyone while no core runs.
class FlowResumer {
 public:
  // One such flow.
  struct Former {
    const Flow& flow;  // All but its functions' state.
    const std::byte* states;
    Resumption::Source source = Resumption::Source::kStopped;
    bool is_passive = false;
  };

  FlowResumer(SharedState& shared_state, FormerLayout layout);

  const FormerLayout& layout() const { return layout_; }
  const ChainMap& chain_map() const { return chain_map_; }
  ChainMap& chain_map() { return chain_map_; }

  // Any thread. Nothing if no chain takes it.
  std::optional<ShardId> shard_for(const Flow& former) const;
  ShardId shard_of_keys(const Flow& former) const;
  AddressSpace space_of(const Flow& former) const;
  // Starts to load the parts of the index that find() and insert() will need.
  void prefetch(ShardId shard, const Flow& former) const;
  // The flow that has its key already, or null.
  Flow* find(ShardId shard, const Flow& former) const;

  // Fills in `flow`, which is zeroed and in no table. False if the chain refuses it. `taken` gets
  // the former chain's functions whose successors will close their state.
  bool fill(CoreId core, ShardId shard, const Former& former, const ShardKeys& keys, Flow& flow,
            FunctionSet& taken) const;
  // The same into a new entry of the shard's table. Null if it is refused, or there is no room.
  Flow* insert(CoreId core, ShardId shard, const Former& former, FunctionSet& taken) const;
  // Frees a flow that another worker accounts for, so nothing is counted or logged. No packet may
  // point to it.
  void discard(CoreId core, ShardId shard, Flow& flow) const;

 private:
  const ChainMap::NextChain* chain_for(const Flow& former) const;

  SharedState* shared_state_;
  FormerLayout layout_;
  ChainMap chain_map_;
  std::array<std::uint8_t, AddressSpace::kPorts> port_numbers_{};  // By former number.
  bool has_same_sides_ = true;
};

// Whether a NAT gives both the same address and port. If not, the remote end cannot recognise
// the flow.
inline bool is_translated_alike(const Flow& one, const Flow& other) {
  return one.network != Network::kIpv4 || one.ipv4.alias == other.ipv4.alias;
}

}  // namespace flowshift
