#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>

#include "workers/engine/shared_state.h"
#include "workers/logs/log_writer.h"
#include "workers/state/chain_map.h"

namespace flowshift {

struct Inheritance {
  std::uint64_t kept = 0;
  // Also those that the chain now translates otherwise, since their peers will not know them.
  std::uint64_t ended = 0;
  // The former functions, as "chain/function", whose state some kept flow has lost.
  std::set<std::string> lost_state;
};

struct FormerPort {
  std::string name;
  bool is_outside;
};

std::vector<FormerPort> ports_of(const SharedState& shared_state);

// Takes another engine's flows into one whose cores are not running. A flow stays in the chain of
// the same name, and each function there gets the state of its predecessor.
class FlowImporter {
 public:
  FlowImporter(SharedState& shared_state, LogWriter& logs, const ChainMap& chain_map,
               std::span<const FormerPort> ports);

  // Of `former` it reads what is not the functions' state, which is at `states`. Returns which of
  // the former chain's functions have a successor to close their state.
  FunctionSet adopt(const Flow& former, const TcpHistory& history, const std::byte* states);

  Inheritance tally() const;

 private:
  AddressSpace space_of(const Flow& former) const;
  bool take_in(const Flow& former, const TcpHistory& history, const std::byte* states,
               FunctionSet& taken);

  SharedState* shared_state_;
  LogWriter* logs_;
  const ChainMap* chain_map_;
  Context context_;
  std::vector<Counter> unread_counters_;
  Ring<LogEntry> unread_log_{2};
  Context muted_;
  std::array<std::uint8_t, AddressSpace::kPorts> port_numbers_;  // By former number.
  bool has_same_sides_ = true;
  std::vector<FunctionSet> lost_;  // By former chain.
  Inheritance tally_;
};

}  // namespace flowshift
