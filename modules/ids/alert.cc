#include "modules/ids/alert.h"

#include "workers/net/address.h"
#include "workers/nf/json_line.h"

namespace flowshift::ids {
namespace {

constexpr std::uint64_t kFormatVersion = 1;

std::string address_text(Point address, Network network) {
  if (network == Network::kIpv4) return to_string(Be32{static_cast<std::uint32_t>(address)});
  return to_string(Ipv6Address{.high = Be64{static_cast<std::uint64_t>(address >> 64U)},
                               .low = Be64{static_cast<std::uint64_t>(address)}});
}

}  // namespace

void AlertEncoder::encode(const Record& record, Sink& sink) const {
  const Rule& rule = rules_->rules[record.rule];
  const Facts& facts = record.facts;
  JsonLine line;
  line.add_time("timestamp", record.time).add("event_type", "alert").add("version", kFormatVersion);
  line.add_tags(record.space);
  line.add("src_ip", address_text(facts.source.address, record.network));
  if (facts.source.port) line.add("src_port", *facts.source.port);
  line.add("dest_ip", address_text(facts.destination.address, record.network));
  if (facts.destination.port) line.add("dest_port", *facts.destination.port);
  line.add("proto", protocol_name(record.protocol));
  if (facts.icmp_type) line.add("icmp_type", *facts.icmp_type);
  if (facts.icmp_code) line.add("icmp_code", *facts.icmp_code);
  line.add("direction", facts.sender == Role::kClient ? "to_server" : "to_client");
  line.add("alert", JsonLine()
                        .add("action", rule.action == Action::kDrop ? "blocked" : "allowed")
                        .add("gid", rule.gid)
                        .add("signature_id", rule.sid)
                        .add("rev", rule.rev)
                        .add("signature", rule.message)
                        .add("category", rule.classtype)
                        .add("severity", rule.priority));
  line.write_to(sink);
}

}  // namespace flowshift::ids
