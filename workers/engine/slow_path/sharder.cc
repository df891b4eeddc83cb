#include "workers/engine/slow_path/sharder.h"

#include <array>

namespace flowshift {

Sharder::Sharder(const SharedState& shared_state)
    : chains_(&shared_state.chains),
      hasher_(shared_state.hasher),
      is_plain_(shared_state.nic == nullptr && shared_state.chains.steering().lines().empty()),
      untagged_(scope_of(0, shared_state.chains.spaces().resolve({}))) {}

[[gnu::flatten]] std::size_t Sharder::assign_hashes(Batch packets) const {
  for (const Packet* packet : packets) __builtin_prefetch(packet->data);
  return std::ranges::find_if_not(packets, [this](Packet* each) { return assign(*each); }) -
         packets.begin();
}

// The shard is always worked out from the packet, so a false tag cannot send it astray.
[[gnu::noinline]] std::size_t Sharder::assign_keeping_tags(Batch packets) const {
  std::array<std::uint64_t, kBatch> tags;
  for (std::size_t i = 0; i < packets.size(); ++i) tags[i] = packets[i]->tag;
  const std::size_t count = assign_hashes(packets);
  for (std::size_t i = 0; i < count; ++i) {
    const Layout& layout = packets[i]->layout;
    if (tags[i] != 0 && layout.is_plain && !layout.has_other_key) packets[i]->tag = tags[i];
  }
  return count;
}

// RSS spreads a subscriber's connections over queues, and then only those of one queue have an
// order.
[[gnu::noinline]] std::size_t Sharder::assign_lines(QueueId queue, Batch packets) const {
  const Steering& steering = chains_->steering();
  for (std::size_t done = 0; done < packets.size(); ++done) {
    Packet& packet = *packets[done];
    if (steering.lines().recognise(packet)) {
      const Tuple4 key = steering.lines().key_of(packet);
      packet.hash = hasher_(key, Lines::kProtocol);
      packet.shard = steering.shard_of(key);
      packet.sequence = with_source(packet.sequence, static_cast<std::uint8_t>(queue));
    } else if (!assign(packet)) {
      return done;
    }
  }
  return packets.size();
}

bool Sharder::assign(Packet& packet) const {
  constexpr std::size_t kPlainTransport = sizeof(EthernetHeader) + sizeof(Ipv4Header);
  const std::span frame = packet.frame();
  if (!parse_plain(frame, packet.layout)) [[unlikely]]
    return assign_any(packet);
  const auto& ip = header_at<Ipv4Header>(&frame[sizeof(EthernetHeader)]);
  const Tuple4 tuple{.source = ip.source,
                     .destination = ip.destination,
                     .ports = header_at<Ports>(&frame[kPlainTransport])};
  const Steering& steering = chains_->steering();
  if (steering.services().may_have_member(tuple)) return assign_any(packet);
  packet.hash = hasher_.for_lookup(tuple, untagged_ | ip.protocol);
  packet.shard = steering.shard_of(tuple);
  return true;
}

[[gnu::noinline, gnu::flatten]] bool Sharder::assign_any(Packet& packet) const {
  Layout& layout = packet.layout;
  parse(packet.frame(), packet.wire_length, layout);
  if (!layout.is_ip() || layout.fragment != Fragment::kWhole) return false;
  layout.is_related = !layout.has_ports && chains_->follows_connections() &&
                      quote_of(packet.frame(), layout).has_value();
  assign_parsed(packet);
  return true;
}

void Sharder::assign_parsed(Packet& packet) const {
  const Steering& steering = chains_->steering();
  const auto assign_by = [&](const auto& key, std::uint8_t protocol) {
    // An error's key has the protocol of the packet that it quotes.
    packet.hash = hasher_.for_lookup(
        key, chains_->spaces().scope_of(packet) ^ packet.layout.protocol ^ protocol);
    packet.shard = steering.shard_of(key);
  };
  Layout& layout = packet.layout;
  const bool has_own_key =
      !layout.is_related && visit_tuple(packet.data, layout, [&](const auto& tuple) {
        if (steering.services().may_have_member(tuple)) return false;
        assign_by(tuple, layout.protocol);
        return true;
      });
  layout.has_other_key = !has_own_key;
  if (!has_own_key) steering.visit_key(packet.frame(), layout, assign_by);
}

}  // namespace flowshift
