#include "workers/live/dpdk/driver.h"

#include <fmt/core.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <optional>

#include "smartnic/marking_nic.h"
#include "workers/live/dpdk/eal.h"
#include "workers/live/dpdk/ethdev_port.h"
#include "workers/live/dpdk/mbufs.h"
#include "workers/live/dpdk/memif.h"

namespace flowshift {
namespace {

constexpr std::size_t kPlainMemoryMib = 1024;
// Making an mbuf touches its memory, and virtual devices are seldom fast enough to need many.
constexpr std::size_t kVirtualPacketsInside = 16'384;
constexpr unsigned kMbufsCachedPerCore = 256;

// Neither was measured on a NIC. The second is a full transmit queue at 10 Gbps, and some margin.
constexpr Nanos kRetaGrace = kMillisecond;
constexpr Nanos kLongestTransmission = 2 * kMillisecond;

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
  throw PortError(port, is_pci(port) ? "DPDK cannot drive it; most NICs must be bound to vfio-pci"
                                     : "DPDK made no Ethernet device of this name");
}

// Null on failure. Only a NIC needs each buffer in one piece of physical memory. On small pages
// that gives every mbuf a page of its own, and then all packets compete for one set of the cache.
rte_mempool* make_mbuf_pool(std::size_t mbufs, int node, bool has_nic) {
  rte_mempool* pool = rte_mempool_create_empty(
      "packets", mbufs, sizeof(rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, kMbufsCachedPerCore,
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
      const std::uint16_t id = find_device(config, description_of(configs_, ids_.size()));
      if (std::ranges::count(ids_, id) != 0) {
        throw PortError(config, "another port has this device already");
      }
      ids_.push_back(id);
    }
  }

  ~DpdkDriver() override {
    close_devices();
    rte_mempool_free(pool_);
  }

  Opened open(const Config& config, Queues queues) override {
    nic_.reset();
    ports_.clear();
    Opened opened{
        .buckets = queues == Queues::kOnePerCore ? common_reta_size(config.planned_cores()) : 0,
        .reta_grace = kRetaGrace,
        .longest_transmission = kLongestTransmission};
    // Stopped devices may still point into the pool, so it is made only once.
    if (pool_ == nullptr) make_pool(config);
    for (std::size_t i = 0; i < configs_.size(); ++i) {
      EthdevPort::Shape shape{.receive_queues = opened.buckets != 0 ? config.planned_cores() : 1,
                              .transmit_queues = config.cores,
                              .buckets = opened.buckets,
                              .pool = pool_,
                              .reads_marks = config.smartnic.has_value()};
      if (is_memif(configs_[i])) {
        shape.receive_queues = shape.transmit_queues = Memif(configs_[i], i).queues;
        shape.shares_sender = true;
      }
      opened.add(ports_.emplace_back(configs_[i], ids_[i], shape));
    }
    try {
      if (config.smartnic) opened.smart_nic = &nic_.emplace(ids_, opened.queues);
    } catch (const std::runtime_error& error) {
      opened.why_no_smart_nic = error.what();
    }
    return opened;
  }

  std::size_t close() override {
    close_devices();
    return pool_ != nullptr ? rte_mempool_in_use_count(pool_) : 0;
  }

  // Only a thread that DPDK knows has a cache of mbufs.
  void enter_thread() override {
    struct Membership {
      Membership() { rte_thread_register(); }
      ~Membership() { rte_thread_unregister(); }
    };
    thread_local const Membership membership;
  }

  bool reshape(const Packet& packet, const Extent& to) override { return reshape_mbuf(packet, to); }
  void release(CoreId /*core*/, const Packet& packet) override {
    rte_pktmbuf_free(static_cast<rte_mbuf*>(packet.buffer));
  }

  bool write_reta(std::span<const RetaEntry> entries) override {
    bool written = true;
    for (EthdevPort& port : ports_) written = port.write_reta(entries) && written;
    return written;
  }

 private:
  std::size_t common_reta_size(std::size_t queues) const {
    std::size_t size = kMaxBuckets;
    for (std::size_t i = 0; i < configs_.size(); ++i) {
      size = std::min(size, EthdevPort::reta_size(configs_[i], ids_[i], queues));
    }
    return size;
  }

  // controller/sizing/wire.py reports this size.
  void make_pool(const Config& config) {
    const std::size_t readers = config.planned_cores();
    const std::size_t threads = std::max(readers, config.scheduling.threads);
    const bool has_nic = std::ranges::any_of(configs_, is_pci);
    std::size_t mbufs =
        has_nic ? config.hold_size + config.cores * config.ring_size : kVirtualPacketsInside;
    mbufs += readers * (config.batch + (config.reframer ? config.reframer->capacity : 0));
    for (const PortConfig& port : configs_) {
      mbufs += readers * port.queue_size + config.cores * EthdevPort::kTransmitDescriptors +
               threads * 2 * kMbufsCachedPerCore;
    }
    pool_ = make_mbuf_pool(mbufs, rte_eth_dev_socket_id(ids_[0]), has_nic);
    if (pool_ == nullptr) {
      throw PortError(configs_[0], fmt::format("cannot make {} packet buffers: {}", mbufs,
                                               rte_strerror(rte_errno)));
    }
  }

  // Some drivers give their mbufs back only here.
  void close_devices() {
    nic_.reset();
    ports_.clear();
    for (const std::uint16_t id : ids_) rte_eth_dev_close(id);
    ids_.clear();
  }

  std::vector<PortConfig> configs_;
  Eal eal_;
  std::vector<std::uint16_t> ids_;
  rte_mempool* pool_ = nullptr;
  std::deque<EthdevPort> ports_;
  std::optional<MarkingNic> nic_;
};

}  // namespace

std::unique_ptr<Driver> dpdk_driver(const std::vector<PortConfig>& ports) {
  return std::make_unique<DpdkDriver>(ports);
}

}  // namespace flowshift
