#pragma once

#include "workers/engine/burst_parser.h"

namespace flowshift {

// Gives each simple packet of a burst the tag and the shard of its flow. They may be wrong for a
// packet that has the address of a service's member and is not that member's answer.
class BurstHasher {
 public:
  BurstHasher(const SharedState& shared_state, bool has_wide_vectors);

  void hash(ParsedBurst& burst);

 private:
  // An IPv4 member and its front. Each is an address and a port, which is 0 for all ports.
  using MemberRow = std::array<std::uint32_t, 4>;

  template <typename Words>
  BurstMask replace_members(const ParsedBurst& burst, std::size_t first);
  void replace_any_member(const ParsedBurst& burst, std::size_t i);
  template <typename Words>
  BurstMask fold_ipv6(ParsedBurst& burst, std::size_t first);
  template <typename Words>
  void assign_groups(ParsedBurst& burst) const;
  void assign_singly(ParsedBurst& burst, BurstMask ipv4) const;

  // A member's answers are keyed by its front, so these may differ from the burst's own.
  Column<std::uint32_t> source_{};
  Column<std::uint32_t> ports_{};
  Column<std::uint32_t> scope_{};

  const Steering* steering_;
  FlowHasher hasher_;
  bool has_wide_vectors_;
  // By a hash of the member's address. Of several that fall in one row, it has only one.
  std::vector<MemberRow> members_;
  unsigned member_shift_;
};

}  // namespace flowshift
