#pragma once

#include <bitset>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#include "modules/monitor/record.h"
#include "workers/nf/sink.h"

namespace flowshift::monitor {

// Packs records into IPFIX messages (RFC 7011). Each direction gets its own, since common
// collectors skip the reverse elements of RFC 5103. A template goes just ahead of the first record
// that needs it, and again once `template_interval` has passed.
class IpfixEncoder {
 public:
  using Record = FlowRecord;
  static constexpr bool kIsBinary = true;

  IpfixEncoder(std::uint32_t observation_domain, Nanos template_interval)
      : observation_domain_(observation_domain), template_interval_(template_interval) {}

  void encode(const Record& record, Sink& sink);
  void flush(Sink& sink);

 private:
  using Clock = std::chrono::steady_clock;

  void begin_message();
  void add_to_set(std::uint16_t id, const std::string& bytes);

  std::uint32_t observation_domain_;
  std::chrono::nanoseconds template_interval_;

  std::bitset<8> announced_;  // By template.
  Clock::time_point next_refresh_;
  std::uint32_t records_sent_ = 0;

  // The message in the making.
  std::string sets_;
  std::uint32_t records_ = 0;
  std::size_t last_set_start_ = 0;
  std::uint16_t last_set_id_ = 0;
};

}  // namespace flowshift::monitor
