// The linker sends MarkingNic's calls of rte_flow to the made-up devices here.

#include "smartnic/marking_nic.h"

#include <gtest/gtest.h>
#include <rte_errno.h>
#include <rte_flow.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <optional>

struct rte_flow {
  flowshift::NicKey key;
  std::uint32_t mark;
  std::optional<std::uint16_t> queue;  // Otherwise it passes through.
};

namespace flowshift {
namespace {

struct FlowDevice {
  bool has_passthru = true;
  bool has_tcp = true;
  std::uint32_t largest_mark = 0xff'ffef;  // As mlx5.
  std::optional<int> next_create_error;
  int destroy_error = 0;
  std::list<rte_flow> rules;
};

std::array<FlowDevice, 3> flow_devices;

template <typename Item>
const Item& spec_of(const rte_flow_item& item, const Item& mask) {
  EXPECT_EQ(item.last, nullptr);
  EXPECT_EQ(std::memcmp(static_cast<const void*>(&mask), item.mask, sizeof(mask)), 0);
  return *static_cast<const Item*>(item.spec);
}

template <typename Item>
Ports ports_in(const rte_flow_item& item, const Item& mask) {
  const auto& header = spec_of(item, mask).hdr;
  return {Be16{rte_be_to_cpu_16(header.src_port)}, Be16{rte_be_to_cpu_16(header.dst_port)}};
}

// DPDK's default masks cover just the addresses and the ports.
NicKey key_in(const rte_flow_item* pattern) {
  const bool is_tcp = pattern[2].type == RTE_FLOW_ITEM_TYPE_TCP;
  EXPECT_TRUE(pattern[0].type == RTE_FLOW_ITEM_TYPE_ETH && pattern[0].spec == nullptr &&
              pattern[1].type == RTE_FLOW_ITEM_TYPE_IPV4 &&
              (is_tcp || pattern[2].type == RTE_FLOW_ITEM_TYPE_UDP) &&
              pattern[3].type == RTE_FLOW_ITEM_TYPE_END);
  const auto& ip =
      spec_of(pattern[1], rte_flow_item_ipv4{.hdr = {.src_addr = ~0U, .dst_addr = ~0U}}).hdr;
  const Ports ports =
      is_tcp ? ports_in(pattern[2], rte_flow_item_tcp{{.src_port = 0xffff, .dst_port = 0xffff}})
             : ports_in(pattern[2], rte_flow_item_udp{{.src_port = 0xffff, .dst_port = 0xffff}});
  return {
      .tuple = {Be32{rte_be_to_cpu_32(ip.src_addr)}, Be32{rte_be_to_cpu_32(ip.dst_addr)}, ports},
      .protocol = is_tcp ? protocol::kTcp : protocol::kUdp};
}

// As for ixgbe, the fate comes before the mark.
rte_flow rule_in(const rte_flow_attr* attributes, const rte_flow_item* pattern,
                 const rte_flow_action* actions) {
  const bool has_queue = actions[0].type == RTE_FLOW_ACTION_TYPE_QUEUE;
  EXPECT_TRUE(attributes->ingress && !attributes->egress && !attributes->transfer &&
              attributes->group == 0 && attributes->priority == 0);
  EXPECT_TRUE((has_queue || actions[0].type == RTE_FLOW_ACTION_TYPE_PASSTHRU) &&
              actions[1].type == RTE_FLOW_ACTION_TYPE_MARK &&
              actions[2].type == RTE_FLOW_ACTION_TYPE_END);
  rte_flow rule{.key = key_in(pattern),
                .mark = static_cast<const rte_flow_action_mark*>(actions[1].conf)->id};
  if (has_queue) rule.queue = static_cast<const rte_flow_action_queue*>(actions[0].conf)->index;
  return rule;
}

int refuse(rte_flow_error* error, int code, const char* message = nullptr) {
  return rte_flow_error_set(error, code, RTE_FLOW_ERROR_TYPE_UNSPECIFIED, nullptr, message);
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" {

int __wrap_rte_flow_validate(std::uint16_t id, const rte_flow_attr* attributes,
                             const rte_flow_item* pattern, const rte_flow_action* actions,
                             rte_flow_error* error) {
  const FlowDevice& device = flow_devices.at(id);
  const rte_flow rule = rule_in(attributes, pattern, actions);
  if (!rule.queue && !device.has_passthru) return refuse(error, ENOTSUP, "no such action");
  if (rule.mark > device.largest_mark) return refuse(error, EINVAL, "mark too large");
  return rule.key.protocol == protocol::kTcp && !device.has_tcp ? refuse(error, ENOTSUP) : 0;
}

rte_flow* __wrap_rte_flow_create(std::uint16_t id, const rte_flow_attr* attributes,
                                 const rte_flow_item* pattern, const rte_flow_action* actions,
                                 rte_flow_error* error) {
  if (__wrap_rte_flow_validate(id, attributes, pattern, actions, error) != 0) return nullptr;
  FlowDevice& device = flow_devices.at(id);
  const rte_flow rule = rule_in(attributes, pattern, actions);
  if (std::ranges::count(device.rules, rule.key, &rte_flow::key) != 0) {
    device.next_create_error = EEXIST;
  }
  const std::optional<int> code = std::exchange(device.next_create_error, std::nullopt);
  if (!code) return &device.rules.emplace_back(rule);
  if (*code != 0) refuse(error, *code);
  return nullptr;
}

int __wrap_rte_flow_destroy(std::uint16_t id, rte_flow* flow, rte_flow_error* error) {
  FlowDevice& device = flow_devices.at(id);
  if (device.destroy_error != 0) return refuse(error, device.destroy_error);
  EXPECT_EQ(device.rules.remove_if([&](const rte_flow& rule) { return &rule == flow; }), 1U);
  return 0;
}

int __wrap_rte_flow_flush(std::uint16_t id, rte_flow_error* /*error*/) {
  flow_devices.at(id).rules.clear();
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace {

constexpr Tuple4 kMarked{Be32{0x0a00'0001}, Be32{0xc633'6402}, {Be16{40'000}, Be16{443}}};
constexpr NicKey kTcpKey{kMarked, protocol::kTcp};
constexpr NicKey kUdpKey{kMarked, protocol::kUdp};

class Marking : public testing::Test {
 protected:
  Marking() { flow_devices = {}; }
  ~Marking() override { EXPECT_EQ(marks(), "|"); }

  static MarkingNic open(std::size_t queues = 4) {
    static std::mutex control;
    return {{2, 1}, queues, control};
  }

  static std::string refusal(std::size_t queues) try {
    open(queues);
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }

  // On the first device, and on the second.
  std::string marks() const {
    std::string text;
    for (const rte_flow& rule : first_.rules) text += std::to_string(rule.mark);
    text += "|";
    for (const rte_flow& rule : second_.rules) text += std::to_string(rule.mark);
    return text;
  }

  FlowDevice& first_ = flow_devices[2];
  FlowDevice& second_ = flow_devices[1];
};

TEST_F(Marking, ARuleMatchesItsKeyOnEveryDevice) {
  MarkingNic nic = open();
  EXPECT_FALSE(nic.write({kTcpKey, 1}) || nic.write({kUdpKey, 2}));
  ASSERT_EQ(marks(), "12|12");
  EXPECT_TRUE(first_.rules.front().key == kTcpKey && second_.rules.back().key == kUdpKey);
  EXPECT_FALSE(first_.rules.front().queue);
  EXPECT_FALSE(nic.write({kTcpKey, 3}));
  EXPECT_EQ(marks(), "23|23");
  EXPECT_FALSE(nic.erase(kUdpKey) || nic.erase(kUdpKey));
  EXPECT_EQ(marks(), "3|3");
}

TEST_F(Marking, WithoutPassthruARuleNamesTheOnlyQueue) {
  second_.has_passthru = false;
  EXPECT_EQ(refusal(2),
            "DPDK's device 1 lacks rte_flow's PASSTHRU action, so it can mark flows only if it "
            "has one receive queue");
  MarkingNic nic = open(1);
  ASSERT_FALSE(nic.write({kTcpKey, 1}));
  EXPECT_TRUE(!first_.rules.front().queue && second_.rules.front().queue == 0);
}

TEST_F(Marking, ADeviceThatCannotMarkEveryFlowIsRefused) {
  second_.largest_mark = 0xffff;
  EXPECT_EQ(refusal(1), "DPDK's device 1 cannot mark flows: mark too large");
  first_.has_tcp = false;
  EXPECT_EQ(refusal(4), "DPDK's device 2 cannot mark flows: its driver gives no reason");
}

TEST_F(Marking, AFailedWriteChangesNothing) {
  MarkingNic nic = open();
  EXPECT_FALSE(nic.write({kTcpKey, 1}));
  for (const auto& [given, reported] :
       {std::pair(ENOBUFS, ENOSPC), {0, EIO}, {-EINVAL, EINVAL}, {ENOMEM, ENOSPC}}) {
    for (const NicKey& key : {kTcpKey, kUdpKey}) {
      second_.next_create_error = given;
      EXPECT_EQ(nic.write({key, 2}).value(), reported);
      EXPECT_EQ(marks(), "1|1");
    }
  }
}

TEST_F(Marking, AFailedEraseCanBeRepeated) {
  MarkingNic nic = open();
  EXPECT_FALSE(nic.write({kTcpKey, 1}));
  first_.destroy_error = EBUSY;
  EXPECT_EQ(nic.erase(kTcpKey).value(), EBUSY);
  EXPECT_EQ(nic.write({kTcpKey, 2}).value(), EBUSY);
  EXPECT_EQ(marks(), "1|");
  first_.destroy_error = 0;
  EXPECT_FALSE(nic.erase(kTcpKey));
  EXPECT_EQ(marks(), "|");
}

}  // namespace
}  // namespace flowshift
