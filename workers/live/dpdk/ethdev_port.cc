#include "workers/live/dpdk/ethdev_port.h"

#include <fmt/core.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <array>
#include <bit>

#include "workers/live/dpdk/mbufs.h"
#include "workers/net/toeplitz.h"

namespace flowshift {
namespace {

constexpr std::uint64_t kHashedHeaders = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;
constexpr std::uint8_t kUsualKeyBytes = 40;

// Long enough for any device. DPDK keeps the pointer, and uses it again when a device starts.
std::uint8_t* symmetric_key() {
  static auto key = [] {
    std::array<Be16, 128> words;
    words.fill(Be16{toeplitz::kKeyWord});
    return words;
  }();
  return reinterpret_cast<std::uint8_t*>(key.data());
}

rte_eth_dev_info info_of(const PortConfig& config, std::uint16_t id) {
  rte_eth_dev_info info{};
  if (rte_eth_dev_info_get(id, &info) != 0) throw PortError(config, "cannot query the device");
  return info;
}

}  // namespace

std::size_t EthdevPort::reta_size(const PortConfig& config, std::uint16_t id, std::size_t queues) {
  const rte_eth_dev_info info = info_of(config, id);
  if (!std::has_single_bit(info.reta_size) || (info.flow_type_rss_offloads & kHashedHeaders) == 0) {
    throw NoReta(config, fmt::format("{} cannot steer packets to queues", info.driver_name));
  }
  // It stops and starts the device inside the call, while cores are using the queues.
  if (std::string_view(info.driver_name).find("mlx5") != std::string_view::npos) {
    throw NoReta(config, "mlx5 restarts the device to change its redirection table");
  }
  if (info.max_rx_queues < queues) {
    throw NoReta(config,
                 fmt::format("it has {} receive queues for {} cores", info.max_rx_queues, queues));
  }
  return info.reta_size;
}

EthdevPort::EthdevPort(PortConfig config, std::uint16_t id, const Shape& shape)
    : Port(std::move(config)),
      id_(id),
      pool_(shape.pool),
      buckets_(shape.buckets),
      reads_marks_(shape.reads_marks),
      queues_(shape.receive_queues),
      receive_descriptors_(this->config().queue_size) {
  configure(shape.transmit_queues);
  set_up_queues(shape);
  if (const int result = rte_eth_promiscuous_enable(id_); result != -ENOTSUP) {
    require(result, "make the device promiscuous");
  }
  require(rte_eth_dev_start(id_), "start the device");
  // Some drivers fill the table as they start, and others only claim to have one.
  if (buckets_ != 0 && !write_reta(even_reta(buckets_, queues_.size()))) {
    rte_eth_dev_stop(id_);
    throw NoReta(this->config(), "the device refuses to change its redirection table");
  }
  rte_eth_stats_reset(id_);
  if (shape.shares_sender) shared_sender_.emplace(id_);
}

EthdevPort::~EthdevPort() {
  shared_sender_.reset();
  rte_eth_dev_stop(id_);
}

void EthdevPort::configure(std::size_t cores) {
  const rte_eth_dev_info info = info_of(config(), id_);
  if (info.max_tx_queues < cores) {
    throw PortError(
        config(),
        fmt::format(
            "each of {} cores, and tasks of a scheduler, needs a transmit queue, but it has {}",
            cores, info.max_tx_queues));
  }
  device_reta_size_ = info.reta_size;
  completion_batch_ = info.default_txconf.tx_rs_thresh;

  // Drivers that need no asking refuse this, and deliver marks all the same.
  std::uint64_t metadata = RTE_ETH_RX_METADATA_USER_MARK;
  if (reads_marks_) rte_eth_rx_metadata_negotiate(id_, &metadata);

  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): DPDK wants unused fields zeroed.
  rte_eth_conf settings{};
  if (buckets_ != 0) {
    settings.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    settings.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_RSS_HASH;
    settings.rx_adv_conf.rss_conf = {
        .rss_key = symmetric_key(),
        .rss_key_len = info.hash_key_size != 0 ? info.hash_key_size : kUsualKeyBytes,
        .rss_hf = info.flow_type_rss_offloads & kHashedHeaders};
  }
  const int result = rte_eth_dev_configure(id_, queues_.size(), cores, &settings);
  if (result != 0 && buckets_ != 0) throw NoReta(config(), "the device refuses symmetric RSS");
  require(result, "configure the device");
}

void EthdevPort::set_up_queues(const Shape& shape) {
  require(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receive_descriptors_, &transmit_descriptors_),
          "size the queues");
  const int node = rte_eth_dev_socket_id(id_);
  for (std::size_t queue = 0; queue < queues_.size(); ++queue) {
    require(rte_eth_rx_queue_setup(id_, queue, receive_descriptors_, node, nullptr, shape.pool),
            "set up a receive queue");
  }
  for (std::size_t core = 0; core < shape.transmit_queues; ++core) {
    require(rte_eth_tx_queue_setup(id_, core, transmit_descriptors_, node, nullptr),
            "set up a transmit queue");
  }
}

void EthdevPort::require(int result, const char* action) const {
  if (result == 0) return;
  throw PortError(config(), fmt::format("cannot {}: {}", action, rte_strerror(std::abs(result))));
}

MacAddress EthdevPort::mac() const {
  rte_ether_addr address{};
  require(rte_eth_macaddr_get(id_, &address), "read the Ethernet address");
  return std::bit_cast<MacAddress>(address);
}

std::size_t EthdevPort::mtu() const {
  std::uint16_t mtu = 0;
  require(rte_eth_dev_get_mtu(id_, &mtu), "read the MTU");
  return mtu;
}

std::size_t EthdevPort::receive(CoreId /*core*/, QueueId queue, std::span<Packet> packets,
                                Nanos now) {
  if (shared_sender_ && queue == 0) shared_sender_->flush();
  std::array<rte_mbuf*, kBatch> mbufs;
  const std::size_t most = std::min(packets.size(), kBatch);
  std::size_t count = rte_eth_rx_burst(id_, queue, mbufs.data(), most);
  // Many vector drivers stop there, and the engine takes a short burst for a queue that it has
  // emptied.
  constexpr std::size_t kVectorBurst = 32;
  if (count == kVectorBurst && count < most)
    count += rte_eth_rx_burst(id_, queue, &mbufs[count], most - count);
  // Nothing tells the order of packets in different queues.
  const std::uint64_t first = sequence_number(id_ * kMaxCores + queue, queues_[queue].received);
  queues_[queue].received += count;
  describe({mbufs.data(), count}, packets.data(), number(), now, first);
  for (std::size_t i = 0; reads_marks_ && i < count; ++i) {
    const bool is_marked = (mbufs[i]->ol_flags & RTE_MBUF_F_RX_FDIR_ID) != 0;
    packets[i].tag = is_marked ? mbufs[i]->hash.fdir.hi : 0;
  }
  if (buckets_ == 0) return count;
  for (std::size_t i = 0; i < count; ++i) {
    // A NIC gives what it cannot hash the hash 0, or else queue 0.
    const bool hashed = (mbufs[i]->ol_flags & RTE_MBUF_F_RX_RSS_HASH) != 0;
    packets[i].bucket = hashed ? mbufs[i]->hash.rss & (buckets_ - 1) : 0;
  }
  return count;
}

std::size_t EthdevPort::backlog(QueueId queue) {
  return std::max(rte_eth_rx_queue_count(id_, queue), 0);
}

std::size_t EthdevPort::transmit(CoreId core, Batch packets) {
  std::array<rte_mbuf*, kBatch> mbufs;
  const std::size_t count = std::min(packets.size(), kBatch);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) mbufs[i] = static_cast<rte_mbuf*>(packets[i]->buffer);
  return send(core, {mbufs.data(), count});
}

std::size_t EthdevPort::transmit_copies(CoreId core, Batch packets) {
  std::array<rte_mbuf*, kBatch> mbufs;
  std::size_t count = 0;
  for (const Packet* packet : packets.first(std::min(packets.size(), kBatch))) {
    if (packet->length > RTE_MBUF_DEFAULT_DATAROOM) break;
    rte_mbuf* mbuf = rte_pktmbuf_alloc(pool_);
    if (mbuf == nullptr) break;
    mbuf->pkt_len = mbuf->data_len = packet->length;
    std::ranges::copy(packet->frame(), rte_pktmbuf_mtod(mbuf, std::uint8_t*));
    mbufs[count++] = mbuf;
  }
  const std::size_t sent = send(core, {mbufs.data(), count});
  rte_pktmbuf_free_bulk(mbufs.data() + sent, count - sent);
  return sent;
}

std::size_t EthdevPort::send(CoreId core, std::span<rte_mbuf*> mbufs) {
  if (shared_sender_) return shared_sender_->send(mbufs);
  return rte_eth_tx_burst(id_, core, mbufs.data(), mbufs.size());
}

// A packet takes one descriptor. Offsets count on from the next free one, so the latest packet has
// the highest. Drivers that learn of completions in batches answer for the end of the batch, which
// for the latest packets is a descriptor of the lap before.
bool EthdevPort::has_sent_all_but(CoreId core, std::uint64_t recent) {
  if (shared_sender_ || recent >= transmit_descriptors_) return true;
  const int status = rte_eth_tx_descriptor_status(id_, core, transmit_descriptors_ - 1 - recent);
  return status == RTE_ETH_TX_DESC_DONE && recent >= completion_batch_;
}

// Devices count for all queues together.
Losses EthdevPort::losses(QueueId queue) {
  if (queue != 0) return {};
  // The last count will do while a slow RETA write has the device.
  const std::unique_lock lock(control_, std::try_to_lock);
  if (rte_eth_stats stats{}; lock && rte_eth_stats_get(id_, &stats) == 0) {
    missed_ = stats.imissed + stats.ierrors;
  }
  return {.missed = missed_};
}

bool EthdevPort::write_reta(std::span<const RetaEntry> entries) {
  constexpr std::size_t kGroup = RTE_ETH_RETA_GROUP_SIZE;
  std::vector<rte_eth_rss_reta_entry64> wanted(round_up(device_reta_size_, kGroup) / kGroup);
  std::vector<rte_eth_rss_reta_entry64> found(wanted.size());
  for (const auto [bucket, queue] : entries) {
    // A table with more entries than there are buckets repeats them.
    for (std::size_t i = bucket; i < device_reta_size_; i += buckets_) {
      found[i / kGroup].mask = wanted[i / kGroup].mask |= std::uint64_t{1} << (i % kGroup);
      wanted[i / kGroup].reta[i % kGroup] = queue;
    }
  }

  const std::scoped_lock lock(control_);
  if (rte_eth_dev_rss_reta_update(id_, wanted.data(), device_reta_size_) != 0) return false;
  const int result = rte_eth_dev_rss_reta_query(id_, found.data(), device_reta_size_);
  if (result != 0) return result == -ENOTSUP;
  for (std::size_t i = 0; i < device_reta_size_; ++i) {
    const rte_eth_rss_reta_entry64& group = wanted[i / kGroup];
    const bool is_written = (group.mask >> (i % kGroup) & 1U) != 0;
    if (is_written && found[i / kGroup].reta[i % kGroup] != group.reta[i % kGroup]) return false;
  }
  return true;
}

}  // namespace flowshift
