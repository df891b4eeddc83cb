// Matches the packets that one flow delivered with those that it sent.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workers/tools/verify/packet.h"

namespace flowshift::verify {

enum class Fate : std::uint8_t { kMatched, kDuplicated, kUnexpected };

struct Match {
  Fate fate = Fate::kUnexpected;
  bool ambiguous = false;  // The flow sent this content more than once.
  Position sent = 0;       // An index into `sent`, if matched.
};

// One match for each of `received`. As many packets match as their contents allow, and if loss
// alone can explain the order, the matches are in order.
std::vector<Match> align(std::span<const Digest> sent, std::span<const Digest> received);

}  // namespace flowshift::verify
