// A rule after parsing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "modules/ids/rules/checks.h"
#include "modules/ids/rules/range_set.h"
#include "workers/net/parser.h"

namespace flowshift::ids {

// A rule's place in its RuleSet, which is also the order in which rules act.
using RuleNumber = std::uint32_t;

// In the order in which they act.
enum class Action : std::uint8_t { kPass, kDrop, kReject, kAlert };
enum class Transport : std::uint8_t { kAny, kTcp, kUdp, kIcmp };

struct End {
  Point address;
  std::optional<std::uint16_t> port;
};

// What holds for all packets in one direction of a flow.
struct Heading {
  End source;
  End destination;
  Network network;
  std::uint8_t protocol;
  Transport transport;
  Role sender;
};

// One side of a rule's header. Rules share their sets, and null stands for `any`.
struct Party {
  std::shared_ptr<const RangeSet> addresses;
  std::shared_ptr<const RangeSet> ports;

  bool admits(const End& end) const {
    return (!ports || (end.port && ports->contains(*end.port))) &&
           (!addresses || addresses->contains(end.address));
  }
};

struct FlagTest {
  enum class Mode : std::uint8_t { kExactly, kAll, kAny, kNotAll };

  Mode mode = Mode::kExactly;
  std::uint8_t flags = 0;
  std::uint8_t ignored = 0;

  bool admits(std::uint8_t seen) const;
};

// A number that one packet has.
enum class Field : std::uint8_t {
  kPayloadSize,
  kIcmpType,
  kIcmpCode,
  kIcmpId,
  kIcmpSequence,
  kTtl,
  kIpId,
  kIpProtocol,
  kTcpSequence,
  kTcpAcknowledgement,
  kTcpWindow,
  kClientBytes,
  kServerBytes,
};

struct FieldTest {
  Field field;
  Bounds bounds;
};

// A hash of the name, so that a flow's bits outlast a change of rules.
using Flowbit = std::uint32_t;

struct FlowbitTest {
  std::vector<Flowbit> any_of;
  bool is_set;
};

struct FlowbitChange {
  enum class Kind : std::uint8_t { kSet, kUnset, kToggle };

  Kind kind;
  Flowbit bit;
};

struct Threshold {
  enum class Type : std::uint8_t { kLimit, kThreshold, kBoth, kDetectionFilter };
  enum class Track : std::uint8_t { kSource, kDestination, kPair, kRule, kFlow };
  static constexpr std::uint32_t kMaxCount = 4'000'000;

  Type type;
  Track track;
  std::uint32_t count;
  std::uint32_t seconds;
};

// When a rule is tried.
enum class Scope : std::uint8_t {
  kFirstPacket,  // Of each direction.
  kPacket,
  kStream,   // On TCP's reassembled bytes, and otherwise on each datagram.
  kMessage,  // Of HTTP, TLS or DNS.
};

struct Rule {
  Action action = Action::kAlert;
  Transport transport = Transport::kAny;
  std::optional<Network> network;
  App app = App::kUnknown;
  std::optional<Role> sender;
  std::optional<bool> is_established;
  std::optional<bool> is_defragmented;
  bool is_bidirectional = false;
  bool has_negated_address = false;
  bool no_stream = false;
  bool only_stream = false;
  bool is_silent = false;

  // These follow from the rest; see settle().
  Scope scope = Scope::kPacket;
  Stage stage = Stage::kNone;  // The last that its buffers need.
  bool has_payload = false;
  bool has_depth = false;     // It can match only near the start of a stream.
  bool is_anchored = false;   // It counts from an end, so it is tried on each segment too.
  bool is_monotonic = true;   // Bytes after a match cannot undo it.
  bool decides_flow = false;  // Its action holds for the flow, and not just for a packet.

  Party source;
  Party destination;
  std::optional<FlagTest> tcp_flags;
  std::vector<FieldTest> fields;
  std::vector<FlowbitTest> flowbit_tests;
  std::vector<Clause> clauses;

  std::vector<FlowbitChange> flowbit_changes;
  std::optional<Threshold> threshold;

  std::uint32_t gid = 1;
  std::uint32_t sid = 0;
  std::uint32_t rev = 0;
  std::optional<std::uint32_t> priority;
  std::string message;
  std::string category;
  std::size_t line = 0;
  // Of its text and of the variables, to know it by in another rule set.
  std::uint32_t fingerprint = 0;

  // Once all options have been read. Throws BadRule if they contradict each other.
  void settle();

  bool admits(const Heading& heading) const {
    const auto goes = [&](const Party& from, const Party& to) {
      return to.admits(heading.destination) && from.admits(heading.source);
    };
    return covers(heading.transport) && sender.value_or(heading.sender) == heading.sender &&
           network.value_or(heading.network) == heading.network &&
           (goes(source, destination) || (is_bidirectional && goes(destination, source)));
  }
  bool covers(Transport wanted) const {
    return transport == Transport::kAny || transport == wanted;
  }
  bool blocks() const { return action == Action::kDrop || action == Action::kReject; }
  std::uint32_t severity() const { return priority.value_or(3); }
};

}  // namespace flowshift::ids
