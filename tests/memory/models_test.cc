// The figures that `benchmark arena` prints, and the models behind them.
#include "experiments/memory/iotlb.h"
#include "experiments/memory/placement.h"
#include "experiments/memory/refills.h"
#include "tests/memory/fake_machine.h"

namespace flowshift::test {
namespace {

// Each write fills a page of 1 MiB.
double misses_at(std::vector<std::uintptr_t> pages) {
  for (std::uintptr_t& page : pages) page *= kMebibyte;
  return iotlb_misses_per_mib(pages, kMebibyte, kMebibyte) * static_cast<double>(pages.size());
}

std::vector<std::uintptr_t> rounds_of(std::size_t pages, std::size_t rounds) {
  std::vector<std::uintptr_t> order;
  for (std::size_t i = 0; i < pages * rounds; ++i) order.push_back(i % pages);
  return order;
}

TEST(IotlbModel, HoldsSixtyFourPagesAndDropsTheLeastRecentlyUsed) {
  EXPECT_DOUBLE_EQ(misses_at(rounds_of(64, 3)), 64);
  EXPECT_DOUBLE_EQ(misses_at(rounds_of(65, 3)), 195);
  std::vector<std::uintptr_t> order = rounds_of(64, 1);
  order.insert(order.end(), {0, 64, 0, 1});
  EXPECT_DOUBLE_EQ(misses_at(order), 66);
}

TEST(IotlbModel, AWriteAcrossTwoPagesNeedsBoth) {
  EXPECT_DOUBLE_EQ(iotlb_misses_per_mib(std::vector<std::uintptr_t>{1}, kMebibyte, kMebibyte), 2);
}

TEST(IotlbModel, TheArenaStaysInOrderWhereAFreeListDoesNot) {
  const Refills refills = record_refills(1);
  const auto misses = [](const Refills::Addresses& addresses, std::size_t page_bytes) {
    return iotlb_misses_per_mib(addresses, kRefillPayloadBytes, page_bytes);
  };
  EXPECT_NEAR(misses(refills.ordered, kSmallPageBytes), 362, 0.02 * 362);
  EXPECT_NEAR(misses(refills.shuffled, kSmallPageBytes), 724, 0.02 * 724);
  EXPECT_EQ(refills.half_from_pool.size(), 131'072);
  EXPECT_LE(misses(refills.half_from_pool, kHugePageBytes), 36);
  EXPECT_GT(misses(refills.half_from_list, kHugePageBytes), 500);
}

TEST(SlicePlacement, AMillionBuffersSuitEachOfEightSlices) {
  const PlacementTrial placed = try_placement(1'000'000, 8, kHugePageBytes, kHaswell, kHaswell);
  EXPECT_EQ(placed.in_nearest_slice, 8'000'000);
  EXPECT_EQ(placed.median_bytes_skipped, 256);
  EXPECT_EQ(placed.most_bytes_skipped, 832);
}

TEST(SlicePlacement, HoldsOnScatteredSmallPagesAndForSixtyFourCores) {
  EXPECT_EQ(try_placement(20'000, 64, kSmallPageBytes, kHaswell, kHaswell).in_nearest_slice,
            20'000 * 64);
}

TEST(SlicePlacement, OneWrongBitOfTheHashShows) {
  SliceProfile wrong = kHaswell;
  wrong.masks[1] ^= std::uint64_t{1} << 30U;
  EXPECT_LT(try_placement(20'000, 8, kSmallPageBytes, wrong, kHaswell).in_nearest_slice, 90'000);
}

}  // namespace
}  // namespace flowshift::test
