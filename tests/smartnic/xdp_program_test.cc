// Runs the real XDP program in the kernel, on no device, against the software that it stands in
// for.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/bpf.h>
#include <net/if.h>
#include <sched.h>
#include <sys/syscall.h>

#include <cstring>

#include "smartnic/simulated_nic.h"
#include "smartnic/xdp_nic.h"
#include "tests/engine/support/frames.h"
#include "workers/base/random.h"
#include "workers/live/offload/checksums.h"
#include "workers/net/rss_hash.h"

namespace flowshift::test {
namespace {

constexpr std::size_t kBuckets = 128;
constexpr Tuple4 kInside{Be32{0x0a000001}, Be32{0xc6336401}, {Be16{5000}, Be16{80}}};
constexpr Tuple4 kOutside{Be32{0xcb007105}, Be32{0xc6336401}, {Be16{40000}, Be16{80}}};
constexpr MacAddress kOwnMac{2, 2, 2, 2, 2, 2};

// A device map takes only a device that could send. This one is in a namespace of the test's own.
class PrivateVeth {
 public:
  int index() {
    if (home_.get() >= 0) return checked(static_cast<int>(if_nametoindex("exit0")), "no veth");
    home_ = FileDescriptor(open("/proc/thread-self/ns/net", O_RDONLY));
    checked(unshare(CLONE_NEWNET), "cannot make a namespace");
    // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
    ensure(std::system("PATH=$PATH:/usr/sbin ip link add exit0 type veth") == 0, "no veth");
    return index();
  }
  ~PrivateVeth() { setns(home_.get(), CLONE_NEWNET); }

 private:
  FileDescriptor home_{-1};
};

class XdpProgram : public testing::Test {
 protected:
  struct Result {
    std::uint32_t verdict;
    Bytes frame;
  };

  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
  }

  void load(bool is_routed = false) {
    const XdpNic::Device one{.port = {.namespace_helper = is_routed ? 0 : -1},
                             .interface = {.index = 1, .mtu = 1500, .mac = kOwnMac}};
    const XdpNic::Device two{.port = {.namespace_helper = is_routed ? 0 : -1},
                             .interface = {.index = 2, .mtu = 1500, .mac = {4, 4, 4, 4, 4, 4}}};
    nic_.emplace(std::vector{one, two}, SmartNicConfig{.table = 4}, kBuckets);
    for (const std::size_t device : {0, 1}) nic_->set_exit(device, veth_.index());
    std::vector<RetaEntry> identity;
    for (std::uint16_t i = 0; i < kBuckets; ++i) identity.push_back({.bucket = i, .queue = i});
    ASSERT_TRUE(nic_->make_reta()->write(identity));
  }

  Result run(const Bytes& frame, std::size_t device = 0) {
    Bytes out(4096);
    bpf_attr request;
    std::memset(&request, 0, sizeof(request));
    request.test.prog_fd = nic_->program(device).get();
    request.test.data_in = reinterpret_cast<std::uintptr_t>(frame.data());
    request.test.data_size_in = frame.size();
    request.test.data_out = reinterpret_cast<std::uintptr_t>(out.data());
    request.test.data_size_out = out.size();
    checked(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &request, sizeof(request)), "cannot run it");
    return {.verdict = request.test.retval, .frame = first(out, request.test.data_size_out)};
  }

  PrivateVeth veth_;
  std::optional<XdpNic> nic_;
};

Bytes mangled(Random& random) {
  const std::array<Datagram, 6> kinds{{{.protocol = kTcp},
                                       {.protocol = kUdp},
                                       {.source_port = 80, .protocol = kTcp},
                                       {.options = words({0x0101, 0x0101})},
                                       {.source = "2001:db8::1", .destination = "2001:db8::2"},
                                       {.link = one_tag()}}};
  Bytes frame = kinds[random.below(random.chance(0.5) ? 2 : kinds.size())].frame();
  // The checksums' edge cases are rare by chance.
  for (const std::size_t field : {24, 40, 50}) {
    if (random.chance(0.5)) frame = with_word(frame, field, random.below(0x1'0000));
    if (random.chance(0.1)) frame = with_word(frame, field, random.chance(0.5) ? 0 : 0xffff);
  }
  if (random.chance(0.5)) frame[random.below(frame.size())] = random.below(256);
  if (random.chance(0.2)) frame.resize(14 + random.below(frame.size() - 14));
  return frame;
}

TEST_F(XdpProgram, TreatsEveryFrameAsTheModelDoes) {
  load();
  SimulatedSmartNic model(4);
  Random random(1);
  std::array<int, 3> seen{};
  for (int i = 0; i < 20'000; ++i) {
    const std::uint32_t protocol = i % 2 == 0 ? kTcp : kUdp;
    NicRule rule{.key = {.tuple = kInside, .protocol = protocol}, .tag = 1U + i};
    if (random.chance(0.7)) rule.action = {.rewritten = kInside, .counter = 7};
    if (rule.action && random.chance(0.8)) {
      rule.action->rewritten.destination = Be32{static_cast<std::uint32_t>(random.next())};
      rule.action->rewritten.ports.source = Be16{static_cast<std::uint16_t>(random.next())};
    }
    ASSERT_FALSE(nic_->write(rule));
    model.write(rule);

    Bytes frame = mangled(random);
    const auto [verdict, out] = run(frame);
    const auto [tag, action] = model.look_up(frame);
    ++seen[action != nullptr ? 2 : (tag != 0 ? 1 : 0)];
    if (action != nullptr) {
      model.carry_out(*action, frame, frame.size());
      ASSERT_EQ(verdict, XDP_REDIRECT) << i;
      ASSERT_EQ(out, frame) << i;
      continue;
    }
    const auto queue = static_cast<std::uint16_t>(rss_hash(frame) % kBuckets);
    const auto shim = std::bit_cast<std::array<std::uint8_t, sizeof(nic_shim)>>(
        nic_shim{.tag = tag, .type = Be16{NIC_SHIM_TYPE}.raw(), .queue = Be16{queue}.raw()});
    ASSERT_EQ(verdict, XDP_PASS) << i;
    ASSERT_EQ(out, Bytes(shim.begin(), shim.end()) + frame) << i;
  }
  EXPECT_GT(std::ranges::min(seen), 2000);
  EXPECT_EQ(nic_->read(7)->packets, seen[2]);
  EXPECT_EQ(nic_->read(7)->bytes, model.read(7)->bytes);
}

TEST_F(XdpProgram, KeepsAUdpChecksumFromBecomingZero) {
  load();
  nic_->write({.key = {.tuple = kInside, .protocol = kUdp},
               .tag = 1,
               .action = NicAction{.rewritten = kOutside}});
  const Bytes frame = Datagram{}.frame();
  const Bytes sum = run(with_word(frame, 40, 0xffff)).frame;
  const std::size_t opposite = ~(unsigned{sum[40]} << 8U | sum[41]) & 0xffffU;
  const Bytes out = run(with_word(frame, 40, opposite)).frame;
  EXPECT_EQ(out, with_word(out, 40, 0xffff));
}

TEST_F(XdpProgram, LeavesAnUnfinishedChecksumToACore) {
  load();
  for (const auto& [protocol, field] : {std::pair(kTcp, 50), std::pair(kUdp, 40)}) {
    nic_->write({.key = {.tuple = kInside, .protocol = protocol},
                 .tag = 1,
                 .action = NicAction{.rewritten = kOutside}});
    const Bytes frame = Datagram{.protocol = protocol}.frame();
    const Be16 sum = unfinished_field(pseudo_header({&frame[14], 20}, protocol, frame.size() - 34));
    EXPECT_EQ(run(frame).verdict, XDP_REDIRECT);
    EXPECT_EQ(run(with_word(frame, field, sum.value())).verdict, XDP_PASS);
  }
}

TEST_F(XdpProgram, RoutesOnlyWhatTheRouterWould) {
  load(true);
  const NicAction action{.rewritten = kOutside,
                         .hop = {.entry = 0, .exit = 1, .next = {6, 6, 6, 6, 6, 6}}};
  nic_->write({.key = {.tuple = kInside, .protocol = kTcp}, .tag = 1, .action = action});
  const Bytes frame = Datagram{.protocol = kTcp}.frame();

  Bytes expected =
      Datagram{.source = "203.0.113.5", .source_port = 40000, .protocol = kTcp}.frame();
  std::fill_n(std::fill_n(expected.begin(), 6, 6), 6, 4);
  expected = with_word(with_word(expected, 22, 63U << 8U | kTcp), 24, 0);
  expected = with_word(expected, 24, internet_checksum(Bytes(&expected[14], &expected[34])));
  EXPECT_EQ(run(frame).frame, expected);

  Bytes astray = frame;
  std::fill_n(astray.begin(), 6, 4);
  EXPECT_EQ(run(astray, 1).verdict, XDP_PASS) << "by the other port";
  EXPECT_EQ(run(with_word(frame, 4, 0x0203)).verdict, XDP_PASS) << "for another host";
  EXPECT_EQ(run(with_word(frame, 6, 0x0302)).verdict, XDP_PASS) << "from a group";
  EXPECT_EQ(run(with_word(frame, 22, 0x0100U | kTcp)).verdict, XDP_PASS) << "at its last hop";
  EXPECT_EQ(run(with_word(frame, 16, 54)).verdict, XDP_PASS) << "cut short";
  EXPECT_EQ(run(first(frame, 1515)).verdict, XDP_PASS) << "too long";
  EXPECT_EQ(run(first(frame, 1514)).verdict, XDP_REDIRECT);
  EXPECT_EQ(nic_->read(0)->packets, 2);
}

}  // namespace
}  // namespace flowshift::test
