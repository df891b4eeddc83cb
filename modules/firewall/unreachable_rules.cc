#include "modules/firewall/unreachable_rules.h"

#include <algorithm>
#include <array>

namespace flowshift::firewall {
namespace {

using filter_boxes::Region;

// The first filter that matches a frame in one corner of the region.
std::size_t first_match_at(const Classifier& classifier, const Veto& veto, const Region& region,
                           std::uint32_t Range::* corner) {
  std::array<std::uint8_t, 256> frame{};
  frame[PlainFrame::kNetworkOffset] = 0x45;
  for (const Range& range : region.box) {
    const Field& field = range.field;
    const std::size_t end =
        field.offset + field.size + (field.is_behind_header ? sizeof(Ipv4Header) : 0);
    for (std::size_t i = 0; i < field.size && end <= frame.size(); ++i) {
      frame[end - 1 - i] = static_cast<std::uint8_t>(range.*corner >> 8 * i);
    }
  }
  return classifier.first_match(PlainFrame({.data = frame.data(),
                                            .length = frame.size(),
                                            .wire_length = frame.size(),
                                            .layout = {.network_offset = PlainFrame::kNetworkOffset,
                                                       .network = Network::kIpv4}}),
                                &veto);
}

}  // namespace

// A filter that covers a region matches its corners, so the tree can find it.
std::optional<std::size_t> shadowing_filter(const Classifier& classifier, const Veto& veto,
                                            std::size_t filter) {
  std::optional<std::size_t> last;
  for (const Region& region :
       regions_around(classifier.filter(filter), filter_boxes::Frames::kPlain)) {
    const auto covers_it = [&](auto corner) {
      const std::size_t earlier = first_match_at(classifier, veto, region, corner);
      if (earlier >= filter || !covers(classifier.filter(earlier), region)) return false;
      last = std::max(last.value_or(0), earlier);
      return true;
    };
    if (!covers_it(&Range::least) && !covers_it(&Range::most)) return std::nullopt;
  }
  return last;
}

}  // namespace flowshift::firewall
