// Alerts, in the form of Suricata's EVE log.
#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "modules/ids/match/rule_set.h"
#include "workers/base/time.h"
#include "workers/net/address_space.h"
#include "workers/net/flow_key.h"
#include "workers/nf/sink.h"

namespace flowshift::ids {

// The addresses of a packet as it went, with IPv4 where IPv6 maps it.
struct AlertEnds {
  Tuple6 tuple;
  Network network;
  std::uint8_t protocol;
  bool has_ports;
};

class AlertEncoder {
 public:
  // The text that goes with it is a summary of a message; see for_each_field().
  struct Record {
    Nanos time;
    std::uint64_t flow_id;
    RuleNumber rule;
    std::uint32_t transaction;
    AlertEnds ends;
    AlertEnds tunnel;
    std::uint8_t tunnel_depth;
    Role sender;
    App app;
    bool has_transaction;
    std::optional<std::array<std::uint8_t, 2>> icmp;  // The type and the code.
    AddressSpace space;
  };

  explicit AlertEncoder(std::shared_ptr<const RuleSet> rules) : rules_(std::move(rules)) {}

  void encode(const Record& record, Text summary, Sink& sink) const;

 private:
  std::shared_ptr<const RuleSet> rules_;
};

}  // namespace flowshift::ids
