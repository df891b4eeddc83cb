#include "modules/policer/limit.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>
#include <string_view>

namespace flowshift::policer {
namespace {

// A kind of quantity, as people write it.
struct Measure {
  std::span<const QuantityUnit> units;
  double most;
  std::string_view range;
};

constexpr auto kPacketRateUnits =
    std::to_array<QuantityUnit>({{"pps", 1}, {"kpps", 1e3}, {"mpps", 1e6}, {"gpps", 1e9}});
constexpr auto kPacketUnits = std::to_array<QuantityUnit>({{"", 1}, {"packet", 1}, {"packets", 1}});

constexpr Measure kBitRate{.units = kBitRateUnits, .most = 1e12, .range = "1bps to 1Tbps"};
constexpr Measure kPacketRate{.units = kPacketRateUnits, .most = 1e9, .range = "1pps to 1Gpps"};
constexpr Measure kBytes{.units = kByteUnits, .most = 0x1p30, .range = "1B to 1GiB"};
constexpr Measure kPackets{.units = kPacketUnits, .most = 1e9, .range = "1 to 1000000000 packets"};

// The default burst is a tenth of a second's traffic, and at least TCP's first window (RFC 6928).
constexpr std::uint64_t kBurstsPerSecond = 10;
constexpr std::uint64_t kFirstWindow = 10;
constexpr std::uint64_t kFullFrame = 1522;

// Nothing, unless it is a number with one of the measure's units.
std::optional<std::uint64_t> amount_in(const Argument& argument, const Measure& measure) {
  const std::optional<double> given = argument.quantity(measure.units);
  if (!given) return std::nullopt;

  const double amount = *given;
  const std::string written = argument.text();
  if (amount < 1 || amount > measure.most) {
    argument.refuse(fmt::format("must be from {}, not {}", measure.range, written));
  }
  // Nobody minds the odd 0.4 of a byte in 1.1KiB, but 1.5pps is not 2pps.
  if (std::abs(std::round(amount) - amount) > amount / 1000) {
    argument.refuse(fmt::format("must come to a whole number, not {}", written));
  }
  return std::llround(amount);
}

std::uint64_t burst_in(const Argument& burst, const Measure& measure, std::string_view expected) {
  if (const auto amount = amount_in(burst, measure)) return *amount;
  burst.refuse(fmt::format("must be {}, not '{}'", expected, burst.text()));
}

}  // namespace

Limit::Limit(const Argument& rate, const std::optional<Argument>& burst) {
  if (const auto packets = amount_in(rate, kPacketRate)) {
    counts_packets_ = true;
    per_second_ = *packets;
    depth_ =
        kPerPacket * (burst ? burst_in(*burst, kPackets, "a number of packets (the rate is in pps)")
                            : std::max(*packets / kBurstsPerSecond, kFirstWindow));
  } else if (const auto bits = amount_in(rate, kBitRate)) {
    counts_packets_ = false;
    per_second_ = *bits;
    depth_ = kPerByte * (burst ? burst_in(*burst, kBytes, "a size such as 1500B, 100kB or 64KiB")
                               : std::clamp(*bits / 8 / kBurstsPerSecond, kFirstWindow * kFullFrame,
                                            kMaxBytes));
  } else {
    rate.refuse(fmt::format("must be a rate such as 10Mbps or 1000pps, not '{}'", rate.text()));
  }
}

}  // namespace flowshift::policer
