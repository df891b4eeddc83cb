#include "workers/live/linux/rtnetlink.h"

#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>
#include <string_view>

// NOLINTBEGIN(bugprone-signed-bitwise): the flags and macros are the kernel's.
namespace flowshift::rtnetlink {
namespace {

using Bytes = std::span<const std::uint8_t>;

template <typename Value>
std::optional<Value> value_in(Bytes bytes) {
  if (bytes.size() < sizeof(Value)) return std::nullopt;
  Value value;
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof(value));
  return value;
}

// A message's attributes, or those nested in one, by type.
class Attributes {
 public:
  explicit Attributes(Bytes bytes) {
    mnl_attr_parse_payload(bytes.data(), bytes.size(), note, this);
  }

  Bytes operator[](std::size_t type) const { return by_type_[type]; }
  template <typename Value = std::uint32_t>
  Value number(std::size_t type) const {
    return value_in<Value>(by_type_[type]).value_or(0);
  }

 private:
  static int note(const nlattr* attribute, void* self) {
    auto& by_type = static_cast<Attributes*>(self)->by_type_;
    if (const std::size_t type = mnl_attr_get_type(attribute); type < by_type.size()) {
      by_type[type] = {static_cast<const std::uint8_t*>(mnl_attr_get_payload(attribute)),
                       mnl_attr_get_payload_len(attribute)};
    }
    return MNL_CB_OK;
  }

  std::array<Bytes, IFLA_LINK_NETNSID + 1> by_type_;
};

std::optional<Ipv6Address> address_in(Bytes bytes) {
  if (bytes.size() == sizeof(Be32)) return widened(header_at<Be32>(bytes.data()));
  return value_in<Ipv6Address>(bytes);
}

std::optional<Event> link_in(const ifinfomsg& header, const Attributes& fields) {
  using Kind = KernelLinks::Device::Kind;
  // A bridge tells of its ports with these messages too.
  if (header.ifi_family != AF_UNSPEC) return std::nullopt;
  KernelLinks::Device device{
      .index = header.ifi_index,
      .parent = fields[IFLA_LINK_NETNSID].empty() ? fields.number<int>(IFLA_LINK) : 0,
      .mac = value_in<MacAddress>(fields[IFLA_ADDRESS]).value_or(MacAddress{}),
      .mtu = static_cast<std::uint16_t>(std::min<unsigned>(fields.number(IFLA_MTU), UINT16_MAX)),
      .is_up = (header.ifi_flags & IFF_UP) != 0,
      .has_carrier = (header.ifi_flags & IFF_LOWER_UP) != 0};
  const Attributes info(fields[IFLA_LINKINFO]);
  const std::string_view kind(reinterpret_cast<const char*>(info[IFLA_INFO_KIND].data()),
                              info[IFLA_INFO_KIND].size());
  if (kind.starts_with("macvlan")) device.kind = Kind::kMacvlan;
  if (kind.starts_with("vlan")) {
    const Attributes vlan(info[IFLA_INFO_DATA]);
    if (value_in<Be16>(vlan[IFLA_VLAN_PROTOCOL]) == Be16{ETH_P_8021Q} &&
        vlan.number<std::uint16_t>(IFLA_VLAN_ID) != 0) {
      device.kind = Kind::kVlan;
      device.vlan = vlan.number<std::uint16_t>(IFLA_VLAN_ID);
    }
  }
  return Event{.subject = device};
}

std::optional<Event> own_address_in(const ifaddrmsg& header, const Attributes& fields) {
  const auto address = address_in(fields[fields[IFA_LOCAL].empty() ? IFA_ADDRESS : IFA_LOCAL]);
  if (!address) return std::nullopt;
  return Event{.subject =
                   Address{.device = static_cast<int>(header.ifa_index), .address = *address}};
}

// The worker cannot send by a hop that encapsulates, so such a hop gets no device.
RouteTarget::Hop hop_in(const Attributes& fields, int device, unsigned weight) {
  const Bytes via = fields[RTA_VIA];
  const auto gateway = address_in(via.empty() ? fields[RTA_GATEWAY] : via.subspan(sizeof(rtvia)));
  RouteTarget::Hop hop{.device = fields[RTA_ENCAP].empty() ? device : 0, .weight = weight};
  if (gateway) hop.gateway = std::bit_cast<decltype(hop.gateway)::value_type>(*gateway);
  return hop;
}

std::vector<RouteTarget::Hop> hops_in(const Attributes& fields) {
  Bytes left = fields[RTA_MULTIPATH];
  if (left.empty()) return {hop_in(fields, fields.number<int>(RTA_OIF), 1)};
  std::vector<RouteTarget::Hop> hops;
  while (const auto next = value_in<rtnexthop>(left)) {
    if (next->rtnh_len < sizeof(rtnexthop) || next->rtnh_len > left.size()) break;
    hops.push_back(hop_in(Attributes(left.first(next->rtnh_len).subspan(sizeof(rtnexthop))),
                          next->rtnh_ifindex, next->rtnh_hops + 1U));
    left = left.subspan(next->rtnh_len);
  }
  std::ranges::sort(hops);
  return hops;
}

std::optional<Path::Kind> kind_of(const rtmsg& header, unsigned table) {
  if (table != RT_TABLE_MAIN && table != RT_TABLE_LOCAL) return std::nullopt;
  switch (header.rtm_type) {
    case RTN_UNICAST:
      return table == RT_TABLE_MAIN ? std::optional(Path::Kind::kForward) : std::nullopt;
    case RTN_LOCAL:
    case RTN_ANYCAST:
      return Path::Kind::kLocal;
    case RTN_BROADCAST:
      return Path::Kind::kSubnetBroadcast;
    case RTN_BLACKHOLE:
      return Path::Kind::kBlackhole;
    case RTN_UNREACHABLE:
    case RTN_PROHIBIT:
      return Path::Kind::kNoRoute;
    default:
      return std::nullopt;
  }
}

std::optional<Event> route_in(const rtmsg& header, const Attributes& fields, unsigned flags) {
  const bool is_ipv6 = header.rtm_family == AF_INET6;
  const auto kind = kind_of(header, fields.number(RTA_TABLE));
  if (!kind || (header.rtm_family != AF_INET && !is_ipv6) || header.rtm_src_len != 0 ||
      header.rtm_tos != 0 || (header.rtm_flags & RTM_F_CLONED) != 0) {
    return std::nullopt;
  }
  KernelRoute route{.prefix = {.length = header.rtm_dst_len, .is_ipv6 = is_ipv6},
                    .metric = fields.number(RTA_PRIORITY),
                    .target = {.kind = *kind, .hops = hops_in(fields)}};
  auto& bytes = route.prefix.bytes;
  std::copy_n(fields[RTA_DST].begin(), std::min(fields[RTA_DST].size(), bytes.size()),
              bytes.begin());
  // Every link has the same link-local prefix, and nothing is routed to it.
  if (is_ipv6 && bytes[0] == 0xfe && bytes[1] == 0x80) return std::nullopt;
  if (const unsigned mtu = Attributes(fields[RTA_METRICS]).number(RTAX_MTU); mtu != 0)
    route.target.mtu = std::clamp<unsigned>(mtu, ETH_MIN_MTU, UINT16_MAX);

  Rib::Place place = Rib::Place::kLast;
  if ((flags & NLM_F_REPLACE) != 0) {
    place = Rib::Place::kInsteadOfFirst;
  } else if (!is_ipv6 && (flags & (NLM_F_CREATE | NLM_F_APPEND)) == NLM_F_CREATE) {
    place = Rib::Place::kFirst;
  }
  return Event{.subject = Route{.route = std::move(route), .place = place}};
}

std::optional<Event> neighbour_in(const ndmsg& header, const Attributes& fields) {
  constexpr unsigned kUsable =
      NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP;
  const auto address = address_in(fields[NDA_DST]);
  auto mac = value_in<MacAddress>(fields[NDA_LLADDR]);
  if (!address || (header.ndm_family != AF_INET && header.ndm_family != AF_INET6) ||
      (header.ndm_flags & NTF_PROXY) != 0 || (mac && is_group(*mac))) {
    return std::nullopt;
  }
  if ((header.ndm_state & kUsable) == 0) mac.reset();
  return Event{.subject = NeighbourEntry{.device = header.ndm_ifindex,
                                         .address = *address,
                                         .mac = mac,
                                         .has_failed = (header.ndm_state & NUD_FAILED) != 0}};
}

template <typename Header>
std::optional<Event> parse_as(const nlmsghdr& message, bool is_removal, auto parse) {
  const Bytes body(static_cast<const std::uint8_t*>(mnl_nlmsg_get_payload(&message)),
                   mnl_nlmsg_get_payload_len(&message));
  const auto header = value_in<Header>(body);
  auto event = header ? parse(*header, Attributes(body.subspan(sizeof(Header)))) : std::nullopt;
  if (event) event->is_removal = is_removal;
  return event;
}

std::optional<Event> event_in(const nlmsghdr& message) {
  switch (const unsigned type = message.nlmsg_type) {
    case RTM_NEWLINK:
    case RTM_DELLINK:
      return parse_as<ifinfomsg>(message, type == RTM_DELLINK, link_in);
    case RTM_NEWADDR:
    case RTM_DELADDR:
      return parse_as<ifaddrmsg>(message, type == RTM_DELADDR, own_address_in);
    case RTM_NEWROUTE:
    case RTM_DELROUTE:
      return parse_as<rtmsg>(message, type == RTM_DELROUTE,
                             [&](const auto& header, const auto& fields) {
                               return route_in(header, fields, message.nlmsg_flags);
                             });
    case RTM_NEWNEIGH:
    case RTM_DELNEIGH:
      return parse_as<ndmsg>(message, type == RTM_DELNEIGH, neighbour_in);
    case RTM_DELNEXTHOP:
      return Event{.is_removal = true, .subject = NexthopObject{}};
    default:
      return std::nullopt;
  }
}

}  // namespace

void Socket::subscribe() const {
  for (const int group : {RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR,
                          RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE, RTNLGRP_NEIGH, RTNLGRP_NEXTHOP}) {
    checked(setsockopt(get(), SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)),
            "cannot follow the kernel's routes");
  }
}

void Socket::ask_for(Table table) {
  constexpr std::array<std::pair<std::uint16_t, std::size_t>, 4> kRequests{
      {{RTM_GETLINK, sizeof(ifinfomsg)},
       {RTM_GETADDR, sizeof(ifaddrmsg)},
       {RTM_GETROUTE, sizeof(rtmsg)},
       {RTM_GETNEIGH, sizeof(ndmsg)}}};
  const auto [type, header_size] = kRequests[static_cast<std::size_t>(table)];
  nlmsghdr* request = mnl_nlmsg_put_header(buffer_.data());
  request->nlmsg_type = type;
  request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
  mnl_nlmsg_put_extra_header(request, header_size);
  was_interrupted_ = false;
  checked(send(get(), request, request->nlmsg_len, 0), "cannot ask for the kernel's routes");
}

Socket::Result Socket::read(const OnEvent& on_event) {
  const std::span room = std::as_writable_bytes(std::span(buffer_));
  auto left = static_cast<int>(recv(get(), room.data(), room.size(), MSG_DONTWAIT));
  if (left < 0 && (errno == EAGAIN || errno == EINTR)) return Result::kEmpty;
  if (left < 0 && errno == ENOBUFS) return Result::kIncomplete;
  checked(left, "cannot read the kernel's routes");
  for (const auto* message = reinterpret_cast<const nlmsghdr*>(room.data());
       mnl_nlmsg_ok(message, left); message = mnl_nlmsg_next(message, &left)) {
    was_interrupted_ = was_interrupted_ || (message->nlmsg_flags & NLM_F_DUMP_INTR) != 0;
    if (message->nlmsg_type == NLMSG_ERROR) return Result::kIncomplete;
    if (message->nlmsg_type == NLMSG_DONE)
      return was_interrupted_ ? Result::kIncomplete : Result::kDone;
    if (const std::optional<Event> event = event_in(*message)) on_event(*event);
  }
  return Result::kMore;
}

}  // namespace flowshift::rtnetlink
// NOLINTEND(bugprone-signed-bitwise)
