// The part of Lookup that runs only behind a SmartNIC.

#include "workers/engine/slow_path/lookup.h"

namespace flowshift {

// A packet that the NIC has tagged skips the hash lookup. Its key is compared all the same.
[[gnu::noinline]] bool Lookup::resolve_by_tag(Batch packets, Nanos now, bool run_here) {
  const FlowEntries entries = shared_state_->memory.entries();
  io_->flow_times(packets, now, times_.data());
  std::array<Packet*, kBatch> rest;
  std::size_t count = 0;
  // A SYN or a reset may end or open a flow, which the packets after it have to see.
  bool is_in_turn = true;
  for (std::size_t i = 0; i < packets.size(); ++i) {
    Packet& packet = *packets[i];
    if (const std::uint64_t tag = packet.tag; NicTag::is_one(tag)) {
      const auto number = shared_state_->nic->flow_number(tag, packet.shard);
      packet.flow = number ? &entries[*number] : nullptr;
      const bool is_valid_tag =
          number && packet.flow->match(tuple4_of(packet.data, packet.layout),
                                       packet.layout.protocol, packet.flow->space);
      (is_valid_tag ? channel_->good_tags : channel_->bad_tags).add();
      if (is_in_turn && confirm_guess(packet, packet.flow, times_[i])) continue;
      if (is_valid_tag &&
          (tcp_flags(packet) & (unsigned{TcpHeader::kRst} | TcpHeader::kSyn)) != 0) {
        channel_->resets.try_send(NicTag::from(tag).slot);
        is_in_turn = false;
      }
      sharder_.assign_parsed(packet);
    }
    rest[count++] = &packet;
  }
  io_->account(Work::kTagCheck, packets.size() - count);
  return resolve_by_hash({rest.data(), count}, now, run_here);
}

}  // namespace flowshift
