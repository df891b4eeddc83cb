#include "workers/tools/verify/survey.h"

#include <algorithm>

#include "workers/tools/verify/layers.h"

namespace flowshift::verify {
namespace {

// A machine that leaves checksums to its NIC writes only the sum of the pseudo-header.
bool has_unfinished_checksum(const Datagram& datagram) {
  const auto at = transport_checksum_at(datagram);
  if (!at || (datagram.protocol != kTcp && datagram.protocol != kUdp)) return false;
  const std::size_t length = datagram.length - datagram.offset_of(datagram.transport);
  return word_at(datagram.transport, *at) ==
         ones_complement_sum(datagram.addresses, datagram.protocol + length);
}

// One finished checksum in 65,535 looks unfinished by chance.
bool leaves_checksums_to_nic(const Survey& survey) {
  return survey.unfinished_checksums > survey.packets / 1000;
}

}  // namespace

void Survey::add(const Record& record) {
  const Datagram datagram = inner_datagram(record);
  ++packets;
  if (has_unfinished_checksum(datagram)) ++unfinished_checksums;
  has_tags |= datagram.tagged;
  has_tunnels |= datagram.tunnelled;

  const std::size_t bytes = datagram.bytes.size();
  Captured& captured =
      bytes_by_length.try_emplace(datagram.length, Captured{.fewest = bytes, .most = bytes})
          .first->second;
  captured.fewest = std::min(captured.fewest, bytes);
  captured.most = std::max(captured.most, bytes);
}

Rules agree_on_rules(const Survey& in, const Survey& out, std::optional<Matchers> chosen) {
  Rules rules{.matchers = chosen.value_or(Matchers{.nat = true,
                                                   .vlan = in.has_tags != out.has_tags,
                                                   .gre = in.has_tunnels != out.has_tunnels}),
              .compare_checksums = !leaves_checksums_to_nic(in) && !leaves_checksums_to_nic(out)};
  for (const auto& [length, captured] : in.bytes_by_length) {
    const auto other = out.bytes_by_length.find(length);
    if (other != out.bytes_by_length.end() && other->second != captured)
      rules.common_bytes[length] = std::min(captured.fewest, other->second.fewest);
  }
  return rules;
}

}  // namespace flowshift::verify
