#include "workers/tools/trace/generator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <string>

#include "workers/trace/portable_math.h"

namespace flowshift {
namespace {

TEST(PortableMath, AgreesWithTheStandardLibrary) {
  for (double x = 1e-16; x < 1e9; x *= 1.01) ASSERT_NEAR(portable_log(x), std::log(x), 1e-13);
  for (double x = -700; x < 5; x += 0.37) ASSERT_NEAR(portable_exp(x) / std::exp(x), 1, 1e-12);
  EXPECT_EQ(portable_exp(0), 1);
  EXPECT_EQ(portable_exp(-1e300), 0);
}

TEST(Zipf, DrawsEachRankInProportionToItsWeight) {
  constexpr int kRanks = 50;
  constexpr int kDraws = 200'000;
  for (const double exponent : {0.0, 0.7, 1.0, 2.0}) {
    const Zipf zipf(kRanks, exponent);
    Random random(1);
    std::vector<int> counts(kRanks);
    for (int i = 0; i < kDraws; ++i) ++counts.at(zipf.draw(random));

    double total = 0;
    for (int k = 1; k <= kRanks; ++k) total += std::pow(k, -exponent);
    for (int k = 1; k <= kRanks; ++k) {
      const double expected = kDraws * std::pow(k, -exponent) / total;
      EXPECT_NEAR(counts[k - 1], expected, 5 * std::sqrt(expected)) << exponent << " " << k;
    }
  }
}

TEST(Arrivals, GiveEachStepItsPacketsAndThenStartOver) {
  Arrivals arrivals(parse_load("1000:1000000000,0:1000000000,5e3:1000000000"), 1);
  ASSERT_EQ(arrivals.packets_per_pass(), 6000);
  std::vector<int> per_second(4);
  for (int i = 0; i < 7000; ++i) ++per_second.at(arrivals.next_ns() / kTraceTicksPerSecond);
  EXPECT_EQ(per_second, (std::vector{1000, 0, 5000, 1000}));
}

TEST(Arrivals, HaveExponentialGaps) {
  constexpr int kPackets = 100'000;
  constexpr std::uint64_t kMeanGapNs = 10'000;
  Arrivals arrivals({{.packets_per_second = kPackets, .duration_ns = kTraceTicksPerSecond}}, 1);
  std::vector<std::uint64_t> gaps;
  std::uint64_t last = 0;
  for (int i = 0; i < kPackets; ++i) {
    const std::uint64_t now = arrivals.next_ns();
    ASSERT_GE(now, last);
    gaps.push_back(now - last);
    last = now;
  }
  for (const int means : {1, 2, 4}) {
    const double longer =
        std::ranges::count_if(gaps, [&](std::uint64_t gap) { return gap > means * kMeanGapNs; });
    EXPECT_NEAR(longer / kPackets, std::exp(-means), 0.005);
  }
}

TEST(Generator, GivesEveryFlowAPacketHoweverSteepTheSkew) {
  for (const std::uint64_t packets : {5000, 5001, 20'000}) {
    Generator generator({.packets = packets, .flows = 5000, .zipf = 3});
    std::set<std::string> tuples;
    while (const auto record = generator.next())
      tuples.emplace(&record->frame[26], &record->frame[38]);
    EXPECT_EQ(tuples.size(), 5000);
    EXPECT_EQ(generator.flows_seen(), 5000);
  }
}

TEST(Generator, NeverRepeatsAFrameEvenWithoutAPayload) {
  Generator generator({.packets = 70'000, .flows = 1, .frame_bytes = FrameBuilder::kMinBytes});
  std::set<std::string> frames;
  while (const auto record = generator.next())
    frames.emplace(record->frame.begin(), record->frame.end());
  EXPECT_EQ(frames.size(), 70'000);
}

}  // namespace
}  // namespace flowshift
