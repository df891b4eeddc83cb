#include "workers/live/dpdk/ethdev.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "workers/net/toeplitz.h"

namespace flowshift {
namespace {

constexpr std::uint64_t kHashedHeaders = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;
constexpr std::uint8_t kUsualKeyBytes = 40;
constexpr std::size_t kLongestKey = 256;

// DPDK keeps the pointer, and uses it again when a device starts.
std::uint8_t* symmetric_key() {
  static auto key = [] {
    std::array<Be16, kLongestKey / 2> words;
    words.fill(Be16{toeplitz::kKeyWord});
    return words;
  }();
  return reinterpret_cast<std::uint8_t*>(key.data());
}

std::uint8_t key_bytes(const rte_eth_dev_info& info) {
  return info.hash_key_size != 0 ? info.hash_key_size : kUsualKeyBytes;
}

rte_eth_rss_conf rss_settings(const rte_eth_dev_info& info) {
  return {.rss_key = symmetric_key(),
          .rss_key_len = key_bytes(info),
          .rss_hf = info.flow_type_rss_offloads & kHashedHeaders};
}

}  // namespace

Ethdev::Ethdev(PortConfig config, std::uint16_t id) : config_(std::move(config)), id_(id) {
  read_info();
  quirks_ = quirks_of(info_.driver_name);
  rte_eth_dev_callback_register(id_, RTE_ETH_EVENT_INTR_RESET, on_event, this);
}

// Some drivers give their mbufs back only when they are closed.
Ethdev::~Ethdev() {
  while (rte_eth_dev_callback_unregister(id_, RTE_ETH_EVENT_INTR_RESET, on_event, this) ==
         -EAGAIN) {
  }
  stop();
  rte_eth_dev_close(id_);
}

// On DPDK's interrupt thread, where the reset itself is forbidden.
int Ethdev::on_event(std::uint16_t /*id*/, rte_eth_event_type /*event*/, void* self,
                     void* /*unused*/) {
  static_cast<Ethdev*>(self)->needs_reset_ = true;
  return 0;
}

void Ethdev::read_info() { require(rte_eth_dev_info_get(id_, &info_), "query the device"); }

bool Ethdev::can_hash() const { return (info_.flow_type_rss_offloads & kHashedHeaders) != 0; }

void Ethdev::check_steering(std::size_t queues) const {
  if (!can_hash())
    throw NoReta(config_,
                 fmt::format("the driver {} cannot steer packets to queues", info_.driver_name));
  if (quirks_.drops_during_reta_write) {
    throw NoReta(config_,
                 fmt::format("the driver {} loses packets while its redirection table changes",
                             info_.driver_name));
  }
  if (info_.max_rx_queues < queues) {
    throw NoReta(config_, fmt::format("the device has only {} receive queues for {} cores",
                                      info_.max_rx_queues, queues));
  }
}

void Ethdev::start(const Options& options) {
  options_ = options;
  if (config_.mtu != 0 && (config_.mtu < info_.min_mtu || config_.mtu > info_.max_mtu)) {
    throw PortError(config_, fmt::format("the device's MTU must be from {} to {}, not {}",
                                         info_.min_mtu, info_.max_mtu, config_.mtu));
  }
  // Drivers that need no negotiation refuse this, and deliver marks all the same.
  std::uint64_t metadata = RTE_ETH_RX_METADATA_USER_MARK;
  if (options.reads_marks) rte_eth_rx_metadata_negotiate(id_, &metadata);
  configure();
  run();
}

void Ethdev::reset() {
  needs_reset_ = false;
  if (const int result = rte_eth_dev_reset(id_); result != -ENOTSUP) {
    require(result, "reset the device");
  }
}

void Ethdev::restart() {
  require(try_to_configure(shape_.receive_queues, shape_.transmit_queues, shape_.has_rss),
          "configure the device");
  run();
}

void Ethdev::stop() {
  if (std::exchange(is_started_, false)) rte_eth_dev_stop(id_);
}

// Without RSS, a NIC gets one receive queue. The host of a virtio device would fill several, but it
// moves each flow to the queue that last sent on it, which reorders the flow's packets.
void Ethdev::configure() {
  const auto is_taken = [&](std::size_t receive, std::size_t transmit, bool has_rss) {
    transmit = std::min<std::size_t>(transmit, info_.max_tx_queues);
    if (quirks_.pairs_queues) transmit = std::min(transmit, receive);
    return try_to_configure(receive, std::max<std::size_t>(transmit, 1), has_rss) == 0;
  };
  const std::size_t cores = options_.transmit_queues;
  const std::size_t most = std::clamp<std::size_t>(info_.max_rx_queues, 1, kMaxCores);
  if (options_.is_exact) {
    require(try_to_configure(options_.receive_queues, cores, false), "configure the device");
    return;
  }
  // Older vmxnet3 devices take only a power of two.
  if (const std::size_t queues = std::min(options_.receive_queues, most);
      can_hash() && queues > 1 &&
      (is_taken(queues, cores, true) || is_taken(std::bit_floor(queues), cores, true))) {
    return;
  }
  // A virtual device fills every queue that its arguments gave it.
  const bool fills_all = !is_nic() && !can_hash() && !quirks_.pairs_queues;
  if (is_taken(fills_all ? most : 1, cores, false)) return;
  require(try_to_configure(1, 1, false), "configure the device");
}

int Ethdev::try_to_configure(std::size_t receive_queues, std::size_t transmit_queues,
                             bool has_rss) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): DPDK wants unused fields zeroed.
  rte_eth_conf settings{};
  settings.rxmode.mtu = config_.mtu;
  if (has_rss) {
    settings.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    settings.rxmode.offloads = info_.rx_offload_capa & RTE_ETH_RX_OFFLOAD_RSS_HASH;
    settings.rx_adv_conf.rss_conf = rss_settings(info_);
  }
  shape_ = {.receive_queues = receive_queues,
            .transmit_queues = transmit_queues,
            .has_rss = has_rss,
            .receive_descriptors = static_cast<std::uint16_t>(config_.queue_size),
            .transmit_descriptors = kTransmitDescriptors};
  return rte_eth_dev_configure(id_, receive_queues, transmit_queues, &settings);
}

void Ethdev::set_up_queues() {
  require(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &shape_.receive_descriptors,
                                           &shape_.transmit_descriptors),
          "size the queues");
  // The NIC's own node may have no hugepages.
  const int node = options_.pool->socket_id;
  rte_eth_rxconf receiving = info_.default_rxconf;
  if (shape_.receive_queues > 1 && quirks_.queue_drops != Quirks::QueueDrops::kAsMissed)
    receiving.rx_drop_en = 1;
  for (std::size_t queue = 0; queue < shape_.receive_queues; ++queue) {
    require(rte_eth_rx_queue_setup(id_, queue, shape_.receive_descriptors, node, &receiving,
                                   options_.pool),
            "set up a receive queue");
  }
  for (std::size_t queue = 0; queue < shape_.transmit_queues; ++queue) {
    require(rte_eth_tx_queue_setup(id_, queue, shape_.transmit_descriptors, node, nullptr),
            "set up a transmit queue");
  }
}

void Ethdev::run() {
  set_up_queues();
  require(rte_eth_dev_start(id_), "start the device");
  is_started_ = true;
  if (const int result = rte_eth_promiscuous_enable(id_); result != -ENOTSUP) {
    require(result, "make the device promiscuous");
  }
  read_info();  // bnxt and vmxnet3 know the size of their table only now.
  if (shape_.has_rss && !has_our_key()) {
    rte_eth_rss_conf rss = rss_settings(info_);
    rte_eth_dev_rss_hash_update(id_, &rss);  // If it fails, reta_size() says so.
  }
  rte_eth_stats_reset(id_);
}

std::size_t Ethdev::reta_size() const {
  if (!shape_.has_rss) throw NoReta(config_, "the device refuses symmetric RSS");
  if (shape_.receive_queues != options_.receive_queues) {
    throw NoReta(config_, fmt::format("the device accepts only {} receive queues for {} cores",
                                      shape_.receive_queues, options_.receive_queues));
  }
  if (!std::has_single_bit(info_.reta_size))
    throw NoReta(config_,
                 fmt::format("the driver {} has no usable redirection table", info_.driver_name));
  if (!has_our_key()) throw NoReta(config_, "the device does not accept the worker's RSS key");
  return info_.reta_size;
}

bool Ethdev::has_our_key() const {
  std::array<std::uint8_t, kLongestKey> key{};
  rte_eth_rss_conf found{.rss_key = key.data(), .rss_key_len = key_bytes(info_)};
  if (rte_eth_dev_rss_hash_conf_get(id_, &found) != 0) return !quirks_.may_ignore_rss_key;
  return std::equal(key.begin(), key.begin() + key_bytes(info_), symmetric_key());
}

bool Ethdev::write_reta(std::span<const RetaEntry> entries, std::size_t buckets) const {
  if (!is_started_) return true;
  constexpr std::size_t kGroup = RTE_ETH_RETA_GROUP_SIZE;
  const std::size_t size = info_.reta_size;
  std::vector<rte_eth_rss_reta_entry64> wanted(round_up(size, kGroup) / kGroup);
  std::vector<rte_eth_rss_reta_entry64> found(wanted.size());
  for (const auto [bucket, queue] : entries) {
    for (std::size_t i = bucket; i < size; i += buckets) {
      found[i / kGroup].mask = wanted[i / kGroup].mask |= std::uint64_t{1} << (i % kGroup);
      wanted[i / kGroup].reta[i % kGroup] = queue;
    }
  }

  if (rte_eth_dev_rss_reta_update(id_, wanted.data(), size) != 0) return false;
  const int result = rte_eth_dev_rss_reta_query(id_, found.data(), size);
  if (result != 0) return result == -ENOTSUP;
  for (std::size_t i = 0; i < size; ++i) {
    const rte_eth_rss_reta_entry64& group = wanted[i / kGroup];
    const bool is_written = (group.mask >> (i % kGroup) & 1U) != 0;
    if (is_written && found[i / kGroup].reta[i % kGroup] != group.reta[i % kGroup]) return false;
  }
  return true;
}

LinkStatus Ethdev::link(std::uint32_t& megabits) const {
  if (needs_reset_)
    return {.state = LinkState::kResetting, .cause = "the device asked for a reset"};
  if (rte_eth_dev_is_removed(id_) != 0)
    return {.state = LinkState::kGone, .cause = "the device was removed"};
  rte_eth_link link{};
  const int result = rte_eth_link_get_nowait(id_, &link);
  megabits = link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN ? 0 : link.link_speed;
  if (result == -ENOTSUP || (result == 0 && link.link_status == RTE_ETH_LINK_UP)) return {};
  return {.state = LinkState::kDown,
          .cause = is_nic() ? "it has no carrier" : "nothing is connected to its other end"};
}

MacAddress Ethdev::mac() const {
  rte_ether_addr address{};
  require(rte_eth_macaddr_get(id_, &address), "read the Ethernet address");
  return std::bit_cast<MacAddress>(address);
}

std::size_t Ethdev::mtu() const {
  std::uint16_t mtu = 0;
  require(rte_eth_dev_get_mtu(id_, &mtu), "read the MTU");
  return mtu;
}

void Ethdev::require(int result, const char* action) const {
  if (result == 0) return;
  throw PortError(config_, fmt::format("cannot {}: {}", action, rte_strerror(std::abs(result))));
}

}  // namespace flowshift
