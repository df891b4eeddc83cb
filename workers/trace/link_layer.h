#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "workers/trace/record.h"

namespace flowshift {

// The EtherType of a converted frame whose payload has none: IEEE 802's local experimental one.
constexpr std::uint16_t kOpaqueEtherType = 0x88b5;

// The framing of a capture's packets, from https://www.tcpdump.org/linktypes.html.
class LinkLayer {
 public:
  // What a link header says about the bytes that follow it.
  struct Payload {
    std::size_t offset = 0;
    std::uint16_t ether_type = kOpaqueEtherType;
  };

  explicit LinkLayer(std::uint16_t link_type);

  bool supported() const { return link_type_ == kEthernet || decode_ != nullptr; }

  // Tells the user which link type this is, and which ones would do.
  std::string why_unsupported() const;

  // Gives a record of this supported link an Ethernet header in place of its own, and moves the
  // wire length by the difference. The new frame may live in `scratch`.
  void convert_to_ethernet(Record& record, std::vector<std::uint8_t>& scratch) const {
    if (link_type_ != kEthernet) replace_header(record, scratch);
  }

 private:
  static constexpr std::uint16_t kEthernet = 1;

  void replace_header(Record& record, std::vector<std::uint8_t>& scratch) const;

  std::uint16_t link_type_;
  Payload (*decode_)(std::span<const std::uint8_t>);
};

}  // namespace flowshift
