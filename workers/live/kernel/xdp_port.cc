#include "workers/live/kernel/xdp_port.h"

#include <fmt/core.h>

#include "workers/bpf/assembler.h"
#include "workers/bpf/bpf.h"
#include "workers/net/checksum.h"

namespace flowshift {
namespace {

// One right checksum in 65,536 looks unfinished, so only a queue's first packets are judged.
constexpr std::uint64_t kPacketsJudged = 64;

std::vector<bpf_insn> redirect_program(const FileDescriptor& sockets) {
  constexpr Assembler::Register kContextThenMap{1};
  constexpr Assembler::Register kQueue{2};
  constexpr Assembler::Register kWithoutSocket{3};
  Assembler code;
  code.load(BPF_W, kQueue, kContextThenMap, offsetof(xdp_md, rx_queue_index));
  code.load_map(kContextThenMap, sockets.get());
  code.move(kWithoutSocket, XDP_DROP);
  code.call(BPF_FUNC_redirect_map);
  code.exit();
  return code.finish();
}

// XDP does not say so, but a sender that leaves the checksum to its device puts the sum of the
// pseudo-header there.
bool has_unfinished_checksum(std::span<const std::uint8_t> frame) {
  Layout layout{};
  if (!parse_plain(frame, layout)) return false;
  const std::size_t field =
      layout.transport_offset + (layout.protocol == protocol::kTcp ? offsetof(TcpHeader, checksum)
                                                                   : offsetof(UdpHeader, checksum));
  if (field + sizeof(Be16) > frame.size()) return false;
  const auto& ip = header_at<Ipv4Header>(&frame[layout.network_offset]);
  const Be16 length{static_cast<std::uint16_t>(ip.total_length.value() - sizeof(Ipv4Header))};
  const Be16 inverse =
      Checksum().add(ip.source).add(ip.destination).add(Be16{ip.protocol}).add(length).field();
  return (inverse.raw() ^ header_at<Be16>(&frame[field]).raw()) == 0xffff;
}

}  // namespace

XdpPort::XdpPort(PortConfig config, const Interface& interface, const Shared& shared)
    : WirePort(std::move(config), interface, shared, interface.receive_queues),
      strips_vlan_tags_(interface.strips_vlan_tags) {
  const std::size_t longest = longest_frame(interface.mtu);
  if (longest > XdpSocket::kLongestFrame) {
    throw PortError(this->config(),
                    fmt::format("af_xdp takes an MTU of at most {}, not {}",
                                XdpSocket::kLongestFrame - longest_frame(0), interface.mtu));
  }
  const FileDescriptor map = bpf::make_map({.type = BPF_MAP_TYPE_XSKMAP, .entries = queue_count()});
  for (std::size_t queue = 0; queue < queue_count(); ++queue) {
    const XdpSocket& socket = sockets_.emplace_back(interface.index, queue, queue_depth(), longest);
    ensure(bpf::update(map, queue, socket.descriptor()), "cannot write to an eBPF map");
  }
  attachment_.emplace(
      bpf::attach_xdp(bpf::load(BPF_PROG_TYPE_XDP, redirect_program(map)), interface.index));
}

std::size_t XdpPort::receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) {
  XdpSocket& socket = sockets_[queue];
  std::size_t count = 0;
  for (std::size_t left = socket.backlog(); left != 0 && count < packets.size(); --left) {
    if (tally(queue).received < kPacketsJudged && has_unfinished_checksum(socket.front())) {
      tally(queue).without_checksum.add();
    }
    if (copy_in(core, queue, socket.front(), now, packets[count])) ++count;
    socket.pop();
  }
  return count;
}

std::vector<std::string> XdpPort::warnings() const {
  std::vector<std::string> lines = WirePort::warnings();
  if (strips_vlan_tags_) {
    lines.push_back(config().says(fmt::format(
        "the device takes VLAN tags off before XDP sees them; run `ethtool -K {} rxvlan off`, and "
        "`ethtool -K PEER txvlan off` for the peer of a veth",
        config().device)));
  }
  return lines;
}

}  // namespace flowshift
