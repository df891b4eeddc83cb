// A rule after parsing, and the test of everything in it but its patterns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "modules/ids/range_set.h"

namespace flowshift::ids {

enum class Action : std::uint8_t { kAlert, kDrop, kPass };
enum class Transport : std::uint8_t { kAny, kTcp, kUdp, kIcmp };
enum class Role : std::uint8_t { kClient, kServer };

constexpr Role opposite(Role role) { return role == Role::kClient ? Role::kServer : Role::kClient; }

// What a rule may ask about a packet, other than its payload.
struct Facts {
  struct End {
    Point address;
    std::optional<std::uint16_t> port;
  };

  End source;
  End destination;
  Transport transport;
  Role sender;
  bool is_established;
  // Each is absent if this packet does not tell.
  std::optional<std::uint32_t> payload_size;
  std::optional<std::uint8_t> tcp_flags;
  std::optional<std::uint8_t> icmp_type;
  std::optional<std::uint8_t> icmp_code;
};

// One side of a rule's header. Rules share their sets, and null stands for `any`.
struct Party {
  std::shared_ptr<const RangeSet> addresses;
  std::shared_ptr<const RangeSet> ports;

  bool admits(const Facts::End& end) const {
    return (!ports || (end.port && ports->contains(*end.port))) &&
           (!addresses || addresses->contains(end.address));
  }
};

struct Bounds {
  std::uint32_t least = 0;
  std::uint32_t most = std::numeric_limits<std::uint32_t>::max();

  bool admits(std::uint32_t value) const { return least <= value && value <= most; }
};

struct FlagTest {
  enum class Mode : std::uint8_t { kExactly, kAll, kAny, kNotAll };

  Mode mode = Mode::kExactly;
  std::uint8_t flags = 0;
  std::uint8_t ignored = 0;

  bool admits(std::uint8_t seen) const;
};

// One expression for Vectorscan: a `pcre`, or `content`s that are relative to each other.
struct Pattern {
  std::string expression;
  // It depends on where the data begins or ends.
  bool is_anchored = false;
};

struct Rule {
  Action action = Action::kAlert;
  Transport transport = Transport::kAny;
  Party source;
  Party destination;
  bool is_bidirectional = false;

  std::optional<Role> sender;
  std::optional<bool> is_established;
  std::optional<Bounds> payload_size;
  std::optional<FlagTest> tcp_flags;
  std::optional<Bounds> icmp_type;
  std::optional<Bounds> icmp_code;
  bool no_stream = false;

  // All must match, in any order.
  std::vector<Pattern> patterns;

  std::uint32_t gid = 1;
  std::uint32_t sid = 0;
  std::uint32_t rev = 0;
  std::uint32_t priority = 3;
  std::string message;
  std::string classtype;
  std::size_t line = 0;
  // Of its text and of the variables, to know it by in another rule set.
  std::uint32_t fingerprint = 0;

  bool admits(const Facts& facts) const;

  bool covers(Transport wanted) const {
    return transport == Transport::kAny || transport == wanted;
  }
  bool is_anchored() const { return std::ranges::any_of(patterns, &Pattern::is_anchored); }
  // It asks about single packets, so it has no meaning for a stream.
  bool needs_packet() const {
    return payload_size || tcp_flags || icmp_type || icmp_code || no_stream;
  }
  bool drops_one_segment() const {
    return action == Action::kDrop && covers(Transport::kTcp) && needs_packet();
  }
  bool is_for_stream_from(Role role) const {
    return covers(Transport::kTcp) && !needs_packet() && sender != opposite(role);
  }
  // Its answer is the same for every packet in one direction of a flow.
  bool is_header_only() const {
    return patterns.empty() && !needs_packet() && !is_established.has_value();
  }
};

}  // namespace flowshift::ids
