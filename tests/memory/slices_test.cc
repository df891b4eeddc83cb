// Finding a machine's cache slices, and lines in them.
#include <set>

#include "experiments/memory/placement.h"
#include "tests/memory/fake_machine.h"
#include "workers/base/reservation.h"

namespace flowshift::test {
namespace {

class Slices : public FakeMachine {
 protected:
  void SetUp() override {
    FakeMachine::SetUp();
    write_cpuinfo();
    write_pagemap(machine_.root, memory_, actual_.pages);
  }

  SliceSurvey survey(const char* profile, const std::vector<unsigned>& cpus = {1, 6, 15}) const {
    return survey_slices(profile, memory_, cpus, machine_);
  }

  std::string why_not(const char* profile, const std::vector<unsigned>& cpus = {0}) const {
    const SliceSurvey found = survey(profile, cpus);
    EXPECT_FALSE(found.slices);
    return found.warning.value_or("");
  }

  Reservation space_{16 * kSmallPageBytes};
  std::span<std::byte> memory_{space_.data(), space_.size()};
  CacheSlices actual_ = synthetic_slices(memory_, kSmallPageBytes, kHaswell, 8);
};

TEST_F(Slices, AKnownCpuNeedsNoWarning) {
  const SliceSurvey found = survey("auto");
  EXPECT_EQ(found.warning, std::nullopt);
  ASSERT_TRUE(found.slices);
  EXPECT_THAT(found.slices->nearest, ElementsAre(1, 6, 7));
  for (std::size_t at = 0; at < memory_.size(); at += kCacheLine) {
    ASSERT_EQ(found.slices->slice_of(&memory_[at]),
              haswell_slice(actual_.pages.address_of(&memory_[at])));
  }
}

TEST_F(Slices, OtherCpusFallBackAndSayWhy) {
  write_cpuinfo({.vendor = "AuthenticAMD"});
  EXPECT_THAT(why_not("auto"), HasSubstr("no slice profile for AuthenticAMD family 6 model 63"));
  write_cpuinfo({.model = 85});
  EXPECT_THAT(why_not("auto"), HasSubstr("model 85 with 8 cores"));
  write_cpuinfo({.cache_kib = 46'080});
  EXPECT_THAT(why_not("auto"), HasSubstr("no slice profile"));
  write_cpuinfo({.last_flag = "hypervisor"});
  EXPECT_THAT(why_not("auto"), HasSubstr("in a virtual machine"));
  write("proc/cpuinfo", "nonsense\n: \n");
  EXPECT_THAT(why_not("auto"), HasSubstr("does not name"));
}

TEST_F(Slices, ANamedProfileAppliesToAnyCpuWithAWarning) {
  write_cpuinfo({.model = 85});
  const SliceSurvey found = survey("haswell-8");
  EXPECT_TRUE(found.slices);
  EXPECT_THAT(found.warning, Optional(HasSubstr("haswell-8, which does not match")));
  EXPECT_THROW(survey("skylake"), std::invalid_argument);
}

TEST_F(Slices, PlacementNeedsPinnedCoresAndPhysicalAddresses) {
  EXPECT_THAT(why_not("auto", {}), HasSubstr("not pinned"));
  write_pagemap(machine_.root, memory_, actual_.pages, ~std::uint64_t{0} << 55U);
  EXPECT_THAT(why_not("haswell-8"), HasSubstr("CAP_SYS_ADMIN"));
  write_pagemap(machine_.root, memory_, actual_.pages, ~std::uint64_t{0} >> 1U);
  EXPECT_THAT(why_not("haswell-8"), HasSubstr("not in RAM"));
  write("proc/self/pagemap", "");
  EXPECT_THAT(why_not("haswell-8"), HasSubstr("cannot read"));
}

}  // namespace
}  // namespace flowshift::test
