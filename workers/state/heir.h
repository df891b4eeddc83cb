#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "workers/engine/fabric.h"
#include "workers/logs/log_writer.h"

namespace flowshift {

struct ChainShape {
  std::string name;
  std::vector<StateShape> functions;
};

std::vector<ChainShape> shapes_of(const ChainSet& chains);

struct Inheritance {
  std::uint64_t kept = 0;
  // Also those that the chain now translates otherwise, since their peers will not know them.
  std::uint64_t ended = 0;
};

// Takes another engine's flows into one whose cores are not running. A flow stays in the chain of
// the same name, and each function there gets the state of its namesake.
class Heir {
 public:
  Heir(Fabric& fabric, LogWriter& logs, std::span<const ChainShape> former);

  // Of `former` it reads what is not the functions' state, which is at `states`. Returns which of
  // the former chain's functions have a successor to close their state.
  FunctionSet adopt(const Flow& former, const std::byte* states);

  const Inheritance& tally() const { return tally_; }

 private:
  struct Successor {
    ChainId chain;
    std::vector<std::optional<Bequest>> bequests;
  };

  bool take_in(const Flow& former, const std::byte* states, FunctionSet& taken);

  Fabric* fabric_;
  LogWriter* logs_;
  Context context_;
  std::vector<std::optional<Successor>> successors_;  // By former chain.
  Inheritance tally_;
};

}  // namespace flowshift
