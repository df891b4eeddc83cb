// Where DPDK's drivers differ from rte_ethdev.h, or from each other, by their sources at 22.11.
#pragma once

#include <cstdint>
#include <string_view>

namespace flowshift {

struct Quirks {
  // What an offset means to rte_eth_tx_descriptor_status().
  enum class TxStatus : std::uint8_t { kFromTail, kFromOldest, kUnusable };
  // Where a packet that finds its receive queue full is counted. Unless that is `imissed`, a full
  // queue stalls all the others until `rx_drop_en` is set.
  enum class QueueDrops : std::uint8_t { kAsMissed, kAsQueueErrors, kAsReceived };

  TxStatus tx_status = TxStatus::kFromTail;
  QueueDrops queue_drops = QueueDrops::kAsMissed;
  // It asks to hear of each packet that has left. Others do so only for a batch of them.
  bool reports_each_packet = false;
  // It enables as many receive queues as transmit queues, whether or not they were set up.
  bool pairs_queues = false;
  // A RETA write takes its flow rules down for a moment, and packets are lost meanwhile.
  bool drops_during_reta_write = false;
  // It goes on with a key of its own if the device will not take ours.
  bool may_ignore_rss_key = false;
};

constexpr Quirks quirks_of(std::string_view driver) {
  if (driver.starts_with("net_virtio")) return {.pairs_queues = true};
  if (driver.starts_with("mlx5"))
    return {.tx_status = Quirks::TxStatus::kFromOldest, .drops_during_reta_write = true};
  // It says DONE both beyond the last pending descriptor and before the first.
  if (driver == "net_bnxt") return {.tx_status = Quirks::TxStatus::kUnusable};
  if (driver == "net_ena") return {.may_ignore_rss_key = true};
  if (driver == "net_ixgbe") return {.queue_drops = Quirks::QueueDrops::kAsQueueErrors};
  if (driver == "net_e1000_igb")
    return {.queue_drops = Quirks::QueueDrops::kAsReceived, .reports_each_packet = true};
  return {};
}

}  // namespace flowshift
