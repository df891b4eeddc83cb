// The parts of a port that several threads use at once.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <thread>

#include "workers/live/reopening_port.h"
#include "workers/live/shared_sender.h"

namespace flowshift::test::shared_port {
namespace {

// It takes a few frames at a time, and often none.
struct FussyQueue {
  using Frame = std::size_t;

  std::size_t send(CoreId /*core*/, std::span<Frame> frames) {
    const std::size_t count = std::min(frames.size(), calls++ % 4);
    sent.insert(sent.end(), frames.begin(), frames.begin() + static_cast<int>(count));
    return count;
  }
  static bool has_sent_all_but(CoreId /*core*/, std::uint64_t /*recent*/) { return true; }
  static bool poll(CoreId /*core*/) { return false; }

  std::size_t calls = 0;
  std::vector<Frame> sent;
};

// The frames take their turns as those of a flow do that changes core with each packet.
TEST(SharedSender, KeepsTheOrderInWhichCoresCalled) {
  constexpr std::size_t kFrames = 3000;
  constexpr CoreId kCores = 3;
  SharedSender<FussyQueue> sender;
  std::atomic<std::size_t> turn = 0;
  {
    std::vector<std::jthread> cores;
    for (CoreId core = 0; core < kCores; ++core) {
      cores.emplace_back([&, core] {
        for (std::size_t frame = core; frame < kFrames; frame += kCores) {
          while (turn != frame || sender.send(core, {&frame, 1}) == 0) {
            sender.flush(core);
            std::this_thread::yield();
          }
          ++turn;
        }
      });
    }
  }
  while (!sender.has_sent_all_but(0, 0)) {
  }
  std::vector<std::size_t> in_order(kFrames);
  std::iota(in_order.begin(), in_order.end(), 0);
  EXPECT_EQ(sender.queue().sent, in_order);
}

// Its latest two frames have never left.
struct LaggingQueue {
  using Frame = int;

  static std::size_t send(CoreId /*core*/, std::span<Frame> frames) { return frames.size(); }
  static bool has_sent_all_but(CoreId /*core*/, std::uint64_t recent) { return recent >= 2; }
  static bool poll(CoreId /*core*/) { return false; }
};

TEST(SharedSender, DoesNotMakeAQuietCoreWaitForABusyOne) {
  SharedSender<LaggingQueue> sender;
  std::array<int, 1> frame{};
  sender.send(0, frame);
  for (int i = 0; i < 2; ++i) {
    EXPECT_FALSE(sender.has_sent_all_but(0, 0));
    sender.send(1, frame);
  }
  EXPECT_TRUE(sender.has_sent_all_but(0, 0));
}

class FailingPort final : public Port {
 public:
  FailingPort() : Port({}) {}

  std::size_t queue_count() const override { return 1; }
  std::size_t queue_depth() const override { return 64; }
  std::size_t receive(CoreId /*core*/, QueueId /*queue*/, std::span<Packet> /*packets*/,
                      Nanos /*now*/) override {
    return ++polls_ != 0 ? 1 : 0;
  }
  std::size_t backlog(QueueId /*queue*/) override { return 2; }
  std::size_t transmit(CoreId /*core*/, Batch packets) override { return packets.size(); }
  bool has_sent_all_but(CoreId /*core*/, std::uint64_t /*recent*/) override { return true; }
  Losses losses(QueueId /*queue*/) override { return {.missed = 3, .too_long = polls_}; }
  LinkStatus probe() override { return {.state = LinkState::kResetting}; }

 private:
  std::uint64_t polls_ = 0;  // ThreadSanitizer sees it if a core is inside at the closing.
};

TEST(ReopeningPort, OutlastsItsDevicesAndKeepsTheirCounts) {
  ReopeningPort port(std::make_unique<FailingPort>(), 1,
                     [] { return std::make_unique<FailingPort>(); });
  std::uint64_t received = 0;
  {
    const std::jthread core([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) received += port.receive(0, 0, {}, 0);
    });
    for (int i = 0; i < 500; ++i) ASSERT_EQ(port.probe().state, LinkState::kResetting);
  }
  EXPECT_EQ(port.losses(0).missed, 500 * (3 + 2));
  EXPECT_EQ(port.losses(0).too_long, received);
}

TEST(ReopeningPort, SaysWhyItCannotOpenAndTakesNoPackets) {
  ReopeningPort port(std::make_unique<FailingPort>(), 1,
                     []() -> std::unique_ptr<Port> { throw PortError({}, "no such device"); });
  port.probe();
  EXPECT_EQ(port.probe().cause, "no such device");
  Packet packet{};
  EXPECT_EQ(port.transmit(0, std::array{&packet}), 0);
  EXPECT_FALSE(port.is_up());
}

}  // namespace
}  // namespace flowshift::test::shared_port
