#pragma once

#include <optional>

#include "modules/monitor/record.h"
#include "workers/nf/context.h"
#include "workers/nf/setup.h"
#include "workers/nf/tcp_state.h"

namespace flowshift::monitor {

// Cuts each flow's packets into records. Every packet is in exactly one.
class Exporter {
 public:
  struct FlowState {
    Period period;
    TcpState tcp;
  };

  // Nothing without the argument `export`.
  static std::optional<Exporter> from(Setup& setup);

  void add(const Packet& packet, FlowState& flow, Context context) const;
  void close(FlowState& flow, Closing& closing) const;

 private:
  Exporter(Setup& setup, const Argument& destination);

  void write_error(const Packet& packet, Context& context) const;
  void end_period(Period& period, const Flow& entry, EndReason reason, Context& context) const;

  Log<FlowRecord> log_;
  Nanos active_timeout_;
};

}  // namespace flowshift::monitor
