// The trees follow the kernel's Documentation/ABI/stable/sysfs-devices-system-cpu, and
// ABI/testing/sysfs-devices-system-cpu for the link to a node.
#include "workers/sched/topology.h"

#include <gmock/gmock.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <thread>

namespace flowshift::test {
namespace {

class Topology : public testing::Test {
 protected:
  using Cpus = std::vector<unsigned>;
  using enum CpuPlacement;

  void TearDown() override { std::filesystem::remove_all(sysfs_); }

  void add(unsigned cpu, const std::string& siblings, const std::string& node,
           const char* file = "core_cpus_list") const {
    const auto folder = sysfs_ / "devices/system/cpu" / ("cpu" + std::to_string(cpu));
    std::filesystem::create_directories(folder / "topology");
    std::ofstream(folder / "topology" / file) << siblings << '\n';
    if (!node.empty()) std::filesystem::create_symlink("../../node/" + node, folder / node);
  }

  // Two nodes of two cores, with the siblings numbered last.
  void add_two_sockets() const {
    for (unsigned cpu = 0; cpu < 8; ++cpu) {
      add(cpu, std::to_string(cpu % 4) + "," + std::to_string(cpu % 4 + 4),
          cpu % 4 < 2 ? "node0" : "node1");
    }
  }

  Cpus order(CpuPlacement placement, const Cpus& allowed = {0, 1, 2, 3, 4, 5, 6, 7}) const {
    return cpus_in_order(placement, allowed, sysfs_);
  }

  std::filesystem::path sysfs_ = testing::TempDir() + "sysfs-" + std::to_string(getpid());
};

TEST_F(Topology, OrdersTwoSockets) {
  add_two_sockets();
  EXPECT_EQ(order(kAny), Cpus{});
  EXPECT_EQ(order(kCores), (Cpus{0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(order(kSiblings), (Cpus{0, 4, 1, 5, 2, 6, 3, 7}));
  EXPECT_EQ(order(kNodes), (Cpus{0, 2, 1, 3, 4, 6, 5, 7}));
}

TEST_F(Topology, ReadsRangesUnevenCoresAndTheOlderName) {
  const char* older = "thread_siblings_list";
  for (const unsigned cpu : {0, 1}) add(cpu, "0-1", "node10", older);
  for (const unsigned cpu : {2, 3, 4, 5}) add(cpu, "2-5", "node2", older);
  add(6, "6", "node10", older);
  add(7, "7", "node2", older);
  EXPECT_EQ(order(kCores), (Cpus{2, 7, 0, 6, 3, 1, 4, 5}));
  EXPECT_EQ(order(kSiblings), (Cpus{2, 3, 4, 5, 7, 0, 1, 6}));
  EXPECT_EQ(order(kNodes), (Cpus{2, 0, 7, 6, 3, 1, 4, 5}));
}

TEST_F(Topology, ASiblingStandsInForACpuThatIsNotAllowed) {
  add_two_sockets();
  EXPECT_EQ(order(kCores, {7, 5, 4, 1, 1}), (Cpus{1, 4, 7, 5}));
  EXPECT_EQ(order(kNodes, {7, 5, 4, 1}), (Cpus{1, 7, 4, 5}));
}

TEST_F(Topology, MissingOrOddFilesLeaveEachCpuACoreOnNodeZero) {
  EXPECT_EQ(order(kSiblings, {3, 1, 2}), (Cpus{1, 2, 3}));
  add(0, "0", "node0");
  add(1, "1", "node1");
  add(2, "", "");
  add(3, "0,3,x", "nodes");
  add(4, "0", "node");
  add(5, "0-99999999999", "node1x");
  add(6, "6-0", "node-1");
  EXPECT_EQ(order(kCores), (Cpus{0, 2, 3, 4, 5, 6, 7, 1}));
}

TEST(Affinity, PinningAThreadLeavesTheProcessAlone) {
  const std::vector<unsigned> allowed = allowed_cpus();
  ASSERT_FALSE(allowed.empty());
  std::thread([&] {
    for (const unsigned cpu : allowed) {
      pin_this_thread(cpu);
      EXPECT_EQ(sched_getcpu(), cpu);
      EXPECT_EQ(allowed_cpus(), allowed);
    }
    EXPECT_THAT([] { pin_this_thread(100'000); },
                testing::ThrowsMessage<std::system_error>(testing::HasSubstr("to CPU 100000")));
  }).join();
}

}  // namespace
}  // namespace flowshift::test
