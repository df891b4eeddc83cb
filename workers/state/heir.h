#pragma once

#include <cstddef>
#include <cstdint>

#include "workers/engine/fabric.h"
#include "workers/logs/log_writer.h"
#include "workers/state/lineage.h"

namespace flowshift {

struct Inheritance {
  std::uint64_t kept = 0;
  // Also those that the chain now translates otherwise, since their peers will not know them.
  std::uint64_t ended = 0;
};

// Takes another engine's flows into one whose cores are not running. A flow stays in the chain of
// the same name, and each function there gets the state of its predecessor.
class Heir {
 public:
  Heir(Fabric& fabric, LogWriter& logs, const Lineage& lineage);

  // Of `former` it reads what is not the functions' state, which is at `states`. Returns which of
  // the former chain's functions have a successor to close their state.
  FunctionSet adopt(const Flow& former, const std::byte* states);

  const Inheritance& tally() const { return tally_; }

 private:
  bool take_in(const Flow& former, const std::byte* states, FunctionSet& taken);

  Fabric* fabric_;
  LogWriter* logs_;
  const Lineage* lineage_;
  Context context_;
  Inheritance tally_;
};

}  // namespace flowshift
