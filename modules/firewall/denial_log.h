#pragma once

#include <memory>
#include <variant>

#include "modules/firewall/rules.h"
#include "workers/base/rate_limit.h"
#include "workers/nf/json_line.h"

namespace flowshift::firewall {

// A JSON line for each packet that the rules refuse.
class DenialLog {
 public:
  // Null without the argument `log`. The rules and the zones must outlive it.
  static std::unique_ptr<DenialLog> from(Setup& setup, const Rules& rules, const Zones& zones) {
    const auto destination = setup.arguments().optional("log");
    if (!destination) return nullptr;
    return std::make_unique<DenialLog>(setup, *destination, rules, zones);
  }

  DenialLog(Setup& setup, const Argument& destination, const Rules& rules, const Zones& zones)
      : log_(setup.log(destination,
                       Encoder{.function = setup.name(), .rules = &rules, .zones = &zones})),
        skipped_(setup.counter("log_skipped")),
        is_limited_(setup.config().is_live) {}

  template <typename Address>
  void write(Context& context, const Packet& packet, const Tuple<Address>& tuple, PortVlan entry,
             const Rule& rule) {
    const Nanos time = context.time_of(packet);
    if (is_limited_ && !limit_.allows(time)) {
      context.count(skipped_);
      return;
    }
    context.write(log_, {.time = time,
                         .rule = &rule,
                         .tuple = tuple,
                         .entry = entry,
                         .protocol = packet.layout.protocol});
  }

 private:
  struct Encoder {
    struct Record {
      Nanos time;
      const Rule* rule;
      std::variant<Tuple4, Tuple6> tuple;
      PortVlan entry;
      std::uint8_t protocol;
    };

    void encode(const Record& record, Sink& sink) const {
      const auto end_at = [](const auto& address, Be16 port) {
        return JsonLine().add("address", to_string(address)).add("port", port.value());
      };
      JsonLine line;
      line.add("version", 1)
          .add_time("time", record.time)
          .add("function", function)
          .add("action", record.rule->action == Action::kReject ? "reject" : "deny")
          .add("rule", rules->names()[rules->number_of(*record.rule)])
          .add("protocol", protocol_name(record.protocol));
      std::visit(
          [&](const auto& tuple) {
            line.add("source", end_at(tuple.source, tuple.ports.source))
                .add("destination", end_at(tuple.destination, tuple.ports.destination));
          },
          record.tuple);
      if (const std::string from = zones->name_of(record.entry); !from.empty())
        line.add("from", from);
      line.write_to(sink);
    }

    std::string function;
    const Rules* rules;
    const Zones* zones;
  };

  Log<Encoder::Record> log_;
  CounterId skipped_;
  bool is_limited_;
  RateLimit limit_{1000, 1000};  // So that a flood fills no disk.
};

}  // namespace flowshift::firewall
