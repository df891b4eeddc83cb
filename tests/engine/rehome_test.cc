// Rehomes, step by step, in orders that a random search is unlikely to meet.
#include <gmock/gmock.h>

#include "tests/engine/support/rig.h"

namespace flowshift::test {
namespace {

class InstantReta final : public Reta {
 public:
  std::size_t size() const override { return 4; }
  Nanos grace() const override { return 0; }
  Nanos write_time() const override { return 0; }
  void begin_write(std::vector<RetaEntry> /*entries*/) override {}
  Outcome outcome() override { return Outcome::kWritten; }
};

// Core 1 owns the only shard, and bucket 0 is about to move from queue 0 to queue 1.
class Rehome : public testing::Test {
 protected:
  Config config() const {
    Config config = config_of({{"monitor"}}, 3);
    config.buckets = reta.size();
    return config;
  }

  void offer(std::size_t count, int host, QueueId queue, BucketId bucket) {
    for (std::size_t i = 0; i < count; ++i) {
      rig.host.offer(udp_from(host), queue);
      rig.host.waiting(queue).back().bucket = bucket;
    }
  }

  void poll(std::initializer_list<CoreId> cores) {
    for (const CoreId core : cores) rig.host.poll(core);
  }

  void write_and_order_the_drain() {
    rig.coordinator.step();
    poll({1});
    for (int stage = 0; stage < 3; ++stage) rig.coordinator.step();
  }

  InstantReta reta;
  Rig rig{config(), {.owner = 1}, {0, 1, 2}, &reta};
};

TEST_F(Rehome, DoesNotReleaseWhileTheQueuesDisagreeAboutTheOwner) {
  write_and_order_the_drain();
  offer(kBatch + 1, 1, 0, 0);
  offer(1, 1, 1, 0);
  poll({1, 2, 1, 2, 1, 2});  // The new queue holds its packet, and only the old one is undrained.

  // Core 1 will find its SWITCH behind another flow's packets.
  offer(8 * kBatch, 2, 2, 2);
  poll({2, 2, 2, 2, 2, 2, 2, 2});
  rig.aim_for({.owner = 2});
  poll({2, 0, 0, 0});  // The old queue's last packet goes to the new owner, which holds it.
  poll({1, 1, 2, 0});  // The drain ends.
  rig.coordinator.step();
  poll({1});
  rig.run();
  rig.run();

  EXPECT_EQ(rig.host.sent.size(), rig.host.frames.size());
  EXPECT_EQ(rig.total(&CoreStats::reordered), 0);
  EXPECT_EQ(rig.coordinator.moves().shard, 1);
}

TEST_F(Rehome, DoesNotReleaseWhileTheOldQueuesPacketsWaitInARing) {
  constexpr std::size_t kBatches = 12;
  write_and_order_the_drain();
  offer(kBatches * kBatch, 1, 0, 0);
  offer(1, 1, 1, 0);
  for (std::size_t turn = 0; turn < kBatches + 3; ++turn) poll({0, 2});

  // The owner takes one batch from the ring at each poll, so a release now would overtake the rest.
  for (std::size_t turn = 0; turn < kBatches; ++turn) {
    poll({1});
    rig.coordinator.step();
  }
  rig.run();
  rig.run();

  EXPECT_EQ(rig.host.sent.size(), rig.host.frames.size());
  EXPECT_EQ(rig.total(&CoreStats::reordered), 0);
}

}  // namespace
}  // namespace flowshift::test
