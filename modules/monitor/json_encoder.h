#pragma once

#include <string>
#include <utility>

#include "modules/monitor/record.h"
#include "workers/nf/sink.h"

namespace flowshift::monitor {

// One line for each record.
class JsonEncoder {
 public:
  using Record = FlowRecord;

  explicit JsonEncoder(std::string function) : function_(std::move(function)) {}

  void encode(const Record& record, Sink& sink) const;

 private:
  std::string function_;
};

}  // namespace flowshift::monitor
