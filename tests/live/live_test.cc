#include <gtest/gtest.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

#include <cstring>
#include <memory>
#include <random>

#include "tests/engine/support/frames.h"
#include "workers/bpf/bpf_reta.h"
#include "workers/live/live_io.h"
#include "workers/live/port_map.h"
#include "workers/net/rss_hash.h"
#include "workers/nf/steering.h"
#include "workers/tools/rig/no_driver.h"

namespace flowshift::test {
namespace {

// Toeplitz as NICs define it: each set bit of the input adds the 32 key bits that begin there.
std::uint32_t toeplitz_by_definition(std::span<const std::uint8_t> input) {
  std::uint32_t hash = 0;
  std::uint32_t key_window = 0x6d5a6d5a;
  for (const unsigned byte : input) {
    for (unsigned bit = 0x80; bit != 0; bit >>= 1U) {
      if ((byte & bit) != 0) hash ^= key_window;
      key_window = std::rotl(key_window, 1);
    }
  }
  return hash;
}

ShardId shard_of(const Bytes& frame) {
  Layout layout{};
  parse(frame, frame.size(), layout);
  const Steering steering(kMaxShards, true);
  return visit_tuple(frame.data(), layout,
                     [&](const auto& tuple) { return steering.shard_of(tuple); });
}

// The table sends each bucket to the queue of its own number, so the program returns its hash.
class RssProgram : public testing::Test {
 protected:
  void SetUp() override {
    try {
      reta_ = std::make_unique<BpfReta>(kMaxBuckets);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::operation_not_permitted) throw;
      GTEST_SKIP() << "needs permission to load eBPF programs";
    }
    ASSERT_TRUE(reta_->write(even_reta(kMaxBuckets, kMaxBuckets)));
  }

  // Nothing if the kernel will not run a program on such a frame.
  std::optional<std::uint32_t> run_in_kernel(const Bytes& frame) const {
    bpf_attr request;
    std::memset(&request, 0, sizeof(request));
    request.test.prog_fd = reta_->program();
    request.test.data_in = reinterpret_cast<std::uintptr_t>(frame.data());
    request.test.data_size_in = frame.size();
    if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &request, sizeof(request)) != 0) return std::nullopt;
    return request.test.retval;
  }

  std::unique_ptr<BpfReta> reta_;
  std::mt19937 random_{1};
};

TEST_F(RssProgram, EqualsToeplitzAndTheEnginesShard) {
  struct Family {
    Datagram datagram;
    std::size_t tuple_offset;
    std::size_t tuple_bytes;
  };
  for (auto [datagram, offset, bytes] :
       {Family{{}, 26, 12}, Family{{.source = "::1", .destination = "::2"}, 22, 36}}) {
    for (int i = 0; i < 2000; ++i) {
      datagram.protocol = i % 2 == 0 ? kTcp : kUdp;
      Bytes frame = datagram.frame();
      const std::span tuple = std::span(frame).subspan(offset, bytes);
      std::ranges::generate(tuple, std::ref(random_));
      const std::uint32_t hash = toeplitz_by_definition(tuple);
      ASSERT_EQ(rss_hash(frame), hash & 0xffffU);
      ASSERT_EQ(run_in_kernel(frame), hash % kMaxBuckets);
      ASSERT_EQ(shard_of(frame), hash % kMaxBuckets);
    }
  }
}

TEST_F(RssProgram, AgreesWithTheReaderOnCutAndDamagedFrames) {
  const Datagram ipv6{.source = "2001:db8::1", .destination = "2001:db8::7"};
  for (const Bytes& whole :
       {Datagram{}.frame(), Datagram{.protocol = kIcmp}.frame(),
        Datagram{.options = Bytes(8, 1)}.frame(), Datagram{.fragment = 0x2000}.frame(),
        Datagram{.link = two_tags()}.frame(), ipv6.frame(), arp_frame()}) {
    ASSERT_EQ(run_in_kernel(whole), rss_hash(whole) % kMaxBuckets);
    for (int i = 0; i < 2000; ++i) {
      Bytes frame = first(whole, 14 + random_() % (whole.size() - 13));
      frame[random_() % frame.size()] = random_();
      if (const auto bucket = run_in_kernel(frame)) {
        ASSERT_EQ(*bucket, rss_hash(frame) % kMaxBuckets) << testing::PrintToString(frame);
      }
    }
  }
}

// Packets stay in its transmit queue until the test lets them leave.
class SlowPort final : public Port {
 public:
  using Port::Port;

  std::size_t queue_count() const override { return 1; }
  std::size_t queue_depth() const override { return 0; }
  std::size_t receive(CoreId /*core*/, QueueId /*queue*/, std::span<Packet> /*packets*/,
                      Nanos /*now*/) override {
    return 0;
  }
  std::size_t backlog(QueueId /*queue*/) override { return 0; }
  std::size_t transmit(CoreId /*core*/, Batch packets) override {
    queued += packets.size();
    return packets.size();
  }
  bool has_sent_all_but(CoreId /*core*/, std::uint64_t recent) override { return queued <= recent; }
  Losses losses(QueueId /*queue*/) override { return {}; }

  std::size_t queued = 0;
};

struct Wire {
  explicit Wire(bool wire_order, Nanos longest_transmission = kHour)
      : inside({.wire_order = wire_order}),
        outside({.wire_order = wire_order}),
        io(0, driver, {.ports = {&inside, &outside}, .longest_transmission = longest_transmission},
           port_map, queues) {}

  void forward_from(std::uint8_t port) {
    Packet packet{.port = port};
    io.transmit(Batch(std::array{&packet}));
  }

  SlowPort inside;
  SlowPort outside;
  NoDriver driver;
  PortMap port_map{2, {}};
  std::deque<InputQueue> queues;
  LiveIo io;
};

TEST(WireOrder, WaitsForEarlierPacketsOnEveryPortButNotForLaterOnes) {
  Wire wire(true);
  wire.forward_from(0);
  wire.forward_from(1);
  EXPECT_FALSE(wire.io.is_on_wire(2));
  wire.forward_from(0);
  EXPECT_EQ(wire.outside.queued, 2);
  wire.outside.queued = 1;
  EXPECT_FALSE(wire.io.is_on_wire(2));
  wire.inside.queued = 0;
  EXPECT_TRUE(wire.io.is_on_wire(2));
  EXPECT_FALSE(wire.io.is_on_wire(3));
}

TEST(WireOrder, DoesNotWaitWhenOffOrForEver) {
  Wire off(false);
  off.forward_from(0);
  EXPECT_TRUE(off.io.is_on_wire(1));

  Wire jammed(true, kMillisecond);
  jammed.forward_from(0);
  while (!jammed.io.is_on_wire(1)) {
  }
}

}  // namespace
}  // namespace flowshift::test
