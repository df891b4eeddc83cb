#include "modules/monitor/json_encoder.h"

#include <array>
#include <string_view>

#include "workers/net/address.h"
#include "workers/nf/json_line.h"

namespace flowshift::monitor {
namespace {

constexpr std::uint64_t kJsonVersion = 1;

std::string_view name_of(EndReason reason) {
  constexpr std::array kNames{"idle", "active", "closed", "shutdown", "evicted"};
  return kNames.at(static_cast<std::size_t>(reason) - 1);
}

std::string letters_of(unsigned tcp_flags) {
  std::string letters;
  for (const char letter : std::string_view("FSRPAUEC")) {
    if ((tcp_flags & 1U) != 0) letters += letter;
    tcp_flags >>= 1U;
  }
  return letters;
}

}  // namespace

void JsonEncoder::encode(const Record& record, Sink& sink) const {
  const Period& period = record.period;
  JsonLine line;
  line.add("version", kJsonVersion)
      .add("function", function_)
      .add_time("first", period.first)
      .add_time("last", period.last)
      .add("protocol", record.protocol);
  std::visit(
      [&](const auto& tuple) {
        line.add("source", to_string(tuple.source))
            .add("source_port", tuple.ports.source.value())
            .add("destination", to_string(tuple.destination))
            .add("destination_port", tuple.ports.destination.value());
      },
      record.tuple);
  line.add_tags(record.space);
  for (const std::size_t way : {0, 1}) {
    const std::string prefix = way == 0 ? "" : "reply_";
    line.add(prefix + "packets", period.traffic[way].packets)
        .add(prefix + "bytes", period.traffic[way].bytes)
        .add(prefix + "ip_bytes", period.traffic[way].ip_bytes)
        .add(prefix + "tcp_flags", letters_of(period.tcp_flags[way]));
    if (record.is_icmp() && period.traffic[way].packets != 0) {
      line.add(prefix + "icmp_type", period.icmp[way].type)
          .add(prefix + "icmp_code", period.icmp[way].code);
    }
  }
  line.add("end_reason", name_of(record.reason)).write_to(sink);
}

}  // namespace flowshift::monitor
