#include "modules/ids/stream/defragmenter.h"

#include <algorithm>

#include "workers/net/fragment_tracker.h"

namespace flowshift::ids {
namespace {

constexpr std::uint32_t kLongestPayload = 65'535;
constexpr std::array<std::uint8_t, Page::kSize> kZeros{};

}  // namespace

bool Datagram::is_first_time(RuleNumber rule) {
  if (std::ranges::count(std::span(alerted).first(alerts), rule) != 0) return false;
  if (alerts < alerted.size()) alerted[alerts++] = rule;
  return true;
}

// Each datagram takes a page at least.
Defragmenter::Defragmenter(PagePool& pages, std::size_t memory)
    : pages_(&pages),
      datagrams_(memory / sizeof(Page) * sizeof(Datagram)),
      numbers_(memory / sizeof(Page)) {}

Defragmenter::Added Defragmenter::add(DatagramNumber& list, const Packet& fragment, Nanos now,
                                      bool may_be_orphan) {
  const FragmentPlace place = place_of_fragment(fragment.frame(), fragment.layout);
  Added added{};
  Datagram* found = nullptr;
  std::size_t kept = 0;
  for (DatagramNumber* link = &list; *link != 0;) {
    Datagram& each = at(*link);
    if (kept == kMostUnfinished || elapsed(each.last_seen, now) > FragmentTracker::kLongestGap) {
      free_first(*link);
      ++added.abandoned;
      continue;
    }
    if (each.id == place.id) found = &each;
    ++kept;
    link = &each.next;
  }

  if (found == nullptr) {
    const auto number = place.offset == 0 || may_be_orphan ? numbers_.take() : std::nullopt;
    if (!number) return added;
    found = &at(*number + 1);
    *found = {
        .next = std::exchange(list, *number + 1), .id = place.id, .captured = kLongestPayload};
  }
  found->last_seen = now;
  if (!store(*found, fragment, place, added)) return added;
  added.datagram = found;
  added.is_complete = found->size != 0 && found->bytes.end_of_run(0, *pages_) >= found->size;
  return added;
}

bool Defragmenter::store(Datagram& datagram, const Packet& fragment, const FragmentPlace& place,
                         Added& added) {
  const std::uint32_t end = place.offset + place.size;
  if (end > kLongestPayload) return false;
  Bytes captured = fragment.frame().subspan(std::min(place.start, fragment.length));
  captured = captured.first(std::min<std::size_t>(captured.size(), place.size));
  added.conflicts = datagram.bytes.contradicts(place.offset, captured, *pages_);
  if (!datagram.bytes.store(place.offset, captured, *pages_)) return false;

  for (std::uint32_t at = place.offset + captured.size(); at < end; at += kZeros.size()) {
    datagram.captured = std::min(datagram.captured, at);
    const Bytes missing = Bytes(kZeros).first(std::min<std::size_t>(end - at, kZeros.size()));
    if (!datagram.bytes.store(at, missing, *pages_)) return false;
  }
  if (place.offset == 0) datagram.protocol = place.protocol;
  if (place.is_last && datagram.size == 0) datagram.size = end;
  return true;
}

Packet Defragmenter::assemble(const Datagram& datagram, const Packet& fragment,
                              Frame& frame) const {
  const Network network = fragment.layout.network;
  const std::uint8_t* const ip = fragment.data + fragment.layout.network_offset;
  std::uint32_t header = sizeof(Ipv6Header);
  if (network == Network::kIpv4) {
    header = sizeof(Ipv4Header);
    auto& whole = header_at<Ipv4Header>(frame.data()) = header_at<Ipv4Header>(ip);
    whole.version_and_length = 0x45;
    whole.fragment = Be16{0};
    whole.total_length =
        Be16{static_cast<std::uint16_t>(std::min(header + datagram.size, kLongestPayload))};
  } else {
    auto& whole = header_at<Ipv6Header>(frame.data()) = header_at<Ipv6Header>(ip);
    whole.next_header = datagram.protocol;
    whole.payload_length = Be16{static_cast<std::uint16_t>(datagram.size)};
  }

  const std::uint32_t captured = std::min(datagram.size, datagram.captured);
  datagram.bytes.copy_to(std::span(frame).subspan(header, captured), *pages_);

  Packet packet = fragment;
  packet.data = frame.data();
  packet.length = header + captured;
  packet.wire_length = header + datagram.size;
  packet.layout = parse_datagram(packet.frame(), network);
  return packet;
}

void Defragmenter::remove(DatagramNumber& list, const Datagram& datagram) {
  DatagramNumber* link = &list;
  while (&at(*link) != &datagram) link = &at(*link).next;
  free_first(*link);
}

std::size_t Defragmenter::clear(DatagramNumber& list) {
  std::size_t count = 0;
  for (; list != 0; ++count) free_first(list);
  return count;
}

void Defragmenter::free_first(DatagramNumber& list) {
  at(list).bytes.clear(*pages_);
  numbers_.give_back(std::exchange(list, at(list).next) - 1);
}

}  // namespace flowshift::ids
