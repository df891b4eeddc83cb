#include "smartnic/simulated_nic.h"

#include "workers/net/rewrite.h"

namespace flowshift {
namespace {

bool needs_a_core(std::span<const std::uint8_t> frame, const Layout& layout) {
  constexpr unsigned kControl =
      unsigned{TcpHeader::kSyn} | TcpHeader::kAck | TcpHeader::kFin | TcpHeader::kRst;
  return layout.protocol == protocol::kTcp &&
         (header_at<TcpHeader>(&frame[layout.transport_offset]).flags & kControl) !=
             TcpHeader::kAck;
}

template <End kEnd>
void rewrite_end(std::span<std::uint8_t> frame, Layout& layout, const Tuple4& to) {
  const Tuple4 from = tuple4_of(frame.data(), layout);
  if (end_of<kEnd>(from) != end_of<kEnd>(to) ||
      end_of<kEnd>(from.ports) != end_of<kEnd>(to.ports)) {
    rewrite_endpoint<kEnd>(frame, layout, end_of<kEnd>(to), end_of<kEnd>(to.ports));
  }
}

}  // namespace

std::error_code SimulatedSmartNic::write(const NicRule& rule) {
  rules_.insert_or_assign(rule.key, rule);
  return {};
}

std::error_code SimulatedSmartNic::erase(const NicKey& key) {
  rules_.erase(key);
  return {};
}

SimulatedSmartNic::Treatment SimulatedSmartNic::look_up(std::span<const std::uint8_t> frame) const {
  Layout layout{};
  if (!parse_plain(frame, layout)) return {};
  const auto found =
      rules_.find({.tuple = tuple4_of(frame.data(), layout), .protocol = layout.protocol});
  if (found == rules_.end()) return {};
  const auto& [key, tag, action] = found->second;
  return {.tag = tag, .action = action && !needs_a_core(frame, layout) ? &*action : nullptr};
}

void SimulatedSmartNic::carry_out(const NicAction& action, std::span<std::uint8_t> frame,
                                  std::uint32_t wire_length) {
  Layout layout{};
  parse_plain(frame, layout);
  rewrite_end<End::kSource>(frame, layout, action.rewritten);
  rewrite_end<End::kDestination>(frame, layout, action.rewritten);
  counters_[action.counter] += {.packets = 1, .bytes = wire_length};
}

}  // namespace flowshift
