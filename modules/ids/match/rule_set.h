// Rules, compiled and sorted by when they must be tried.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <unordered_set>
#include <vector>

#include "modules/ids/match/header_index.h"
#include "modules/ids/match/payload_groups.h"
#include "modules/ids/rules/rule.h"

namespace flowshift::ids {

// The rules about the messages that one end sends in one protocol.
struct MessageRules {
  struct Scan {
    View view;
    Prefilter prefilter;
  };

  std::vector<Scan> scans;
  std::vector<RuleNumber> unfiltered;
  BufferSet buffers;          // All that they look at.
  bool reads_body = false;    // Through a buffer of the body, or through the payload.
  bool acts_in_body = false;  // One of those that do is not an `alert`.
};

class RuleSet {
 public:
  explicit RuleSet(std::vector<Rule> all);

  ScanScratch make_scratch() const;

  const PayloadGroup& payload_group(const Heading& heading) const {
    const End& server = heading.sender == Role::kClient ? heading.destination : heading.source;
    return payloads_[transport_class(heading.transport)][index(heading.sender)].for_port(
        server.port);
  }
  const MessageRules& for_messages(App app, Role sender) const {
    return messages_[index(app)][index(sender)];
  }

  // In the order in which they act.
  std::vector<Rule> rules;
  // Of all the rules, and of each.
  std::uint32_t fingerprint = 0;
  std::unordered_set<std::uint32_t> fingerprints;

  // Rules that look at no payload and no message.
  HeaderIndex for_first_packets;
  HeaderIndex for_each_packet;
  std::bitset<256> flags_of_interest;  // To some rule in `for_each_packet`.

 private:
  using Patterns = std::vector<std::optional<FastPattern>>;

  static std::size_t index(auto value) { return static_cast<std::size_t>(value); }
  static std::size_t transport_class(Transport transport) {
    if (transport == Transport::kTcp) return 0;
    return transport == Transport::kUdp ? 1 : 2;
  }

  void index_headers();
  void group_payloads(const Patterns& patterns, Transport transport, Role sender);
  void group_messages(const Patterns& patterns, App app, Role sender);

  std::array<std::array<PayloadGroups, 2>, 3> payloads_;
  std::array<std::array<MessageRules, 2>, kAppNames.size()> messages_;
};

}  // namespace flowshift::ids
