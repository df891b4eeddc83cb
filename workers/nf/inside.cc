#include "workers/nf/inside.h"

#include <algorithm>

namespace flowshift {

bool is_link_control(const Packet& packet) {
  const Layout& layout = packet.layout;
  if (layout.network == Network::kIpv4) {
    return layout.protocol == protocol::kUdp && layout.ports.source == Be16{67} &&
           layout.ports.destination == Be16{68};
  }
  // No router has forwarded a packet whose hop limit is 255 (RFC 4861, section 11.2).
  constexpr std::uint8_t kRouterSolicitation = 133;
  constexpr std::uint8_t kRedirect = 137;
  return layout.protocol == protocol::kIcmpv6 && layout.fragment == Fragment::kWhole &&
         layout.transport_offset < packet.length &&
         header_at<Ipv6Header>(packet.data + layout.network_offset).hop_limit == 255 &&
         packet.data[layout.transport_offset] >= kRouterSolicitation &&
         packet.data[layout.transport_offset] <= kRedirect;
}

bool Inside::claims_to_be_inside(const Packet& packet, const Flow* flow,
                                 Direction direction) const {
  // The request left by this port with this very address, so that host is out there.
  const bool is_answer = flow != nullptr && flow->began_inside && !flow->has_alias &&
                         !packet.layout.has_other_key && direction == Direction::kReply;
  const bool has_inside_source = visit_tuple(packet.data, packet.layout, [&](const auto& tuple) {
    return prefixes_.contains(tuple.source) && sides_->rules_out(packet.port, tuple.source);
  });
  return has_inside_source && !is_answer && !(sides_->is_wire() && is_link_control(packet));
}

void Inside::untranslate(Endpoint4& seen, const Flow& flow) const {
  for (const Member& member : translators_) {
    member.translator->untranslate(seen, flow, flow.at(member.offset));
  }
}

bool Inside::is_invited(const Opening& opening) const {
  return std::ranges::any_of(translators_,
                             [&](const Member& each) { return each.translator->invites(opening); });
}

void Inside::add_translator(const Translator& translator, std::size_t function) {
  translators_.insert(translators_.begin(), {.translator = &translator, .function = function});
}

void Inside::place_state(std::size_t function, std::size_t offset) {
  for (Member& member : translators_) {
    if (member.function == function) member.offset = offset;
  }
}

}  // namespace flowshift
