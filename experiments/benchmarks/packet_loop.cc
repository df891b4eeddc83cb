// The least that a program on packet sockets can do: it copies frames between two devices, with
// their offloads, and looks at none. Usage: packet_loop DEVICE DEVICE

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <exception>
#include <vector>

#include "workers/base/file_descriptor.h"

namespace flowshift {
namespace {

constexpr std::size_t kBurst = 32;
constexpr std::size_t kFrameBytes = 66'000;

FileDescriptor open_on(const char* device) {
  FileDescriptor line(checked(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, 0), device));
  const auto set = [&](int level, int option, int value) {
    checked(setsockopt(line.get(), level, option, &value, sizeof(value)), device);
  };
  set(SOL_PACKET, PACKET_VNET_HDR, 1);
  set(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
  set(SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20U);
  set(SOL_SOCKET, SO_SNDBUFFORCE, 16 << 20U);
  const sockaddr_ll address{.sll_family = AF_PACKET,
                            .sll_protocol = htons(ETH_P_ALL),
                            .sll_ifindex = static_cast<int>(if_nametoindex(device))};
  checked(bind(line.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), device);
  return line;
}

[[noreturn]] void forward(const std::array<FileDescriptor, 2>& ends) {
  std::vector<char> frames(kBurst * kFrameBytes);
  std::array<iovec, kBurst> parts;
  std::array<mmsghdr, kBurst> messages;
  for (std::size_t from = 0;; from = 1 - from) {
    for (std::size_t i = 0; i < kBurst; ++i) {
      parts[i] = {.iov_base = &frames[i * kFrameBytes], .iov_len = kFrameBytes};
      messages[i] = {.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    const int count = recvmmsg(ends[from].get(), messages.data(), kBurst, 0, nullptr);
    for (int i = 0; i < count; ++i) parts[i].iov_len = messages[i].msg_len;
    if (count > 0) sendmmsg(ends[1 - from].get(), messages.data(), count, 0);
  }
}

}  // namespace
}  // namespace flowshift

int main(int count, char** arguments) try {
  if (count != 3) return 2;
  const std::array ends{flowshift::open_on(arguments[1]), flowshift::open_on(arguments[2])};
  std::fputs("started\n", stderr);
  flowshift::forward(ends);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
