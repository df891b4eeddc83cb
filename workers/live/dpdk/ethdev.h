#pragma once

#include <rte_ethdev.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "workers/live/dpdk/quirks.h"
#include "workers/live/port.h"

namespace flowshift {

// The control calls on one of DPDK's devices. DPDK forbids two at once, so the caller has a lock.
// Those that return nothing throw PortError.
class Ethdev {
 public:
  static constexpr std::uint16_t kTransmitDescriptors = 1024;

  struct Options {
    std::size_t receive_queues;
    std::size_t transmit_queues;
    // Use exactly these numbers of queues, whatever the device reports. Otherwise it gets as many
    // as it can use.
    bool is_exact = false;
    rte_mempool* pool;
    bool reads_marks = false;  // As tags; see MarkingNic.
  };

  // What the device has accepted.
  struct Shape {
    std::size_t receive_queues;
    std::size_t transmit_queues;
    bool has_rss;
    std::uint16_t receive_descriptors;
    std::uint16_t transmit_descriptors;
  };

  Ethdev(PortConfig config, std::uint16_t id);
  Ethdev(const Ethdev&) = delete;
  Ethdev& operator=(const Ethdev&) = delete;
  ~Ethdev();

  const PortConfig& config() const { return config_; }
  std::uint16_t id() const { return id_; }
  bool is_nic() const { return config_.type == "pci"; }
  const rte_eth_dev_info& info() const { return info_; }
  const Quirks& quirks() const { return quirks_; }
  const Options& options() const { return options_; }
  const Shape& shape() const { return shape_; }

  // Throws NoReta if it is clear, before a start, that it cannot steer to so many queues.
  void check_steering(std::size_t queues) const;
  void start(const Options& options);
  void stop();
  // Both are for a stopped device. restart() starts it with its earlier settings.
  void reset();
  void restart();

  // Of a started device. Throws NoReta.
  std::size_t reta_size() const;
  // A table with more entries than `buckets` repeats them. False unless the device accepts the
  // entries, and reports them back if it can. A stopped device needs none.
  bool write_reta(std::span<const RetaEntry> entries, std::size_t buckets) const;

  LinkStatus link(std::uint32_t& megabits) const;
  MacAddress mac() const;
  std::size_t mtu() const;

 private:
  static int on_event(std::uint16_t id, rte_eth_event_type event, void* self, void* unused);

  void read_info();
  bool can_hash() const;
  void configure();
  int try_to_configure(std::size_t receive_queues, std::size_t transmit_queues, bool has_rss);
  void set_up_queues();
  void run();
  bool has_our_key() const;
  void require(int result, const char* action) const;

  PortConfig config_;
  std::uint16_t id_;
  rte_eth_dev_info info_{};
  Quirks quirks_;
  Options options_{};
  Shape shape_{};
  bool is_started_ = false;
  std::atomic<bool> needs_reset_{false};
};

}  // namespace flowshift
