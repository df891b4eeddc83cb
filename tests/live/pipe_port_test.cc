#include <gmock/gmock.h>

#include <thread>

#include "tests/engine/support/frames.h"
#include "tests/live/pipe_frames.h"
#include "workers/live/drivers.h"
#include "workers/live/live_host.h"
#include "workers/live/mixed_driver.h"
#include "workers/live/pipe/driver.h"
#include "workers/live/pipe/pipe_file.h"
#include "workers/sched/core_thread.h"

namespace flowshift::test {
namespace {

class PipePorts : public PipeFolder {
 protected:
  struct Peer {
    explicit Peer(const std::string& path) : file(path, 64) {}

    PipeFile file;
    PipeWriter writer{file.outgoing(), 0};
    PipeReader reader{file.incoming()};
  };

  PortConfig port(const char* name) const {
    return {.name = name, .type = "pipe", .device = path(name), .queue_size = 64};
  }

  Port& open_one() {
    driver_ = driver_for({port("a")});
    return *driver_->open(config_, Driver::Queues::kUnsteered).ports.front();
  }

  // Rounds of 64 flows go each way, through two cores.
  void expect_forwarding(std::unique_ptr<Driver> driver, const std::string& warning) {
    std::array peers{Peer(path("a")), Peer(path("b"))};
    OwnThreads thread_group;
    LiveHost host(std::move(driver), thread_group);
    const std::vector<Io*> ios = host.prepare(config_);
    Engine engine(config_, ios, {.routes = {{.owner = 0}, {.owner = 1}}, .readers = {0}});
    host.start(engine);
    for (std::uint16_t round = 0; round < 4; ++round) {
      PipeFrames sent;
      for (std::uint16_t flow = 1; flow <= 64; ++flow) {
        sent.push_back(Datagram{.source_port = flow, .id = round}.frame());
      }
      send_frames(peers[round % 2].writer, sent);
      PipeFrames received;
      while (received.size() < sent.size()) {
        std::ranges::move(read_frames(peers[1 - round % 2].reader), std::back_inserter(received));
        std::this_thread::yield();
      }
      EXPECT_TRUE(std::ranges::is_permutation(received, sent));
    }
    host.stop_input();
    while (!host.input().ended) std::this_thread::yield();
    host.halt();

    const InputStatus status = host.input();
    EXPECT_EQ(status.queues.at(0).delivered, 256);
    EXPECT_EQ(status.totals.value_or(HostTotals{}).packets_out, 256);
    EXPECT_FALSE(status.failure);
    EXPECT_THAT(status.warnings, testing::ElementsAre(testing::HasSubstr(warning)));
    for (const std::size_t core : {0, 1}) {
      EXPECT_NE(peers[1].file.incoming().control->positions[core].written.load().frames, 0);
    }
  }

  Config config_{.cores = 2,
                 .shards = 2,
                 .max_flows = 1024,
                 .ring_size = 128,
                 .hold_size = 128,
                 .chains = {{.name = "wire"}}};
  std::unique_ptr<Driver> driver_;
};

TEST_F(PipePorts, ForwardBothWays) {
  expect_forwarding(driver_for({port("a"), port("b")}), "a pipe has only one receive queue");
}

TEST_F(PipePorts, ForwardFromAnArena) {
  const ArenaConfig arena{.bytes = kHugePageBytes, .pages = PageKind::kSmall};
  expect_forwarding(driver_for({port("a"), port("b")}, arena), "a pipe has only one receive queue");
}

TEST_F(PipePorts, CountAndReportAnArenaThatRunsOut) {
  driver_ = driver_for({port("a")}, {.bytes = kHugePageBytes, .pages = PageKind::kSmall});
  Port& near = *driver_->open(config_, Driver::Queues::kUnsteered).ports.front();
  Peer peer(path("a"));
  std::array<Packet, 64> packets{};
  std::size_t kept = 0;
  for (int round = 0; round < 11; ++round) {
    EXPECT_THAT(driver_->warnings(), testing::IsEmpty());
    send_frames(peer.writer, PipeFrames(packets.size(), udp_from(1)));
    kept += near.receive(0, 0, packets, 0);
  }
  EXPECT_EQ(near.losses(0).missed, 11 * packets.size() - kept);
  EXPECT_THAT(driver_->warnings(), testing::ElementsAre(testing::HasSubstr("all its 655 buffers")));
  EXPECT_EQ(driver_->close(), kept);

  config_.cores = 32;
  EXPECT_THAT(
      [&] { driver_->open(config_, Driver::Queues::kUnsteered); },
      testing::ThrowsMessage<ConfigError>(testing::HasSubstr("32 cores would get 40 buffers")));
}

TEST_F(PipePorts, ForwardToAndFromAnotherDriversPorts) {
  std::vector<std::unique_ptr<Driver>> drivers;
  for (const char* name : {"a", "b"}) drivers.push_back(pipe_driver({port(name)}));
  expect_forwarding(std::make_unique<MixedDriver>(std::move(drivers),
                                                  std::vector<std::size_t>{0, 1}, port("a"), "two"),
                    "two cannot share a RETA");
}

TEST_F(PipePorts, HaveSentWhatThePeerHasReadAndRefuseWhenFull) {
  Port& near = open_one();
  Bytes frame = udp_from(1);
  Packet packet{.data = frame.data(), .length = static_cast<std::uint32_t>(frame.size())};
  const std::vector batch(40, &packet);
  EXPECT_EQ(near.transmit_copies(1, batch), 40);
  EXPECT_EQ(near.transmit_copies(1, batch), 24);
  EXPECT_TRUE(near.has_sent_all_but(0, 0));
  EXPECT_FALSE(near.has_sent_all_but(1, 63));

  Peer peer(path("a"));
  EXPECT_EQ(read_frames(peer.reader, 10), PipeFrames(10, frame));
  EXPECT_FALSE(near.has_sent_all_but(1, 53));
  EXPECT_TRUE(near.has_sent_all_but(1, 54));
  EXPECT_EQ(near.transmit_copies(1, batch), 10);
}

TEST_F(PipePorts, CountWhatTheyCannotReceive) {
  config_.hold_size = 1;
  config_.ring_size = 0;  // That leaves one buffer.
  Port& near = open_one();
  Peer peer(path("a"));
  std::array<Packet, 1> packets{};
  send_frames(peer.writer, {Bytes(1519), Bytes(1518, 7), Bytes(60), Bytes(60)});
  peer.file.outgoing().length_at(0, {.bytes = 1524 + 1524 + 64}) = 61;
  ASSERT_EQ(near.receive(0, 0, packets, 0), 1);
  EXPECT_TRUE(std::ranges::equal(packets[0].frame(), Bytes(1518, 7)));
  EXPECT_EQ(near.backlog(0), 2);
  EXPECT_EQ(near.receive(0, 0, packets, 0), 0);

  EXPECT_EQ(near.losses(0).too_long, 1);
  EXPECT_EQ(near.losses(0).missed, 2);
  EXPECT_THAT(near.warnings(), testing::ElementsAre(testing::HasSubstr("MTU of 1500"),
                                                    testing::HasSubstr("invalid length")));
  EXPECT_EQ(driver_->close(), 1);
}

TEST_F(PipePorts, AreNamedWhenRefused) {
  const auto refusal = [](const std::vector<PortConfig>& ports) -> std::string {
    try {
      driver_for(ports);
      return "none";
    } catch (const PortError& error) {
      return error.what();
    }
  };
  PortConfig twin = port("b");
  twin.device = path("./a");
  EXPECT_EQ(refusal({port("a"), twin}), twin.says("another port has this device already"));
  const std::array peers{Peer(path("a")), Peer(path("a"))};
  EXPECT_EQ(refusal({port("a")}), port("a").says("both ends of the pipe are taken"));
}

}  // namespace
}  // namespace flowshift::test
