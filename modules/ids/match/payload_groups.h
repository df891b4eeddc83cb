// The rules about payloads in one direction of one transport, in groups by the server's port. Short
// patterns make a scan slow, and most of those are for one port.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "modules/ids/match/prefilter.h"

namespace flowshift::ids {

struct PayloadGroup {
  // For a datagram or a segment.
  void scan(Text payload, ScanScratch& scratch, Candidates& found) const {
    anywhere.scan(payload, scratch, found);
    near_start.scan(payload.substr(0, Literal::kNearStart), scratch, found);
    found.add(unfiltered);
  }

  Prefilter anywhere;
  Prefilter near_start;
  std::vector<RuleNumber> unfiltered;
};

class PayloadGroups {
 public:
  struct Member {
    RuleNumber rule;
    const Literal* literal;  // Null if it has none.
  };

  PayloadGroups() = default;
  PayloadGroups(std::span<const Rule> rules, std::span<const Member> members, Role sender);

  const PayloadGroup& for_port(std::optional<std::uint16_t> server_port) const {
    return groups_[server_port ? group_of_port_[*server_port] : 0];
  }
  void equip(ScanScratch& scratch) const;

 private:
  std::vector<PayloadGroup> groups_;
  std::vector<std::uint8_t> group_of_port_;
};

}  // namespace flowshift::ids
