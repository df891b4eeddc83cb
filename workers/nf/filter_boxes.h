// Describes the frames that a pcap filter matches as ranges of header fields, which can be indexed.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "workers/nf/filter_program.h"
#include "workers/nf/plain_frame.h"

namespace flowshift::filter_boxes {

// A number that a filter loads from a PlainFrame.
struct Field {
  std::uint16_t offset;
  std::uint8_t size;
  // The length of the IPv4 header adds to `offset`.
  bool is_behind_header;

  friend auto operator<=>(const Field&, const Field&) = default;

  std::uint32_t largest() const { return ~std::uint32_t{0} >> (32U - 8U * size); }

  // 0 past the captured bytes. Any value would do, since a filter that reads there fails.
  std::uint32_t of(std::span<const std::uint8_t> frame) const {
    const auto& ip = header_at<Ipv4Header>(&frame[PlainFrame::kNetworkOffset]);
    const std::size_t end = offset + size + (is_behind_header ? ip.header_length() : 0);
    if (end > frame.size()) return 0;
    if (end < sizeof(Be32)) [[unlikely]]
      return header_at<Be32>(frame.data()).value() >> 8 * (sizeof(Be32) - end) & largest();
    // The same load serves every size, because a branch on the size would be mispredicted.
    return header_at<Be32>(&frame[end - sizeof(Be32)]).value() & largest();
  }
};

struct Range {
  Field field;
  std::uint32_t least;
  std::uint32_t most;

  bool contains(std::uint32_t value) const { return value - least <= most - least; }
};

// The frames that are within every range. No field comes twice.
using Box = std::vector<Range>;

struct MaskedField {
  Field field;
  std::uint32_t mask;

  friend bool operator==(const MaskedField&, const MaskedField&) = default;
};

// The frames in a box in which some bits are clear, such as those with a fragment offset of 0.
struct Region {
  Box box;
  std::vector<MaskedField> clear_bits;
};

enum class Frames : std::uint8_t { kPlain, kTagged };

// Regions that contain every IP packet that the filter matches, and perhaps other packets. They are
// derived from the compiled program, so it does not matter how the filter was written.
std::vector<Region> regions_around(const FilterProgram& filter, Frames frames);
// The same for a PlainFrame, with less detail.
std::vector<Box> boxes_around(const FilterProgram& filter);

// True only if the filter is sure to match every frame of the region that is not cut short.
bool covers(const FilterProgram& filter, const Region& region);

}  // namespace flowshift::filter_boxes
