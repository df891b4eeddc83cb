#include "modules/ids/alert.h"

#include <charconv>
#include <map>

#include "modules/ids/protocols/ip_protocols.h"
#include "modules/ids/protocols/message.h"
#include "workers/net/address.h"
#include "workers/nf/json_line.h"

namespace flowshift::ids {
namespace {

constexpr std::uint64_t kFormatVersion = 1;

JsonLine& add_ends(JsonLine& line, const AlertEnds& ends) {
  const auto text = [&](const Ipv6Address& address) {
    if (ends.network == Network::kIpv6) return to_string(address);
    return to_string(Be32{static_cast<std::uint32_t>(address.low.value())});
  };
  line.add("src_ip", text(ends.tuple.source));
  if (ends.has_ports) line.add("src_port", ends.tuple.ports.source.value());
  line.add("dest_ip", text(ends.tuple.destination));
  if (ends.has_ports) line.add("dest_port", ends.tuple.ports.destination.value());
  const auto* named = std::ranges::find(kIpProtocols, ends.protocol, &IpProtocol::number);
  if (named != kIpProtocols.end()) return line.add("proto", named->name);
  return line.add("proto", std::to_string(ends.protocol));
}

// A response's fields come after its request's, and replace those.
JsonLine application_fields(Text summary) {
  std::map<BufferId, Text> fields;
  for_each_field(summary, [&](BufferId id, Text value) { fields[id] = value; });
  JsonLine object;
  for (const auto& [id, value] : fields) {
    const Text key = info_of(id).eve_key;
    if (std::uint64_t status = 0; id == BufferId::kStatusCode) {
      if (std::from_chars(value.begin(), value.end(), status).ec == std::errc())
        object.add(key, status);
    } else if (id == BufferId::kDnsQueryNames) {
      object.add_list("query", JsonLine().add(key, value));
    } else {
      object.add(key, value);
    }
  }
  return object;
}

}  // namespace

void AlertEncoder::encode(const Record& record, Text summary, Sink& sink) const {
  const Rule& rule = rules_->rules[record.rule];
  JsonLine line;
  line.add_time("timestamp", record.time).add("flow_id", record.flow_id);
  line.add("event_type", "alert").add("version", kFormatVersion).add_tags(record.space);
  add_ends(line, record.ends);
  if (record.icmp) line.add("icmp_type", (*record.icmp)[0]).add("icmp_code", (*record.icmp)[1]);
  line.add("direction", record.sender == Role::kClient ? "to_server" : "to_client");
  if (record.has_transaction) line.add("tx_id", record.transaction);
  line.add("alert", JsonLine()
                        .add("action", rule.blocks() ? "blocked" : "allowed")
                        .add("gid", rule.gid)
                        .add("signature_id", rule.sid)
                        .add("rev", rule.rev)
                        .add("signature", rule.message)
                        .add("category", rule.category)
                        .add("severity", rule.severity()));
  if (record.tunnel_depth != 0) {
    JsonLine tunnel;
    line.add("tunnel", add_ends(tunnel, record.tunnel).add("depth", record.tunnel_depth));
  }
  const Text app = kAppNames[static_cast<std::size_t>(record.app)];
  if (!app.empty()) line.add("app_proto", app);
  if (!app.empty() && !summary.empty()) line.add(app, application_fields(summary));
  line.write_to(sink);
}

}  // namespace flowshift::ids
