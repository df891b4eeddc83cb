#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "workers/base/histogram.h"
#include "workers/base/random.h"
#include "workers/base/ring.h"
#include "workers/base/stagger.h"
#include "workers/engine/handoff/hold_buffer.h"
#include "workers/flow/flow_table.h"

namespace flowshift::test {
namespace {

TEST(Stagger, EveryItemTakesEachStepOnceAndInOrder) {
  for (std::size_t count = 0; count <= 70; ++count) {
    for (const bool in_groups : {false, true}) {
      std::array<std::size_t, 3> done{};
      const auto step = [&](std::size_t number) {
        return [&done, number](std::size_t item) {
          EXPECT_EQ(item, done[number]++);
          EXPECT_TRUE(number == 0 || done[number - 1] > item);
        };
      };
      in_groups ? stagger_in_groups(count, step(0), step(1), step(2))
                : stagger(count, step(0), step(1), step(2));
      EXPECT_EQ(done, (std::array{count, count, count}));
    }
  }
}

TEST(Histogram, BucketsLeaveNoGapsAndAreAtMostAThirtySecondWide) {
  Nanos least = 0;
  for (std::size_t bucket = 0; bucket < Histogram::kBuckets; ++bucket) {
    const Nanos most = Histogram::bound_of(bucket);
    ASSERT_EQ(Histogram::bucket_of(least), bucket);
    ASSERT_EQ(Histogram::bucket_of(most), bucket);
    ASSERT_LE(most - least, least / 32);
    least = most + 1;
  }
  EXPECT_EQ(Histogram::bucket_of(kNever), Histogram::kBuckets - 1);
}

TEST(Ring, KeepsOrderOverManyLapsAndRefusesOnlyWhenFull) {
  Ring<int> ring(5);
  int sent = 0;
  int received = 0;
  for (int lap = 0; lap < 100; ++lap) {
    while (ring.try_send(sent)) ++sent;
    ASSERT_EQ(ring.backlog(), 8);
    ring.drain([&](int item) { EXPECT_EQ(item, received++); });
  }
  EXPECT_EQ(ring.done(), 800);
}

TEST(Ring, ShowsAnItemOncePublishedAndKeepsItsSlotUntilFinished) {
  Ring<int> ring(8);
  ring.push(42);
  EXPECT_EQ(ring.available(), 0);
  ring.publish();
  EXPECT_EQ(ring.peek(0), 42);
  EXPECT_FALSE(ring.has_room(1));
  ring.finish(1);
  EXPECT_TRUE(ring.has_room(1));
}

TEST(HoldBuffer, QueuesShareOnePoolAndEachKeepsItsOrder) {
  constexpr std::size_t kCapacity = 16;
  HoldBuffer buffer(kCapacity);
  std::array<HoldBuffer::Queue, 3> queues;
  std::array<std::deque<std::uint64_t>, 3> model;
  Random random(1);
  for (std::uint64_t step = 0; step < 20'000; ++step) {
    const std::size_t i = random.below(queues.size());
    if (random.below(2) == 0) {
      const bool has_room = model[0].size() + model[1].size() + model[2].size() < kCapacity;
      ASSERT_EQ(buffer.push(queues[i], {.sequence = step}), has_room);
      if (has_room) model[i].push_back(step);
    } else if (!model[i].empty()) {
      ASSERT_EQ(buffer.pop(queues[i]).sequence, model[i].front());
      model[i].pop_front();
    }
    ASSERT_EQ(queues[i].size(), model[i].size());
  }
}

class Table : public testing::Test {
 protected:
  static constexpr std::size_t kMaxFlows = 100'000;

  static Tuple4 key(std::uint32_t host, std::uint16_t port = 1) {
    return {.source = Be32{host},
            .destination = Be32{~0U},
            .ports = {.source = Be16{port}, .destination = Be16{80}}};
  }
  static Tuple4 alias(std::uint32_t host) { return key(host, 2); }

  Flow* open(std::uint32_t host, bool has_alias) {
    const auto number = memory_.take_flow();
    if (!number) return nullptr;
    Flow& flow = memory_.flow(*number);
    flow.ipv4 = {.key = key(host), .alias = alias(host)};
    flow.has_alias = has_alias;
    flow.protocol = protocol::kUdp;
    flow.id = flow_id_of(hasher_(key(host), flow.protocol));
    return table_.insert(*number) ? &flow : nullptr;
  }

  FlowTable::Match find(const Tuple4& tuple) const {
    return table_.find(tuple, protocol::kUdp, {});
  }

  FlowHasher hasher_;
  FlowMemory memory_{kMaxFlows, sizeof(Flow), FlowIndex::bytes_for(2 * kMaxFlows, 1)};
  FlowTable table_{memory_, hasher_};
};

TEST_F(Table, AgreesWithAMapThroughManySplits) {
  std::map<std::uint32_t, Flow*> model;
  Random random(1);
  for (int step = 0; step < 200'000; ++step) {
    const std::uint32_t host = random.below(60'000);
    const bool has_alias = host % 2 == 0;
    Flow* expected = model.contains(host) ? model[host] : nullptr;
    ASSERT_EQ(find(key(host)).flow, expected);
    ASSERT_EQ(find(alias(host).reversed()).flow, has_alias ? expected : nullptr);
    if (expected == nullptr) {
      model[host] = open(host, has_alias);
    } else {
      ASSERT_EQ(find(key(host).reversed()).direction, Direction::kReply);
      table_.sweep([&](Flow& flow) {
        return random.below(8) == 0 && model.erase(flow.ipv4.key.source.value()) == 1;
      });
    }
    ASSERT_EQ(table_.size(), model.size());
  }
  EXPECT_GT(table_.bucket_count(), 100 * 64);

  table_.for_each([&](Flow& flow) { EXPECT_EQ(model.erase(flow.ipv4.key.source.value()), 1); });
  EXPECT_TRUE(model.empty());
}

TEST_F(Table, HoldsExactlyItsLimitInUnder200BytesAFlow) {
  for (std::uint32_t host = 0; host < kMaxFlows; ++host) ASSERT_NE(open(host, true), nullptr);
  EXPECT_EQ(open(kMaxFlows, true), nullptr);
  EXPECT_LE(memory_.bytes_in_use(), 200 * kMaxFlows);
}

TEST_F(Table, RefusesKeysThatAllCollideInsteadOfGrowingForEver) {
  FlowIndex index(memory_);
  const FlowIndex::Tag tag = FlowIndex::tag_of(0);
  std::uint32_t stored = 0;
  while (stored < 1000 && index.insert(tag, stored)) ++stored;
  EXPECT_LT(stored, 1000);
  for (std::uint32_t value = 0; value < stored; ++value) {
    ASSERT_TRUE(index.find(tag, [&](std::uint32_t found) { return found == value; }));
  }
}

}  // namespace
}  // namespace flowshift::test
