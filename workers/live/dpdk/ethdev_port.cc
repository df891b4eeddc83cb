#include "workers/live/dpdk/ethdev_port.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "workers/live/dpdk/mbufs.h"
#include "workers/net/rss_hash.h"

namespace flowshift {
namespace {

// Some drivers ask their firmware for the counters, and sleep until it answers.
constexpr Nanos kCountPeriod = 100 * kMillisecond;

// Nothing tells when such a NIC has sent a packet, so only a single queue keeps the order.
bool needs_one_queue(const Ethdev& device) {
  return device.options().is_exact ||
         (device.is_nic() && device.config().wire_order && !TxQueue::has_status(device));
}

}  // namespace

EthdevPort::EthdevPort(Ethdev& device, std::mutex& control, std::size_t cores, std::size_t buckets)
    : Port(device.config()),
      device_(&device),
      control_(&control),
      id_(device.id()),
      pool_(device.options().pool),
      depth_(device.shape().receive_descriptors),
      buckets_(buckets),
      reads_marks_(device.options().reads_marks),
      hashes_in_software_(device.is_nic() &&
                          (device.info().rx_offload_capa & RTE_ETH_RX_OFFLOAD_RSS_HASH) == 0),
      queues_(device.shape().receive_queues) {
  const std::size_t usable = needs_one_queue(device) ? 1 : device.shape().transmit_queues;
  for (std::size_t queue = 0; queue < usable; ++queue) {
    if (usable >= cores) {
      own_queues_.emplace_back(device, queue, megabits_);
    } else {
      shared_queues_.emplace_back(device, queue, megabits_);
    }
  }
}

EthdevPort::~EthdevPort() {
  for (auto& shared : shared_queues_) shared.finish(0);
  const std::scoped_lock lock(*control_);
  device_->stop();
}

std::size_t EthdevPort::receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) {
  if (queue == 0) {
    for (auto& shared : shared_queues_) shared.flush(core);
  }
  std::array<rte_mbuf*, kBatch> mbufs;
  const std::size_t most = std::min(packets.size(), kBatch);
  std::size_t count = rte_eth_rx_burst(id_, queue, mbufs.data(), most);
  // Many vector drivers stop there, and the engine would not see that it has fallen behind.
  constexpr std::size_t kVectorBurst = 32;
  if (count == kVectorBurst && count < most)
    count += rte_eth_rx_burst(id_, queue, &mbufs[count], most - count);
  // Nothing tells the order of packets in different queues.
  Counter& received = queues_[queue].received;
  const std::uint64_t first =
      sequence_number(id_ * kMaxCores + queue, first_number_ + received.get());
  received.add(count);
  describe({mbufs.data(), count}, packets.data(), number(), now, first);
  for (std::size_t i = 0; reads_marks_ && i < count; ++i) {
    const bool is_marked = (mbufs[i]->ol_flags & RTE_MBUF_F_RX_FDIR_ID) != 0;
    packets[i].tag = is_marked ? mbufs[i]->hash.fdir.hi : 0;
  }
  for (std::size_t i = 0; buckets_ != 0 && i < count; ++i) {
    packets[i].bucket = bucket_of(*mbufs[i], packets[i]);
  }
  return count;
}

// A NIC gives what it cannot hash the hash 0, or else queue 0. virtio steers, but reports no hash.
BucketId EthdevPort::bucket_of(const rte_mbuf& mbuf, const Packet& packet) const {
  if ((mbuf.ol_flags & RTE_MBUF_F_RX_RSS_HASH) != 0) return mbuf.hash.rss & (buckets_ - 1);
  return hashes_in_software_ ? rss_hash_behind_tags(packet.frame()) & (buckets_ - 1) : 0;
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
  const std::size_t room = rte_pktmbuf_data_room_size(pool_) - RTE_PKTMBUF_HEADROOM;
  std::array<rte_mbuf*, kBatch> mbufs;
  std::size_t count = 0;
  for (const Packet* packet : packets.first(std::min(packets.size(), kBatch))) {
    if (packet->length > room) break;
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
  if (shared_queues_.empty()) return own_queues_[core].send(core, mbufs);
  return shared_queues_[core % shared_queues_.size()].send(core, mbufs);
}

bool EthdevPort::has_sent_all_but(CoreId core, std::uint64_t recent) {
  if (own_queues_.size() + shared_queues_.size() == 1) return true;
  if (shared_queues_.empty()) return own_queues_[core].has_sent_all_but(core, recent);
  return shared_queues_[core % shared_queues_.size()].has_sent_all_but(core, recent);
}

Unsent EthdevPort::unsent() const {
  Unsent all;
  for (const auto& shared : shared_queues_) all += shared.queue().unsent();
  return all;
}

void EthdevPort::finish() {
  for (auto& shared : shared_queues_) shared.finish(0);
  std::uint64_t waiting = 0;
  for (std::size_t queue = 0; queue < queues_.size(); ++queue) waiting += backlog(queue);
  const std::scoped_lock lock(*control_);
  count_missed(waiting);
}

LinkStatus EthdevPort::probe() {
  const std::scoped_lock lock(*control_);
  std::uint32_t megabits = 0;
  LinkStatus link = device_->link(megabits);
  if (megabits_ != megabits) megabits_ = megabits;
  const Nanos now = read_clock(CLOCK_MONOTONIC);
  if (link.state == LinkState::kUp && elapsed(last_counted_, now) >= kCountPeriod) {
    last_counted_ = now;
    count_missed(depth_ * queues_.size());
  }
  return link;
}

void EthdevPort::count_missed(std::uint64_t waiting) {
  rte_eth_stats stats{};
  if (rte_eth_stats_get(id_, &stats) != 0) return;
  std::uint64_t missed = stats.imissed + stats.ierrors;
  if (device_->quirks().queue_drops == Quirks::QueueDrops::kAsQueueErrors) {
    missed = std::accumulate(std::begin(stats.q_errors), std::end(stats.q_errors), missed);
  } else if (device_->quirks().queue_drops == Quirks::QueueDrops::kAsReceived) {
    for (const ReceiveQueue& queue : queues_) waiting += queue.received.get();
    missed += stats.ipackets - std::min(waiting, stats.ipackets);
  }
  missed_.set(std::max(missed_.get(), missed));
}

}  // namespace flowshift
