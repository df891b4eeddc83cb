#include "workers/live/dpdk/driver.h"

#include <fmt/core.h>
#include <rte_ethdev.h>
#include <rte_vect.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <mutex>
#include <optional>

#include "smartnic/marking_nic.h"
#include "workers/live/dpdk/eal.h"
#include "workers/live/dpdk/ethdev_port.h"
#include "workers/live/dpdk/mbufs.h"
#include "workers/live/dpdk/memif.h"
#include "workers/live/reopening_port.h"

namespace flowshift {
namespace {

constexpr std::size_t kPlainMemoryMib = 1024;
// Making an mbuf touches its memory, and virtual devices are seldom fast enough to need many.
constexpr std::size_t kVirtualPacketsInside = 16'384;
constexpr unsigned kMbufsCachedPerCore = 256;

// An estimate, which has not been measured on a NIC.
constexpr Nanos kRetaGrace = kMillisecond;
// For a device that says that it still has a packet, as it may under flow control.
constexpr Nanos kLongestTransmission = 100 * kMillisecond;
// Vector drivers round a burst down to a multiple of this.
constexpr std::size_t kVectorPackets = 8;

bool is_pci(const PortConfig& port) { return port.type == "pci"; }
bool is_memif(const PortConfig& port) { return port.type == "memif"; }

// As DPDK takes it: a name, and perhaps its driver's arguments.
std::string description_of(const std::vector<PortConfig>& ports, std::size_t index) {
  return is_memif(ports[index]) ? Memif(ports[index], index).virtual_device : ports[index].device;
}

std::string name_in(const std::string& description) {
  return description.substr(0, description.find(','));
}

Eal start_eal(const std::vector<PortConfig>& ports) {
  Eal::Devices devices;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const PortConfig& port = ports[i];
    if (is_pci(port) && !std::filesystem::exists("/sys/bus/pci/devices/" + name_in(port.device))) {
      throw PortError(port, "no such PCI device; `lspci -D` lists them");
    }
    (is_pci(port) ? devices.pci : devices.virtual_devices).push_back(description_of(ports, i));
  }
  try {
    return Eal(kPlainMemoryMib, devices);
  } catch (const std::runtime_error& error) {
    throw PortError(ports[0], error.what());
  }
}

std::uint16_t find_device(const PortConfig& port, const std::string& description) {
  std::uint16_t id = 0;
  if (rte_eth_dev_get_port_by_name(name_in(description).c_str(), &id) == 0) return id;
  throw PortError(port, is_pci(port)
                            ? "DPDK cannot drive this device; most NICs must be bound to vfio-pci"
                            : "DPDK made no Ethernet device of this name");
}

// A frame fits one mbuf. Some NICs take a buffer's size in whole KiB, and add a header of their
// own.
std::size_t data_room_for(const std::vector<PortConfig>& ports) {
  constexpr std::size_t kAroundPayload = 64;
  const std::size_t mtu = std::ranges::max(ports, {}, &PortConfig::mtu).mtu;
  return std::max<std::size_t>(round_up(mtu + kAroundPayload, 1024), RTE_MBUF_DEFAULT_DATAROOM);
}

// Null on failure. Only a NIC needs each buffer in one piece of physical memory. On small pages
// that gives every mbuf a page of its own, and then all packets compete for one set of the cache.
rte_mempool* make_mbuf_pool(std::size_t mbufs, std::size_t data_room, int node, bool has_nic) {
  rte_mempool* pool = rte_mempool_create_empty(
      "packets", mbufs, sizeof(rte_mbuf) + RTE_PKTMBUF_HEADROOM + data_room, kMbufsCachedPerCore,
      sizeof(rte_pktmbuf_pool_private), node, has_nic ? 0 : RTE_MEMPOOL_F_NO_IOVA_CONTIG);
  if (pool == nullptr) return nullptr;
  // In the default ring, a core that loses its CPU in mid-call stops all the others.
  int result = rte_mempool_set_ops_byname(pool, "lf_stack", nullptr);
  rte_pktmbuf_pool_init(pool, nullptr);
  if (result == 0) result = rte_mempool_populate_default(pool);
  if (result < 0) {
    rte_mempool_free(pool);
    rte_errno = -result;
    return nullptr;
  }
  rte_mempool_obj_iter(pool, rte_pktmbuf_init, nullptr);
  return pool;
}

class DpdkDriver final : public Driver {
 public:
  explicit DpdkDriver(std::vector<PortConfig> configs)
      : configs_(std::move(configs)), eal_(start_eal(configs_)) {
    for (const PortConfig& config : configs_) {
      const std::uint16_t id = find_device(config, description_of(configs_, devices_.size()));
      if (std::ranges::count(devices_, id, &Ethdev::id) != 0) {
        throw PortError(config, "another port has this device already");
      }
      devices_.emplace_back(config, id);
    }
  }

  ~DpdkDriver() override {
    close_devices();
    rte_mempool_free(pool_);
  }

  Opened open(const Config& config, Queues queues) override {
    stop_devices();
    const bool steers = queues == Queues::kOnePerCore;
    if (steers) {
      for (const Ethdev& device : devices_) device.check_steering(config.planned_cores());
    }
    if (config.batch % kVectorPackets != 0) rte_vect_set_max_simd_bitwidth(RTE_VECT_SIMD_DISABLED);
    // Stopped devices may still point into the pool, so it is made only once.
    if (pool_ == nullptr) make_pool(config);
    for (std::size_t i = 0; i < devices_.size(); ++i) devices_[i].start(options_for(i, config));
    const Nanos before_reta = read_clock(CLOCK_MONOTONIC);
    if (steers) make_reta(config.planned_cores());

    Opened opened{.buckets = reta_.size(),
                  .reta_grace = kRetaGrace,
                  .reta_write_time = read_clock(CLOCK_MONOTONIC) - before_reta,
                  .longest_transmission = kLongestTransmission,
                  .has_toeplitz_rss = std::ranges::any_of(
                      devices_, [](const Ethdev& device) { return device.shape().has_rss; }),
                  .most_held = has_nic() ? most_held(config) : SIZE_MAX};
    for (Ethdev& device : devices_)
      opened.add(*ports_.emplace_back(port_for(device, config.cores)));
    if (config.smartnic) make_smart_nic(opened);
    return opened;
  }

  std::size_t close() override {
    close_devices();
    return pool_ != nullptr ? rte_mempool_in_use_count(pool_) : 0;
  }

  // Only a thread that DPDK knows has a cache of mbufs.
  void enter_thread() override {
    struct Registration {
      Registration() { rte_thread_register(); }
      ~Registration() { rte_thread_unregister(); }
    };
    thread_local const Registration registration;
  }

  bool reshape(const Packet& packet, const Extent& to) override { return reshape_mbuf(packet, to); }
  void release(CoreId /*core*/, const Packet& packet) override {
    rte_pktmbuf_free(static_cast<rte_mbuf*>(packet.buffer));
  }

  bool write_reta(std::span<const RetaEntry> entries) override {
    const std::scoped_lock lock(control_);
    if (reta_.empty()) return false;  // The devices have been closed meanwhile.
    for (const RetaEntry& entry : entries) reta_[entry.bucket] = entry;
    bool written = true;
    for (Ethdev& device : devices_) written = device.write_reta(entries, reta_.size()) && written;
    return written;
  }

 private:
  bool has_nic() const { return std::ranges::any_of(configs_, is_pci); }

  Ethdev::Options options_for(std::size_t index, const Config& config) const {
    Ethdev::Options options{.receive_queues = config.planned_cores(),
                            .transmit_queues = config.cores,
                            .pool = pool_,
                            .reads_marks = config.smartnic.has_value()};
    if (is_memif(configs_[index])) {
      options.receive_queues = options.transmit_queues = Memif(configs_[index], index).queues;
      options.is_exact = true;
    }
    return options;
  }

  void make_reta(std::size_t queues) {
    std::size_t size = kMaxBuckets;
    for (const Ethdev& device : devices_) size = std::min(size, device.reta_size());
    reta_ = even_reta(size, queues);
    for (Ethdev& device : devices_) fill_reta(device);
  }

  // Some drivers fill the table as they start, and others only claim to have one.
  void fill_reta(Ethdev& device) const {
    if (reta_.empty() || device.write_reta(reta_, reta_.size())) return;
    throw NoReta(device.config(), "the device refuses to change its redirection table");
  }

  std::unique_ptr<Port> port_for(Ethdev& device, std::size_t cores) {
    auto port = std::make_unique<EthdevPort>(device, control_, cores, reta_.size());
    if (!device.is_nic()) return port;
    return std::make_unique<ReopeningPort>(std::move(port), cores, [this, &device, cores] {
      std::unique_lock lock(control_);
      if (nic_) nic_->forget_rules_of(device.id());
      device.stop();
      // It can take seconds, and the other devices' hand-offs must not wait for it. They leave a
      // stopped device alone, but a SmartNIC's rules would not.
      if (!nic_) lock.unlock();
      device.reset();
      if (!nic_) lock.lock();
      device.restart();
      fill_reta(device);
      return std::make_unique<EthdevPort>(device, control_, cores, reta_.size());
    });
  }

  void make_smart_nic(Opened& opened) try {
    std::vector<std::uint16_t> ids;
    ids.reserve(devices_.size());
    for (const Ethdev& device : devices_) ids.push_back(device.id());
    opened.smart_nic = &nic_.emplace(ids, opened.queues, control_);
  } catch (const std::runtime_error& error) {
    opened.why_no_smart_nic = error.what();
  }

  // Jumbo frames get fewer buffers, in as much memory.
  std::size_t most_held(const Config& config) const {
    return config.hold_size * RTE_MBUF_DEFAULT_DATAROOM / data_room_for(configs_);
  }

  // controller/sizing/wire.py reports this size.
  void make_pool(const Config& config) {
    const std::size_t readers = config.planned_cores();
    const std::size_t threads = std::max(readers, config.scheduling.threads);
    std::size_t mbufs =
        has_nic() ? most_held(config) + config.cores * config.ring_size : kVirtualPacketsInside;
    mbufs += readers * (config.batch + (config.reframer ? config.reframer->capacity : 0));
    for (const PortConfig& port : configs_) {
      mbufs += readers * port.queue_size + config.cores * Ethdev::kTransmitDescriptors +
               threads * 2 * kMbufsCachedPerCore;
    }
    for (const int node : {rte_eth_dev_socket_id(devices_.front().id()), SOCKET_ID_ANY}) {
      pool_ = make_mbuf_pool(mbufs, data_room_for(configs_), node, has_nic());
      if (pool_ != nullptr) return;
    }
    throw PortError(configs_[0], fmt::format("cannot make {} packet buffers: {}", mbufs,
                                             rte_strerror(rte_errno)));
  }

  void stop_devices() {
    nic_.reset();
    ports_.clear();
    const std::scoped_lock lock(control_);
    reta_.clear();
    for (Ethdev& device : devices_) device.stop();
  }

  void close_devices() {
    stop_devices();
    const std::scoped_lock lock(control_);
    devices_.clear();
  }

  std::vector<PortConfig> configs_;
  Eal eal_;
  rte_mempool* pool_ = nullptr;
  std::mutex control_;  // For the RETA's thread, the monitor's and the control thread's.
  std::deque<Ethdev> devices_;
  std::vector<RetaEntry> reta_;  // For a device that has been reset. Empty without a RETA.
  std::vector<std::unique_ptr<Port>> ports_;
  std::optional<MarkingNic> nic_;
};

}  // namespace

std::unique_ptr<Driver> dpdk_driver(const std::vector<PortConfig>& ports) {
  return std::make_unique<DpdkDriver>(ports);
}

}  // namespace flowshift
