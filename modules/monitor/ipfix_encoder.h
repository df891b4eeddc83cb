#pragma once

#include <cstdint>

#include "modules/ipfix_writer.h"
#include "modules/monitor/record.h"

namespace flowshift::monitor {

// Each direction gets a record of its own, since common collectors skip the reverse elements of
// RFC 5103.
class IpfixEncoder {
 public:
  using Record = FlowRecord;
  static constexpr bool kIsBinary = true;

  IpfixEncoder(std::uint32_t observation_domain, Nanos template_interval)
      : writer_(observation_domain, template_interval) {}

  void encode(const Record& record, Sink& sink);
  void flush(Sink& sink) { writer_.flush(sink); }

 private:
  IpfixWriter writer_;
};

}  // namespace flowshift::monitor
