#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "workers/base/counter.h"
#include "workers/live/dpdk/ethdev.h"
#include "workers/live/dpdk/tx_queue.h"
#include "workers/live/shared_sender.h"

namespace flowshift {

// The packets of a started device, which it stops when it is destroyed.
class EthdevPort final : public Port {
 public:
  // `control` guards the device's control calls. `buckets` is 0 without a RETA.
  EthdevPort(Ethdev& device, std::mutex& control, std::size_t cores, std::size_t buckets);
  ~EthdevPort() override;

  std::size_t queue_count() const override { return queues_.size(); }
  std::size_t queue_depth() const override { return depth_; }
  MacAddress mac() const override { return device_->mac(); }
  std::size_t mtu() const override { return device_->mtu(); }
  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) override;
  std::size_t backlog(QueueId queue) override;
  std::size_t transmit(CoreId core, Batch packets) override;
  std::size_t transmit_copies(CoreId core, Batch packets) override;
  bool has_sent_all_but(CoreId core, std::uint64_t recent) override;

  // Devices count for all queues together.
  Losses losses(QueueId queue) override { return {.missed = queue == 0 ? missed_.get() : 0}; }
  Unsent unsent() const override;
  void finish() override;
  LinkStatus probe() override;

 private:
  struct alignas(kCacheLine) ReceiveQueue {
    Counter received;
  };

  std::size_t send(CoreId core, std::span<rte_mbuf*> mbufs);
  BucketId bucket_of(const rte_mbuf& mbuf, const Packet& packet) const;
  // `waiting`: the receive queues hold at most so many packets.
  void count_missed(std::uint64_t waiting);

  Ethdev* device_;
  std::mutex* control_;
  std::uint16_t id_;
  rte_mempool* pool_;
  std::size_t depth_;
  std::size_t buckets_;
  bool reads_marks_;
  bool hashes_in_software_;
  std::uint64_t first_number_ = first_packet_number();
  std::vector<ReceiveQueue> queues_;

  // Either each core has a queue of its own, or the cores share a few.
  std::deque<TxQueue> own_queues_;
  std::deque<SharedSender<TxQueue>> shared_queues_;
  std::atomic<std::uint32_t> megabits_{0};

  Counter missed_;
  Nanos last_counted_ = 0;
};

}  // namespace flowshift
