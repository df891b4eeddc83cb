// The real engine and agent, with the simulator's SmartNIC.
#include <gmock/gmock.h>

#include <functional>

#include "tests/engine/support/frames.h"
#include "tests/faults/parts.h"
#include "workers/agent/agent.h"
#include "workers/sim/simulator.h"

namespace flowshift::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

struct Feed final : Traffic {
  std::optional<Scheduled> read() override {
    if (offered == packets) return std::nullopt;
    frame = frame_at(offered);
    return Scheduled{
        .record = {.frame = frame, .wire_length = static_cast<std::uint32_t>(frame.size())},
        .due = due_at(offered++)};
  }
  void write(const Record& record) override {
    sent.emplace_back(record.frame.begin(), record.frame.end());
  }

  std::function<Bytes(std::size_t)> frame_at = [](std::size_t i) { return udp_from(5000 + i % 4); };
  std::function<Nanos(std::size_t)> due_at = [](std::size_t i) { return i * kMillisecond; };
  std::size_t packets = 1000;
  std::size_t offered = 0;
  Bytes frame;
  std::vector<Bytes> sent;
};

class Bench {
 public:
  Bench() {
    config().set_cores(3);
    config().set_shards(8);
    config().set_max_flows(1000);
    config().set_hold_size(4096);
    config().mutable_smartnic()->set_mode(v1::SmartNic::MODE_HARDWARE);
    config().mutable_smartnic()->set_table(16);
    config().mutable_smartnic()->set_updates(10'000);
    chain().set_name("c");
  }

  v1::Config& config() { return *request_.mutable_config(); }
  v1::Chain& chain() {
    return config().chains().empty() ? *config().add_chains() : *config().mutable_chains(0);
  }
  void add_gateway(const char* timeout = "1h") {
    faults::add_function(chain(), "firewall", {{"default", "allow"}, {"udp_timeout", timeout}});
    faults::add_function(
        chain(), "nat",
        {{"inside", "10.0.0.0/8"}, {"addresses", "203.0.113.0/28"}, {"udp_timeout", timeout}});
    faults::add_function(chain(), "monitor", {});
  }

  void start() {
    simulator.emplace(machine, feed);
    v1::StartRequest request;
    request.set_tick_ns(kMillisecond);
    agent.emplace(*simulator, request_).start(request);
  }

  void run_for(Nanos duration) {
    for (const Nanos end = simulator->now() + duration;
         agent->is_running() && simulator->now() < end;) {
      const Nanos rest = agent->step();
      if (rest == kNever) return;
      v1::SubmitPlanRequest answer;
      answer.set_tick(agent->telemetry()->tick());
      agent->submit(answer);
      simulator->run_for(std::min(rest, end - simulator->now()));
    }
  }

  // With the identity of a flow whose first packet it is.
  v1::NicChange change_for(const Bytes& frame, v1::NicPlace place) const {
    Layout layout{};
    parse(frame, frame.size(), layout);
    v1::NicChange change;
    visit_tuple(frame.data(), layout, [&](const auto& tuple) {
      change.set_flow(flow_id_of(agent->shared_state().hasher(tuple, layout.protocol)));
      change.set_shard(agent->shared_state().chains.steering().shard_of(tuple));
    });
    change.set_place(place);
    return change;
  }
  void place(const Bytes& frame, v1::NicPlace place) {
    v1::SubmitPlanRequest request;
    *request.mutable_nic()->add_changes() = change_for(frame, place);
    agent->submit(request);
  }

  const v1::Totals& totals() const { return agent->telemetry()->totals(); }
  std::uint64_t fallbacks(const char* cause) const { return totals().nic().fallbacks().at(cause); }
  std::uint64_t count(const char* function, const char* name) const {
    return totals().functions().at(function).values().at(name);
  }

  // What came out, in an order that does not depend on timing.
  std::vector<Bytes> finish() {
    run_for(kMinute);
    EXPECT_FALSE(agent->is_running());
    EXPECT_EQ(agent->telemetry()->failure().message(), "");
    EXPECT_EQ(totals().packets_in(), feed->packets);
    EXPECT_EQ(totals().packets_out(), feed->sent.size());
    std::vector<Bytes> sent = feed->sent;
    std::ranges::sort(sent);
    return sent;
  }

  MachineModel machine{
      .costs = faults::round_costs(), .nic = {.reta = RetaModel{}}, .controller_delay = 0};
  std::shared_ptr<Feed> feed = std::make_shared<Feed>();
  std::optional<Simulator> simulator;
  std::optional<Agent> agent;

 private:
  v1::ConfigureRequest request_;
};

Bytes tcp_with(std::uint8_t flags) {
  Bytes frame = Datagram{.protocol = kTcp}.frame();
  frame[47] = flags;
  return frame;
}

void move_at_random(Bench& bench, Random& random) {
  v1::SubmitPlanRequest request;
  v1::Plan& plan = *request.mutable_plan();
  for (int shard = 0; shard < 8; ++shard) {
    plan.add_owners(random.below(2));
    plan.add_thresholds(random.below(257));
  }
  (*plan.mutable_offloaders())[0] = (*plan.mutable_offloaders())[1] = 2;
  for (int i = 0; i < 4; ++i) {
    *request.mutable_nic()->add_changes() = bench.change_for(
        bench.feed->frame_at(random.below(24)), static_cast<v1::NicPlace>(random.below(3)));
  }
  bench.agent->submit(request);
}

TEST(NicManager, FlowsThatMoveEveryWayComeOutAndAreCountedAsWithoutANic) {
  const auto run = [](Bench& bench, std::uint64_t seed) {
    bench.add_gateway();
    bench.feed->packets = 6000;
    bench.feed->due_at = [](std::size_t i) { return i * 50 * kMicrosecond; };
    bench.feed->frame_at = [](std::size_t i) {
      return Datagram{.source_port = static_cast<std::uint16_t>(5000 + i % 24),
                      .protocol = i % 2 == 0 ? kTcp : kUdp,
                      .id = static_cast<std::uint16_t>(i)}
          .frame();
    };
    bench.machine.disturbances = {.stall = 0.01, .longest_stall = kMillisecond, .interleave = 0.05};
    bench.start();
    bench.run_for(10 * kMillisecond);
    for (Random random(seed); bench.agent->is_running();
         bench.run_for(random.below(3 * kMillisecond))) {
      move_at_random(bench, random);
    }
    return bench.finish();
  };
  Bench plain;
  plain.config().clear_smartnic();
  const std::vector<Bytes> expected = run(plain, 0);
  ASSERT_EQ(expected.size(), 6000);
  for (std::uint64_t seed = 1; seed <= 4; ++seed) {
    Bench bench;
    EXPECT_TRUE(run(bench, seed) == expected) << seed;
    EXPECT_GT(bench.totals().nic().moves_from_nic(), 20);
    EXPECT_GT(bench.totals().nic().forwarded_packets(), 500);
    EXPECT_GT(bench.totals().nic().tagged_packets(), 500);
    EXPECT_EQ(bench.totals().bytes_out(), plain.totals().bytes_out());
    EXPECT_EQ(bench.count("c/monitor", "bytes"), plain.totals().bytes_out());
    EXPECT_EQ(bench.count("c/nat", "outbound"), 6000);
  }
}

TEST(NicManager, AFlowLivesWhileTheNicForwardsItAndEndsAfterwards) {
  Bench bench;
  bench.add_gateway("20ms");
  bench.feed->packets = 401;
  bench.feed->frame_at = [](std::size_t i) { return i < 400 ? udp_from(5000) : arp_frame(); };
  bench.feed->due_at = [](std::size_t i) { return i < 400 ? i * 5 * kMillisecond : 3 * kSecond; };
  bench.start();
  bench.run_for(10 * kMillisecond);
  bench.place(udp_from(5000), v1::NIC_PLACE_RUN);
  bench.run_for(2 * kSecond);
  EXPECT_EQ(bench.count("c/nat", "mappings_ended"), 0);
  bench.run_for(600 * kMillisecond);
  EXPECT_GT(bench.totals().nic().forwarded_packets(), 390);
  EXPECT_EQ(bench.totals().nic().flows(), 0);
  EXPECT_EQ(bench.count("c/nat", "mappings_ended"), 1);
}

TEST(NicManager, AForgedResetCannotEndAConnectionThatTheNicForwards) {
  Bench bench;
  bench.add_gateway();
  bench.feed->packets = 2000;
  bench.feed->frame_at = [](std::size_t i) {
    return tcp_with(i == 100 ? TcpHeader::kRst : TcpHeader::kAck);
  };
  bench.start();
  bench.run_for(10 * kMillisecond);
  bench.place(tcp_with(0), v1::NIC_PLACE_RUN);
  bench.run_for(95 * kMillisecond);
  EXPECT_EQ(bench.totals().nic().flows_run(), 0) << "so that a core sees the next packet";
  bench.run_for(510 * kMillisecond);
  EXPECT_EQ(bench.totals().nic().flows_run(), 1);
}

TEST(NicManager, WhatNeedsACoreIsOnlyTagged) {
  Bench bench;
  faults::add_function(bench.chain(), "synthetic", {{"cost", "1us"}});
  bench.feed->frame_at = [](std::size_t i) {
    return i % 2 == 0 ? udp_from(5000)
                      : Datagram{.source = "2001:db8::1", .destination = "2001:db8::2"}.frame();
  };
  bench.start();
  bench.run_for(10 * kMillisecond);
  for (const std::size_t i : {0, 1}) bench.place(bench.feed->frame_at(i), v1::NIC_PLACE_RUN);
  bench.place(udp_from(1), v1::NIC_PLACE_RUN);
  bench.run_for(100 * kMillisecond);
  EXPECT_EQ(bench.totals().nic().flows(), 1);
  bench.finish();
  EXPECT_EQ(bench.totals().nic().forwarded_packets(), 0);
  EXPECT_NEAR(bench.totals().nic().tagged_packets(), 494, 3);
}

TEST(NicManager, NoPlanMakesTheNicForwardInSoftwareMode) {
  Bench bench;
  bench.config().mutable_smartnic()->set_mode(v1::SmartNic::MODE_SOFTWARE);
  bench.start();
  bench.run_for(10 * kMillisecond);
  bench.place(udp_from(5000), v1::NIC_PLACE_RUN);
  bench.finish();
  EXPECT_EQ(bench.totals().nic().forwarded_packets(), 0);
  EXPECT_GT(bench.totals().nic().tagged_packets(), 240);
}

TEST(NicManager, AFlowThatAnotherCoreNeverCatchesUpWithIsStillTagged) {
  Bench bench;
  faults::add_function(bench.chain(), "synthetic", {{"cost", "1ms"}});
  bench.feed->frame_at = [](std::size_t /*i*/) { return udp_from(5000); };
  bench.feed->due_at = [](std::size_t i) { return i * 500 * kMicrosecond; };
  bench.start();
  v1::SubmitPlanRequest request;
  request.mutable_plan()->mutable_owners()->Resize(8, 0);
  request.mutable_plan()->mutable_thresholds()->Resize(8, 256);
  (*request.mutable_plan()->mutable_offloaders())[0] = 1;
  bench.agent->submit(request);
  bench.run_for(50 * kMillisecond);
  bench.place(udp_from(5000), v1::NIC_PLACE_TAGGED);
  bench.finish();
  EXPECT_GT(bench.totals().offloaded_packets(), 900);
  EXPECT_GT(bench.totals().nic().tagged_packets(), 700);
}

TEST(NicManager, NoTagMakesAPacketTakeAnotherFlowsState) {
  const auto run = [](Bench& bench, std::uint32_t tag) {
    bench.add_gateway();
    bench.config().set_shards(1);
    bench.start();
    bench.run_for(10 * kMillisecond);
    bench.place(udp_from(5000), v1::NIC_PLACE_TAGGED);
    const Tuple4 other{Be32{0x0a000001}, Be32{0xc6336401}, {Be16{5001}, Be16{80}}};
    bench.simulator->smart_nic()->write({.key = {.tuple = other, .protocol = kUdp}, .tag = tag});
    return bench.finish();
  };
  Bench honest;
  const std::vector<Bytes> expected = run(honest, 0);
  EXPECT_EQ(honest.fallbacks("bad_tag"), 0);
  // The other flow's, an earlier generation's, a vacant slot's, and beyond the table.
  for (const std::uint32_t tag : {0x1'0000U, 0xfe'0000U, 0x1'0001U, 0x1U, 0xffff'ffffU}) {
    Bench bench;
    EXPECT_TRUE(run(bench, tag) == expected) << tag;
    EXPECT_NEAR(bench.fallbacks("bad_tag"), 247, 2);
    EXPECT_THAT(bench.agent->telemetry()->warnings(), Contains(HasSubstr("wrong tags")).Times(1));
  }
}

TEST(NicManager, APlanCannotExceedTheTableOrItsUpdateRate) {
  Bench bench;
  bench.config().mutable_smartnic()->set_table(2);
  bench.config().mutable_smartnic()->set_updates(12);
  bench.start();
  bench.run_for(300 * kMillisecond);
  for (std::size_t i = 0; i < 4; ++i) bench.place(udp_from(5000 + i), v1::NIC_PLACE_TAGGED);
  EXPECT_EQ(bench.finish().size(), 1000);
  EXPECT_EQ(bench.totals().nic().insertions(), 2);
  EXPECT_EQ(bench.fallbacks("table_full"), 1);
  EXPECT_EQ(bench.fallbacks("too_many_updates"), 1);
}

TEST(NicManager, ABadPlanIsRefusedWhole) {
  Bench bench;
  bench.start();
  bench.run_for(10 * kMillisecond);
  v1::SubmitPlanRequest request;
  *request.mutable_nic()->add_changes() = bench.change_for(udp_from(5000), v1::NIC_PLACE_RUN);
  request.mutable_nic()->add_changes()->set_shard(8);
  EXPECT_THROW(bench.agent->submit(request), std::invalid_argument);
  bench.finish();
  EXPECT_EQ(bench.totals().nic().insertions(), 0);
}

}  // namespace
}  // namespace flowshift::test
