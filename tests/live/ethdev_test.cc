// Drivers that QEMU cannot emulate. Each double follows its driver's source in DPDK 22.11, and the
// linker sends the control calls here.

#include "workers/live/dpdk/ethdev.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "workers/live/dpdk/ethdev_port.h"

namespace flowshift {
namespace {

struct FakeNic {
  const char* driver = "net_i40e";
  std::uint16_t most_queues = 16;
  std::uint16_t reta_size_before_start = 128;
  bool takes_key = true;
  int (*descriptor_status)(void*, std::uint16_t) = nullptr;
  rte_eth_stats stats{};

  bool is_started = false;
  int resets = 0;
  std::uint16_t receive_queues = 0;
  std::uint16_t transmit_queues = 0;
  rte_eth_conf settings{};
  bool drops_when_full = false;
  rte_eth_dev_cb_fn on_reset = nullptr;
  void* listener = nullptr;
};

FakeNic nic;

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-named-parameter):
// the linker's names.
extern "C" {

int __wrap_rte_eth_dev_info_get(std::uint16_t, rte_eth_dev_info* info) {
  info->driver_name = nic.driver;
  info->max_rx_queues = info->max_tx_queues = nic.most_queues;
  info->flow_type_rss_offloads = RTE_ETH_RSS_IP;
  info->reta_size = nic.is_started ? 128 : nic.reta_size_before_start;
  info->max_mtu = 9702;
  return 0;
}
int __wrap_rte_eth_dev_callback_register(std::uint16_t, rte_eth_event_type, rte_eth_dev_cb_fn call,
                                         void* listener) {
  nic.on_reset = call;
  nic.listener = listener;
  return 0;
}
int __wrap_rte_eth_dev_configure(std::uint16_t, std::uint16_t receive, std::uint16_t transmit,
                                 const rte_eth_conf* settings) {
  nic.receive_queues = receive;
  nic.transmit_queues = transmit;
  nic.settings = *settings;
  return std::max(receive, transmit) <= nic.most_queues ? 0 : -EINVAL;
}
int __wrap_rte_eth_rx_queue_setup(std::uint16_t, std::uint16_t, std::uint16_t, unsigned,
                                  const rte_eth_rxconf* settings, rte_mempool*) {
  nic.drops_when_full = settings->rx_drop_en != 0;
  return 0;
}
int __wrap_rte_eth_dev_rss_hash_conf_get(std::uint16_t, rte_eth_rss_conf* found) {
  if (!nic.takes_key) return -ENOTSUP;
  std::copy_n(nic.settings.rx_adv_conf.rss_conf.rss_key, found->rss_key_len, found->rss_key);
  return 0;
}
int __wrap_rte_eth_link_get_nowait(std::uint16_t, rte_eth_link* link) {
  link->link_speed = RTE_ETH_SPEED_NUM_10G;
  link->link_status = RTE_ETH_LINK_UP;
  return 0;
}
int __wrap_rte_eth_stats_get(std::uint16_t, rte_eth_stats* stats) {
  *stats = nic.stats;
  return 0;
}
int __wrap_rte_eth_dev_start(std::uint16_t) { return nic.is_started = true, 0; }
int __wrap_rte_eth_dev_stop(std::uint16_t) { return nic.is_started = false, 0; }
int __wrap_rte_eth_dev_reset(std::uint16_t) { return ++nic.resets, 0; }

// The calls that no test looks at.
int __wrap_succeed() { return 0; }
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-named-parameter)

namespace {

class Nic : public testing::Test {
 protected:
  Ethdev& start(const FakeNic& kind, std::size_t mtu = 0) {
    nic = kind;
    rte_eth_fp_ops[0].txq.data = queues_.data();
    rte_eth_fp_ops[0].tx_descriptor_status = kind.descriptor_status;
    rte_eth_fp_ops[0].tx_pkt_burst = [](void*, rte_mbuf**, std::uint16_t count) { return count; };
    PortConfig config;
    config.type = "pci";
    config.mtu = mtu;
    Ethdev& device = device_.emplace(config, 0);
    device.start({.receive_queues = kCores, .transmit_queues = kCores, .pool = &pool_});
    return device;
  }

  static void send(TxQueue& queue, std::size_t count) {
    rte_mbuf mbuf{};
    mbuf.pkt_len = 1514;
    std::vector<rte_mbuf*> mbufs(count, &mbuf);
    ASSERT_EQ(queue.send(0, mbufs), count);
  }

  static constexpr std::size_t kCores = 4;
  std::mutex control_;

 private:
  rte_mempool pool_{};
  std::array<void*, kCores> queues_{};
  std::optional<Ethdev> device_;
};

TEST_F(Nic, WithFewerQueuesThanCoresHasThemAllInUse) {
  const Ethdev& device = start({.most_queues = 2});
  EXPECT_EQ(nic.receive_queues, 2);
  EXPECT_EQ(nic.transmit_queues, 2);
  EXPECT_THROW(device.check_steering(kCores), NoReta);
}

TEST_F(Nic, IsToldItsMtuIfThatIsInItsRange) {
  start({}, 9000);
  EXPECT_EQ(nic.settings.rxmode.mtu, 9000);
  EXPECT_THROW(start({}, 9703), PortError);
}

TEST_F(Nic, Mlx5HasStaticRssOverAllQueues) {
  const Ethdev& device = start({.driver = "mlx5_pci"});
  EXPECT_THROW(device.check_steering(kCores), NoReta);
  EXPECT_EQ(nic.receive_queues, kCores);
  EXPECT_EQ(nic.settings.rxmode.mq_mode, RTE_ETH_MQ_RX_RSS);
}

TEST_F(Nic, BnxtKnowsItsRetaOnlyOnceItRuns) {
  EXPECT_EQ(start({.driver = "net_bnxt", .reta_size_before_start = 0}).reta_size(), 128);
}

TEST_F(Nic, EnaIsNotTrustedWithAKeyThatItDoesNotShow) {
  EXPECT_THROW(start({.driver = "net_ena", .takes_key = false}).reta_size(), NoReta);
  EXPECT_EQ(start({.driver = "net_ena"}).reta_size(), 128);
}

TEST_F(Nic, IxgbeDropsFromAFullQueueAloneAndThatIsCounted) {
  EthdevPort port(start({.driver = "net_ixgbe", .stats = {.imissed = 1, .q_errors = {2, 0, 4}}}),
                  control_, kCores, 0);
  EXPECT_TRUE(nic.drops_when_full);
  port.probe();
  EXPECT_EQ(port.losses(0).missed, 7);
}

TEST_F(Nic, IavfAsksForAResetAndRunsAgainAsBefore) {
  Ethdev& device = start({.driver = "net_iavf"});
  nic.on_reset(0, RTE_ETH_EVENT_INTR_RESET, nic.listener, nullptr);
  EXPECT_EQ(EthdevPort(device, control_, kCores, 0).probe().state, LinkState::kResetting);
  EXPECT_FALSE(nic.is_started);
  nic.receive_queues = 0;
  device.reset();
  device.restart();
  EXPECT_EQ(nic.resets, 1);
  EXPECT_EQ(nic.receive_queues, kCores);
  EXPECT_EQ(EthdevPort(device, control_, kCores, 0).probe().state, LinkState::kUp);
}

TEST_F(Nic, Mlx5CountsItsDescriptorsFromTheOldest) {
  const auto ten_pending = [](void*, std::uint16_t offset) {
    return offset < 10 ? RTE_ETH_TX_DESC_FULL : RTE_ETH_TX_DESC_DONE;
  };
  const std::atomic<std::uint32_t> unknown_speed = 0;
  TxQueue queue(start({.driver = "mlx5_pci", .descriptor_status = ten_pending}), 0, unknown_speed);
  send(queue, 64);
  EXPECT_FALSE(queue.has_sent_all_but(0, 9));
  EXPECT_TRUE(queue.has_sent_all_but(0, 10));
}

// Its last batch of descriptors is never reported, so the speed of the link has to answer.
TEST_F(Nic, I40eIsDrainedByTheSpeedOfItsLink) {
  const auto never_done = [](void*, std::uint16_t) { return RTE_ETH_TX_DESC_FULL; };
  const std::atomic<std::uint32_t> speed = RTE_ETH_SPEED_NUM_10G;
  TxQueue queue(start({.descriptor_status = never_done}), 0, speed);
  const Nanos began = CycleClock::calibrated().now();
  send(queue, 8);
  while (!queue.has_sent_all_but(0, 0)) {
  }
  EXPECT_GE(CycleClock::calibrated().now() - began, 8 * 1514 * 8 / 10);
}

}  // namespace
}  // namespace flowshift
