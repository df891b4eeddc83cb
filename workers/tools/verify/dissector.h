#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "workers/tools/verify/packet.h"
#include "workers/tools/verify/rules.h"

namespace flowshift::verify {

// Reduces the frames of one capture, in order, to a digest of their content. Each frame's flow
// goes to the flow table.
class Dissector {
 public:
  Dissector(const Rules& rules, FlowTable& flows) : rules_(&rules), flows_(&flows) {}

  Packet dissect(Record record);

 private:
  void cut_to_common_bytes(Record& record) const;
  void add_ip_flow(const Datagram& datagram);
  Digest ip_content(const Datagram& datagram);
  std::uint32_t blank_quote(const Datagram& datagram);
  std::uint32_t blank(const Datagram& datagram, Bytes field);

  const Rules* rules_;
  FlowTable* flows_;
  std::unordered_map<Digest, FlowId> flows_of_fragments_;
  std::vector<std::uint8_t> copy_;  // Of the current datagram, with fields blanked.
};

}  // namespace flowshift::verify
