#pragma once

#include <rte_ethdev.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/base/counter.h"
#include "workers/live/dpdk/ethdev.h"

namespace flowshift {

// A transmit queue of a device, for one core at a time. It tells when its packets have left.
//
// Most drivers learn of completions only for every 32nd packet, so a quiet queue would never seem
// empty. For those, the time is estimated from the link's speed, of which the queue gets at least
// an equal share.
class alignas(kCacheLine) TxQueue {
 public:
  using Frame = rte_mbuf*;

  // Where nothing better is known. It is a full queue at 10 Gbps, and some margin.
  static constexpr Nanos kLongestGuess = 2 * kMillisecond;

  // `megabits` is the link's speed, or 0.
  TxQueue(const Ethdev& device, std::uint16_t queue, const std::atomic<std::uint32_t>& megabits)
      : device_(device.id()),
        queue_(queue),
        descriptors_(device.shape().transmit_descriptors),
        completion_batch_(std::max(device.info().default_txconf.tx_rs_thresh, kUsualBatch)),
        queues_(device.shape().transmit_queues),
        status_(has_status(device) ? device.quirks().tx_status : Quirks::TxStatus::kUnusable),
        is_exact_(device.quirks().reports_each_packet),
        is_nic_(device.is_nic()),
        megabits_(&megabits) {}

  // Whether the device reports its descriptors' status. Virtual NICs do not, and the speed that
  // they claim says nothing of their host.
  static bool has_status(const Ethdev& device) {
    return rte_eth_tx_descriptor_status(device.id(), 0, 0) != -ENOTSUP;
  }

  std::size_t send(CoreId /*core*/, std::span<Frame> mbufs) {
    if (is_nic_) prepare(mbufs);
    const std::size_t sent = rte_eth_tx_burst(device_, queue_, mbufs.data(), mbufs.size());
    sent_ += sent;
    return sent;
  }

  bool has_sent_all_but(CoreId /*core*/, std::uint64_t recent) {
    if (recent >= std::min<std::uint64_t>(descriptors_, sent_) || is_done(recent)) return true;
    if (is_exact_) return false;
    const Nanos now = CycleClock::calibrated().now();
    if (std::exchange(awaited_, sent_ - recent) != sent_ - recent) {
      const bool knows_speed = is_nic_ && megabits_->load(std::memory_order_relaxed) != 0;
      deadline_ = knows_speed ? empty_at_ + kFetchTime : now + kLongestGuess;
    }
    return now >= deadline_;
  }

  static bool poll(CoreId /*core*/) { return false; }
  void discard(CoreId /*core*/, Frame mbuf) {
    unsent_packets_.add();
    unsent_bytes_.add(mbuf->pkt_len);
    rte_pktmbuf_free(mbuf);
  }
  Unsent unsent() const { return {.packets = unsent_packets_.get(), .bytes = unsent_bytes_.get()}; }

 private:
  // For the NIC to see a descriptor and fetch its packet. It is an estimate, with a wide margin.
  static constexpr Nanos kFetchTime = 50 * kMicrosecond;
  // e1000 has this `tx_rs_thresh` too, though it reports none.
  static constexpr std::uint16_t kUsualBatch = 32;
  // A shorter frame hangs i40e, and a NIC would pad it anyway.
  static constexpr std::uint16_t kShortestFrame = 17;
  // The checksum, the preamble and the gap, and the most padding that a frame can need.
  static constexpr std::size_t kOverhead = 24 + 18;

  void prepare(std::span<Frame> mbufs) {
    std::uint64_t bytes = 0;
    for (rte_mbuf* mbuf : mbufs) {
      if (mbuf->pkt_len < kShortestFrame) [[unlikely]] {
        const std::uint16_t lacking = kShortestFrame - mbuf->pkt_len;
        if (char* end = rte_pktmbuf_append(mbuf, lacking)) std::fill_n(end, lacking, 0);
      }
      bytes += mbuf->pkt_len + kOverhead;
    }
    const std::uint32_t megabits = megabits_->load(std::memory_order_relaxed);
    if (is_exact_ || megabits == 0) return;
    const Nanos now = CycleClock::calibrated().now();
    const Nanos on_the_wire = bytes * 8 * queues_ * kMicrosecond / megabits;
    empty_at_ = std::min(std::max(empty_at_, now) + on_the_wire, now + kLongestGuess);
  }

  // A packet takes one descriptor. From the tail, the latest packet has the highest offset. Drivers
  // that learn of completions in batches answer for the end of the batch, which for the latest
  // packets is a descriptor of the lap before.
  bool is_done(std::uint64_t recent) const {
    const auto is_done_at = [&](std::uint64_t offset) {
      return rte_eth_tx_descriptor_status(device_, queue_, offset) == RTE_ETH_TX_DESC_DONE;
    };
    if (status_ == Quirks::TxStatus::kFromOldest) return is_done_at(recent);
    return status_ == Quirks::TxStatus::kFromTail && (is_exact_ || recent >= completion_batch_) &&
           is_done_at(descriptors_ - 1 - recent);
  }

  std::uint16_t device_;
  std::uint16_t queue_;
  std::uint16_t descriptors_;
  std::uint16_t completion_batch_;
  std::size_t queues_;
  Quirks::TxStatus status_;
  bool is_exact_;
  bool is_nic_;
  const std::atomic<std::uint32_t>* megabits_;

  std::uint64_t sent_ = 0;
  Nanos empty_at_ = 0;         // At the latest.
  std::uint64_t awaited_ = 0;  // So many packets will have left by the deadline.
  Nanos deadline_ = 0;
  Counter unsent_packets_;
  Counter unsent_bytes_;
};

}  // namespace flowshift
