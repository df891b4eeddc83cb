#pragma once

#include <rte_mempool.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "workers/live/dpdk/shared_sender.h"
#include "workers/live/port.h"

namespace flowshift {

// A device of DPDK's, running from construction to destruction.
class EthdevPort final : public Port {
 public:
  static constexpr std::uint16_t kTransmitDescriptors = 1024;

  struct Shape {
    std::size_t receive_queues;
    std::size_t transmit_queues;
    // All cores send on the first queue. Otherwise each has its own.
    bool shares_sender = false;
    // 0 without a RETA. Otherwise it divides reta_size().
    std::size_t buckets;
    rte_mempool* pool;
    bool reads_marks = false;  // As tags; see MarkingNic.
  };

  // Throws NoReta if the device cannot spread packets over so many queues.
  static std::size_t reta_size(const PortConfig& config, std::uint16_t id, std::size_t queues);

  // Throws NoReta or PortError.
  EthdevPort(PortConfig config, std::uint16_t id, const Shape& shape);
  ~EthdevPort() override;

  std::size_t queue_count() const override { return queues_.size(); }
  std::size_t queue_depth() const override { return receive_descriptors_; }
  MacAddress mac() const override;
  std::size_t mtu() const override;
  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) override;
  std::size_t backlog(QueueId queue) override;
  std::size_t transmit(CoreId core, Batch packets) override;
  std::size_t transmit_copies(CoreId core, Batch packets) override;
  bool has_sent_all_but(CoreId core, std::uint64_t recent) override;

  Losses losses(QueueId queue) override;
  // Blocks. False unless the device accepts the entries, and reports them back if it can.
  bool write_reta(std::span<const RetaEntry> entries);

 private:
  struct alignas(kCacheLine) ReceiveQueue {
    std::uint64_t received = 0;
  };

  void configure(std::size_t cores);
  void set_up_queues(const Shape& shape);
  std::size_t send(CoreId core, std::span<rte_mbuf*> mbufs);
  void require(int result, const char* action) const;

  std::uint16_t id_;
  rte_mempool* pool_;
  std::size_t buckets_;
  bool reads_marks_;
  std::vector<ReceiveQueue> queues_;
  std::uint16_t device_reta_size_ = 0;
  std::uint16_t receive_descriptors_;
  std::uint16_t transmit_descriptors_ = kTransmitDescriptors;
  std::uint16_t completion_batch_ = 0;
  std::optional<SharedSender> shared_sender_;

  std::mutex control_;  // DPDK forbids two control calls at once on one device.
  std::uint64_t missed_ = 0;
};

}  // namespace flowshift
