#include "workers/tools/trace/conversation.h"

#include <algorithm>
#include <array>
#include <optional>

#include "workers/tools/trace/synthetic.h"

namespace flowshift {
namespace {

constexpr double kUploadShare = 0.2;
constexpr double kPlainHttpShare = 0.25;
constexpr std::uint64_t kMostDnsPackets = 2;

// Smaller frames are requests and acknowledgements, which go against the flow's data.
constexpr std::uint32_t kSmallestDataFrame = 128;

struct Control {
  bool from_client;
  std::uint8_t flags;
};

constexpr std::array<Control, 3> kHandshake = {{
    {.from_client = true, .flags = TcpHeader::kSyn},
    {.from_client = false, .flags = TcpHeader::kSyn | TcpHeader::kAck},
    {.from_client = true, .flags = TcpHeader::kAck},
}};
constexpr std::array<Control, 3> kClose = {{
    {.from_client = true, .flags = TcpHeader::kFin | TcpHeader::kAck},
    {.from_client = false, .flags = TcpHeader::kFin | TcpHeader::kAck},
    {.from_client = true, .flags = TcpHeader::kAck},
}};
constexpr std::uint64_t kFewestForClose = kHandshake.size() + kClose.size();

// A connection too short to close in order is unanswered, refused, or reset by its client.
std::optional<Control> control_at(std::uint64_t index, std::uint64_t packets) {
  const std::uint64_t left = packets - index;
  if (packets < kFewestForClose && left == 1 && index > 0)
    return Control{.from_client = packets > 2, .flags = TcpHeader::kRst | TcpHeader::kAck};
  if (index < kHandshake.size()) return kHandshake[index];
  if (packets >= kFewestForClose && left <= kClose.size()) return kClose[kClose.size() - left];
  return std::nullopt;
}

std::uint8_t protocol_of(FlowKind kind) {
  if (kind == FlowKind::kIcmp) return protocol::kIcmp;
  return kind == FlowKind::kUdp ? protocol::kUdp : protocol::kTcp;
}

std::uint16_t service_of(FlowKind kind, std::uint64_t packets, Random& random) {
  if (kind == FlowKind::kUdp) return packets <= kMostDnsPackets ? 53 : 443;
  return random.chance(kPlainHttpShare) ? 80 : 443;
}

}  // namespace

std::uint64_t Conversation::control_packets(FlowKind kind, std::uint64_t packets) {
  if (kind != FlowKind::kTcp) return 0;
  return packets >= kFewestForClose ? kFewestForClose : std::min(packets, kHandshake.size() + 1);
}

Conversation::Conversation(FlowKind kind, std::uint64_t packets, std::uint64_t seed,
                           std::uint32_t number)
    : kind_(kind), packets_(packets) {
  Random random(seed + number);
  const std::uint16_t service = service_of(kind, packets, random);
  tuple_ = synthetic_tuple(seed, number, service, random);
  if (kind == FlowKind::kIcmp) tuple_.ports.destination = tuple_.ports.source;
  is_upload_ = random.chance(kUploadShare);
  for (End* end : {&client_, &server_}) {
    end->sequence = static_cast<std::uint32_t>(random.next());
    end->ip_id = static_cast<std::uint16_t>(random.next());
  }
}

Segment Conversation::next(const SizeMix& sizes, Random& random) {
  if (kind_ == FlowKind::kTcp) {
    if (const auto control = control_at(sent_, packets_))
      return send(control->from_client, control->flags, kControlFrameBytes);
  }
  const std::uint32_t frame_bytes = std::clamp<std::uint32_t>(
      sizes.draw(random), header_bytes(protocol_of(kind_)), FrameBuilder::kMaxBytes);
  return send(client_sends(frame_bytes), TcpHeader::kAck, frame_bytes);
}

bool Conversation::client_sends(std::uint32_t frame_bytes) const {
  const std::uint64_t turn = sent_ - (kind_ == FlowKind::kTcp ? kHandshake.size() : 0);
  if (turn < 2 || kind_ == FlowKind::kIcmp) return turn % 2 == 0;

  const bool by_size = (frame_bytes >= kSmallestDataFrame) == is_upload_;
  if (kind_ == FlowKind::kUdp) return by_size;
  const std::uint32_t payload = frame_bytes - kControlFrameBytes;
  if (payload == 0) return server_.unacknowledged > 0;
  // A sender that would fill the window waits for the other end.
  const bool has_room = (by_size ? client_ : server_).unacknowledged + payload < kTcpWindowBytes;
  return by_size == has_room;
}

Segment Conversation::send(bool from_client, std::uint8_t flags, std::uint32_t frame_bytes) {
  End& sender = from_client ? client_ : server_;
  End& receiver = from_client ? server_ : client_;
  const Segment segment{
      .tuple = from_client ? tuple_ : tuple_.reversed(),
      .protocol = protocol_of(kind_),
      .is_reply = !from_client,
      .flags = flags,
      .ip_id = sender.ip_id++,
      .sequence =
          kind_ == FlowKind::kIcmp ? static_cast<std::uint32_t>(sent_ / 2) : sender.sequence,
      .acknowledgement = (flags & TcpHeader::kAck) != 0 ? receiver.sequence : 0,
      .frame_bytes = frame_bytes,
  };
  const bool takes_a_number = (flags & TcpHeader::kSyn) != 0 || (flags & TcpHeader::kFin) != 0;
  const std::uint32_t length = takes_a_number ? 1 : frame_bytes - header_bytes(segment.protocol);
  sender.sequence += length;
  sender.unacknowledged += length;
  receiver.unacknowledged = 0;
  ++sent_;
  return segment;
}

}  // namespace flowshift
