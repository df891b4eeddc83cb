// Takes in the flows of the worker that this one is about to replace, as they change there.
#pragma once

#include <string_view>

#include "workers/state/flow_importer.h"

namespace flowshift {

// Only while no core runs. Nothing is counted or logged, since the other worker does that.
class FlowInheritor {
 public:
  // For a full copy, so it discards the flows of any earlier one.
  FlowInheritor(SharedState& shared_state, LogWriter& logs, FormerLayout layout);

  const ChainMap& chain_map() const { return importer_.resumer().chain_map(); }

  // `age` is the time since they were written. Throws std::invalid_argument.
  void add(std::string_view records, Nanos age);
  // What has become of the other worker's flows, of which it has so many.
  Inheritance tally(std::uint64_t offered) const;

 private:
  SharedState* shared_state_;
  FlowImporter importer_;
};

}  // namespace flowshift
