#include "workers/tools/trace/device.h"

#include <fmt/core.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>
#include <thread>

#include "workers/net/headers.h"

namespace flowshift {
namespace {

// A link that was just brought up takes a moment to say so.
constexpr std::chrono::seconds kLinkTimeout{3};
constexpr std::chrono::milliseconds kLinkPoll{10};

[[noreturn]] void refuse(const std::string& device, const std::string& cause) {
  throw std::invalid_argument(fmt::format("--port {}: {}", device, cause));
}

FileDescriptor open_socket(const std::string& device) {
  // The kernel would cut a longer name short, and might then find another device.
  const unsigned index = device.size() < IFNAMSIZ ? if_nametoindex(device.c_str()) : 0;
  if (index == 0) refuse(device, "no such device; `ip link` lists them");

  const int number = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);  // Protocol 0 receives nothing.
  if (number < 0 && (errno == EPERM || errno == EACCES))
    refuse(device, "no permission to open a packet socket; run as root, or with CAP_NET_RAW");
  FileDescriptor opened(checked(number, device.c_str()));
  const sockaddr_ll address{.sll_family = AF_PACKET, .sll_ifindex = static_cast<int>(index)};
  checked(bind(opened.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
          device.c_str());
  return opened;
}

ifreq ask(const FileDescriptor& socket, const std::string& device, unsigned long question) {
  ifreq request{};
  device.copy(request.ifr_name, IFNAMSIZ - 1);
  checked(ioctl(socket.get(), question, &request), device.c_str());
  return request;
}

}  // namespace

SendingDevice::SendingDevice(const std::string& name)
    : name_(name), socket_(open_socket(name)), mtu_(ask(socket_, name, SIOCGIFMTU).ifr_mtu) {
  const auto hardware = ask(socket_, name, SIOCGIFHWADDR).ifr_hwaddr.sa_family;
  if (hardware != ARPHRD_ETHER && hardware != ARPHRD_LOOPBACK)
    refuse(name, "not an Ethernet device");

  const auto has = [&](unsigned flag) {
    return (static_cast<std::uint16_t>(ask(socket_, name, SIOCGIFFLAGS).ifr_flags) & flag) != 0;
  };
  if (!has(IFF_UP)) refuse(name, fmt::format("the device is down; run `ip link set {} up`", name));
  // Without a carrier, the kernel would take every frame and drop it.
  const auto deadline = std::chrono::steady_clock::now() + kLinkTimeout;
  while (!has(IFF_RUNNING)) {
    if (std::chrono::steady_clock::now() > deadline)
      refuse(name, "the device has no carrier; check its cable or its peer");
    std::this_thread::sleep_for(kLinkPoll);
  }
}

SendingDevice::Outcome SendingDevice::send(std::span<Frame> frames) {
  if (frames.front().size() < sizeof(EthernetHeader)) return {.refusal = Refusal::kTooShort};
  std::array<iovec, kMostFrames> contents;
  std::array<mmsghdr, kMostFrames> messages;
  unsigned count = 0;
  for (; count < frames.size() && count < kMostFrames; ++count) {
    contents[count] = {.iov_base = frames[count].data(), .iov_len = frames[count].size()};
    messages[count] = {.msg_hdr = {.msg_iov = &contents[count], .msg_iovlen = 1}};
  }
  const int sent = sendmmsg(socket_.get(), messages.data(), count, 0);
  if (sent >= 0 || errno == EINTR) return {.sent = static_cast<std::size_t>(std::max(sent, 0))};
  if (errno == EMSGSIZE) return {.refusal = Refusal::kTooLong};
  if (errno == ENOBUFS) return {.refusal = Refusal::kBusy};
  throw std::system_error(errno, std::generic_category(), name_ + ": cannot send");
}

}  // namespace flowshift
