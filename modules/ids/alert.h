// Alerts, in the form of Suricata's EVE log.
#pragma once

#include <memory>
#include <utility>

#include "modules/ids/rule_set.h"
#include "workers/base/time.h"
#include "workers/net/address_space.h"
#include "workers/net/parser.h"
#include "workers/nf/sink.h"

namespace flowshift::ids {

class AlertEncoder {
 public:
  struct Record {
    [[no_unique_address]] Facts facts;  // Its padding is needed.
    Nanos time;
    RuleNumber rule;
    Network network;
    std::uint8_t protocol;
    AddressSpace space;
  };

  explicit AlertEncoder(std::shared_ptr<const RuleSet> rules) : rules_(std::move(rules)) {}

  void encode(const Record& record, Sink& sink) const;

 private:
  std::shared_ptr<const RuleSet> rules_;
};

}  // namespace flowshift::ids
