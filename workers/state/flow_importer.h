#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "workers/logs/log_writer.h"
#include "workers/state/flow_resumer.h"

namespace flowshift {

struct Inheritance {
  std::uint64_t kept = 0;
  // Also those that the chain now translates otherwise, since their peers will not know them.
  std::uint64_t ended = 0;
  // The former functions, as "chain/function", whose state some kept flow has lost.
  std::set<std::string> lost_state;
};

// Takes another engine's flows into one whose cores are not running, and keeps count.
class FlowImporter {
 public:
  FlowImporter(SharedState& shared_state, LogWriter& logs, FormerLayout layout);

  const FlowResumer& resumer() const { return resumer_; }

  // See FlowResumer::insert().
  Flow* adopt(const FlowResumer::Former& former, FunctionSet& taken);

  void add_to(Inheritance& tally) const;

 private:
  SharedState* shared_state_;
  LogWriter* logs_;
  FlowResumer resumer_;
  std::vector<FunctionSet> lost_;  // By former chain.
  std::uint64_t kept_ = 0;
  std::uint64_t ended_ = 0;
};

}  // namespace flowshift
