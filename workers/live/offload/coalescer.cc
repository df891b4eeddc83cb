#include "workers/live/offload/coalescer.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "workers/live/offload/checksums.h"

namespace flowshift {
namespace {

constexpr std::size_t kIpStart = sizeof(EthernetHeader);
constexpr std::size_t kLargestFrame = 65'535;
// SocketPort counts on a socket being charged at least so much for each packet.
constexpr std::size_t kShortestPayload = 512;
constexpr unsigned kOnlyOnLast = unsigned{TcpHeader::kPsh} | TcpHeader::kFin;

// TCP with a payload and no padding, straight behind Ethernet and a bare IP header.
class TcpFrame {
 public:
  static std::optional<TcpFrame> of(const Packet& packet) {
    if (packet.length <= kIpStart + sizeof(Ipv4Header) + sizeof(TcpHeader)) return std::nullopt;
    const TcpFrame frame(packet);
    return frame.is_plain() ? std::optional(frame) : std::nullopt;
  }

  bool is_ipv4() const { return header_at<EthernetHeader>(data_).type == Be16{ether_type::kIpv4}; }
  std::size_t tcp_offset() const {
    return kIpStart + (is_ipv4() ? sizeof(Ipv4Header) : sizeof(Ipv6Header));
  }
  const TcpHeader& tcp() const { return header_at<TcpHeader>(data_ + tcp_offset()); }
  std::size_t header_bytes() const { return tcp_offset() + tcp().header_length(); }
  std::size_t payload_bytes() const { return length_ - header_bytes(); }

  bool has_right_checksums() const {
    const std::span ip(data_ + kIpStart, data_ + tcp_offset());
    const std::span segment(data_ + tcp_offset(), data_ + length_);
    return (!is_ipv4() || Checksum().add(ip).field() == Be16{0}) &&
           pseudo_header(ip, protocol::kTcp, segment.size()).add(segment).field() == Be16{0};
  }

  // Whether a Segmenter would make it right after the other.
  bool follows(const TcpFrame& other) const {
    const auto is_same = [&](std::size_t from, std::size_t to) {
      return std::memcmp(data_ + from, other.data_ + from, to - from) == 0;
    };
    const std::size_t start = tcp_offset();
    if (!is_same(0, kIpStart) || header_bytes() != other.header_bytes()) return false;
    const bool has_same_ip =
        is_ipv4() ? is_same(kIpStart, kIpStart + offsetof(Ipv4Header, total_length)) &&
                        is_same(kIpStart + offsetof(Ipv4Header, fragment),
                                kIpStart + offsetof(Ipv4Header, checksum)) &&
                        is_same(kIpStart + offsetof(Ipv4Header, source), start) &&
                        static_cast<std::uint16_t>(ipv4().id.value() - other.ipv4().id.value()) == 1
                  : is_same(kIpStart, kIpStart + offsetof(Ipv6Header, payload_length)) &&
                        is_same(kIpStart + offsetof(Ipv6Header, next_header), start);
    return has_same_ip && is_same(start, start + sizeof(Ports)) &&
           tcp().sequence.value() - other.tcp().sequence.value() == other.payload_bytes() &&
           tcp().acknowledgement == other.tcp().acknowledgement &&
           tcp().window == other.tcp().window && other.tcp().flags == TcpHeader::kAck &&
           (tcp().flags & ~kOnlyOnLast) == TcpHeader::kAck &&
           is_same(start + offsetof(TcpHeader, urgent_pointer), header_bytes());
  }

 private:
  explicit TcpFrame(const Packet& packet) : data_(packet.data), length_(packet.length) {}

  const Ipv4Header& ipv4() const { return header_at<Ipv4Header>(data_ + kIpStart); }

  bool is_plain() const {
    if (tcp_offset() + sizeof(TcpHeader) > length_) return false;
    const auto& ipv6 = header_at<Ipv6Header>(data_ + kIpStart);
    const bool has_plain_ip =
        is_ipv4() ? ipv4().version_and_length == 0x45 && ipv4().protocol == protocol::kTcp &&
                        (ipv4().fragment.value() & Ipv4Header::kFragmentBits) == 0 &&
                        kIpStart + ipv4().total_length.value() == length_
                  : header_at<EthernetHeader>(data_).type == Be16{ether_type::kIpv6} &&
                        ipv6.next_header == protocol::kTcp &&
                        tcp_offset() + ipv6.payload_length.value() == length_;
    return has_plain_ip && tcp().header_length() >= sizeof(TcpHeader) && header_bytes() < length_;
  }

  const std::uint8_t* data_;
  std::size_t length_;
};

// How many of the first packets make one frame.
std::size_t count_run(Batch packets, std::uint64_t mergeable) {
  std::optional<TcpFrame> last = (mergeable & 1U) != 0 ? TcpFrame::of(*packets[0]) : std::nullopt;
  if (!last || last->payload_bytes() < kShortestPayload) return 1;
  const std::size_t step = last->payload_bytes();
  std::size_t count = 1;
  for (std::size_t bytes = packets[0]->length; count < packets.size(); ++count) {
    if ((mergeable >> count & 1U) == 0 || last->payload_bytes() != step) break;
    const std::optional<TcpFrame> next = TcpFrame::of(*packets[count]);
    if (!next || !next->follows(*last) || next->payload_bytes() > step) break;
    bytes += next->payload_bytes();
    if (bytes > kLargestFrame) break;
    last = next;
  }
  return count;
}

}  // namespace

std::uint64_t Coalescer::check_checksums(Batch packets, std::uint64_t known) {
  const auto check = [&](std::size_t index, const TcpFrame& frame) {
    if ((known >> index & 1U) == 0) known |= std::uint64_t{frame.has_right_checksums()} << index;
  };
  std::optional<TcpFrame> last;
  for (std::size_t i = 0; i < std::min(packets.size(), kBatch); ++i) {
    const std::optional<TcpFrame> next = TcpFrame::of(*packets[i]);
    if (last && next && next->follows(*last)) {
      check(i - 1, *last);
      check(i, *next);
    }
    last = next;
  }
  return known;
}

Coalescer::Coalescer(Batch packets, std::uint64_t mergeable) {
  packets = packets.first(std::min(packets.size(), kBatch));
  for (std::size_t done = 0; done < packets.size();) {
    const Batch run = packets.subspan(done, count_run(packets.subspan(done), mergeable >> done));
    const std::size_t first_part = part_count_;
    run.size() == 1 ? add_single(*run[0]) : add_merged(run);
    messages_[message_count_++] = {
        .parts = std::span(parts_).subspan(first_part, part_count_ - first_part),
        .packets = run.size()};
    done += run.size();
  }
}

void Coalescer::add_single(const Packet& packet) {
  add_part(&nothing_to_do_, sizeof(nothing_to_do_));
  add_part(packet.data, packet.length);
}

void Coalescer::add_merged(Batch run) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): count_run() has looked.
  const TcpFrame first = *TcpFrame::of(*run.front());
  const std::size_t tcp_offset = first.tcp_offset();
  const std::size_t header_bytes = first.header_bytes();
  Head& head = heads_[head_count_++];
  add_part(&head, sizeof(head.virtio) + header_bytes);
  std::size_t length = header_bytes;
  for (const Packet* packet : run) {
    add_part(packet->data + header_bytes, packet->length - header_bytes);
    length += packet->length - header_bytes;
  }

  head.virtio = {.flags = VirtioHeader::kNeedsChecksum,
                 .gso_type = first.is_ipv4() ? VirtioHeader::kTcpV4 : VirtioHeader::kTcpV6,
                 .header_bytes = static_cast<std::uint16_t>(header_bytes),
                 .gso_size = static_cast<std::uint16_t>(first.payload_bytes()),
                 .checksum_start = static_cast<std::uint16_t>(tcp_offset),
                 .checksum_offset = offsetof(TcpHeader, checksum)};
  std::memcpy(head.headers.data(), run.front()->data, header_bytes);
  std::uint8_t* const ip = &head.headers[kIpStart];
  if (first.is_ipv4()) {
    auto& ipv4 = header_at<Ipv4Header>(ip);
    const Be16 total{static_cast<std::uint16_t>(length - kIpStart)};
    ipv4.checksum = Checksum().replace(ipv4.total_length, total).applied_to(ipv4.checksum);
    ipv4.total_length = total;
  } else {
    header_at<Ipv6Header>(ip).payload_length =
        Be16{static_cast<std::uint16_t>(length - tcp_offset)};
  }
  auto& tcp = header_at<TcpHeader>(&head.headers[tcp_offset]);
  tcp.flags = header_at<TcpHeader>(run.back()->data + tcp_offset).flags;
  tcp.checksum = unfinished_field(
      pseudo_header({ip, tcp_offset - kIpStart}, protocol::kTcp, length - tcp_offset));
}

}  // namespace flowshift
