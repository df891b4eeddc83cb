#include "smartnic/xdp_features.h"

#include <linux/genetlink.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>

#include "workers/base/file_descriptor.h"

namespace flowshift::xdp {
namespace {

// From linux/netdev.h, which older systems lack.
constexpr std::uint8_t kGetDevice = 1;
constexpr std::uint16_t kIndexAttribute = 1;
constexpr std::uint16_t kFeaturesAttribute = 3;
constexpr std::uint64_t kRedirectsAndTransmits = 2U | 4U;

// A generic netlink command with one attribute, and the attribute `wanted` of its answer.
template <typename Answer, typename Value>
std::optional<Answer> ask(std::uint16_t family, std::uint8_t command, std::uint16_t attribute,
                          const Value& value, std::uint16_t wanted) {
  const FileDescriptor netlink(
      socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_GENERIC));
  const struct {
    nlmsghdr header;
    genlmsghdr generic;
    nlattr attribute;
    Value value;
  } request{
      .header = {.nlmsg_len = sizeof(request), .nlmsg_type = family, .nlmsg_flags = NLM_F_REQUEST},
      .generic = {.cmd = command, .version = 1},
      .attribute = {.nla_len = sizeof(nlattr) + sizeof(Value), .nla_type = attribute},
      .value = value};
  struct {
    nlmsghdr header;
    genlmsghdr generic;
    std::array<std::byte, 4096> attributes;
  } reply{};
  // The kernel has answered by the time that send() returns.
  if (send(netlink.get(), &request, sizeof(request), 0) < 0 ||
      recv(netlink.get(), &reply, sizeof(reply), 0) < 0 || reply.header.nlmsg_type != family) {
    return std::nullopt;
  }
  nlattr each{};
  for (std::size_t at = 0; at + sizeof(each) + sizeof(Answer) <= reply.attributes.size();
       at += NLA_ALIGN(each.nla_len)) {
    std::memcpy(&each, &reply.attributes[at], sizeof(each));
    if (each.nla_len == 0) break;
    if (each.nla_type != wanted) continue;
    Answer answer{};
    std::memcpy(&answer, &reply.attributes[at + sizeof(each)], sizeof(answer));
    return answer;
  }
  return std::nullopt;
}

}  // namespace

bool can_redirect_through(int interface) {
  constexpr std::array<char, 8> kFamily{"netdev"};
  const auto family = ask<std::uint16_t>(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_NAME,
                                         kFamily, CTRL_ATTR_FAMILY_ID);
  if (!family) return false;
  const auto features =
      ask<std::uint64_t>(*family, kGetDevice, kIndexAttribute, interface, kFeaturesAttribute);
  return (features.value_or(0) & kRedirectsAndTransmits) == kRedirectsAndTransmits;
}

}  // namespace flowshift::xdp
