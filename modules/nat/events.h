#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "modules/nat/shared_mappings.h"
#include "workers/nf/context.h"

namespace flowshift::nat {

// The beginning or the end of a mapping from the pool, or of a host's use of a block of ports.
struct Event {
  Nanos time;
  Mapping mapping;  // A block has its first port outside, and none inside.
  std::uint8_t protocol;
  AddressSpace space;
  std::optional<Endpoint4> remote;  // If the mapping is for that endpoint alone.
  std::optional<Be16> last_port;    // Of a block.
  std::optional<Ending> ending;
};

// Writes each event to all the logs that the arguments `log`, `ipfix` and `syslog` name.
class EventLogs {
 public:
  explicit EventLogs(Setup& setup);

  bool empty() const { return logs_.empty(); }
  void write(Context& context, const Event& event) const {
    for (const Log<Event>& log : logs_) context.write(log, event);
  }

 private:
  std::vector<Log<Event>> logs_;
};

}  // namespace flowshift::nat
