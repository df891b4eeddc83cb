#include "modules/firewall/tuple_filters.h"

#include <pcap/pcap.h>

#include <algorithm>

namespace flowshift::firewall {
namespace {

using filter_boxes::Field;

// A filter for one version of IP reads some bytes that mean something else in the other, such as
// IPv4's TTL in IPv6's source. But it reads addresses by words.
bool is_in_tuple(const Field& field) {
  constexpr unsigned kIp = PlainFrame::kNetworkOffset;
  const unsigned at = field.offset;
  if (field.is_behind_header) return at >= kIp && at + field.size <= kIp + sizeof(Ports);
  const unsigned first_address =
      kIp + (field.size == 4 ? offsetof(Ipv6Header, source) : offsetof(Ipv4Header, source));
  return at == offsetof(EthernetHeader, type) || at == kIp + offsetof(Ipv4Header, protocol) ||
         at == kIp + offsetof(Ipv6Header, next_header) ||
         (at >= first_address && at + field.size <= kIp + sizeof(Ipv6Header) + sizeof(Ports));
}

// NOLINTBEGIN(bugprone-signed-bitwise): the macros are libpcap's.
bool reads_only_tuple(const bpf_insn& instruction) {
  const unsigned code = instruction.code;
  if (BPF_CLASS(code) != BPF_LD && BPF_CLASS(code) != BPF_LDX) return true;
  if (BPF_MODE(code) != BPF_ABS && BPF_MODE(code) != BPF_IND) return BPF_MODE(code) != BPF_LEN;
  const int size = BPF_SIZE(code) == BPF_W ? 4 : 1 + static_cast<int>(BPF_SIZE(code) == BPF_H);
  return is_in_tuple({.offset = static_cast<std::uint16_t>(std::min(instruction.k, 0xff00U)),
                      .size = static_cast<std::uint8_t>(size),
                      .is_behind_header = BPF_MODE(code) == BPF_IND});
}
// NOLINTEND(bugprone-signed-bitwise)

}  // namespace

bool reads_only_tuple(const FilterProgram& filter) {
  return std::ranges::all_of(filter.instructions(),
                             [](const bpf_insn& each) { return reads_only_tuple(each); });
}

std::vector<filter_boxes::Box> tuple_boxes_of(const FilterProgram& filter) {
  std::vector<filter_boxes::Box> boxes = filter_boxes::boxes_around(filter);
  for (filter_boxes::Box& box : boxes) {
    std::erase_if(box, [](const filter_boxes::Range& range) { return !is_in_tuple(range.field); });
  }
  return boxes;
}

}  // namespace flowshift::firewall
