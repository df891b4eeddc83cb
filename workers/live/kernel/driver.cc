#include "workers/live/kernel/driver.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "smartnic/xdp_nic.h"
#include "workers/live/kernel/core_pools.h"
#include "workers/live/kernel/socket_port.h"
#include "workers/live/kernel/tap_port.h"
#include "workers/live/kernel/xdp_port.h"
#include "workers/sched/cycle_clock.h"

namespace flowshift {
namespace {

// The kernel reports every completion, so this only keeps a jammed device from stopping hand-offs.
constexpr Nanos kLongestTransmission = kSecond;

struct Device {
  explicit Device(PortConfig port)
      : config(std::move(port)),
        tap(config.type == "tap" ? std::make_unique<TapDevice>(config) : nullptr),
        interface(find_interface(config)) {
    // A lack of privilege is best reported before the worker serves anything.
    try {
      if (!tap) const PacketSocket probe;
    } catch (const std::system_error& error) {
      throw explained(error);
    }
  }

  bool is_xdp() const { return config.type == "af_xdp"; }

  std::unique_ptr<Port> open(const KernelPort::Shared& shared) const try {
    if (tap) return std::make_unique<TapPort>(config, *tap, interface, shared);
    if (is_xdp()) return std::make_unique<XdpPort>(config, interface, shared);
    return std::make_unique<SocketPort>(config, interface, shared);
  } catch (const std::system_error& error) {
    throw explained(error);
  }

  PortError explained(const std::system_error& error) const {
    if (tap || error.code() != std::errc::operation_not_permitted) return {config, error.what()};
    if (is_xdp()) {
      return {
          config,
          "no permission to use XDP; run as root, or with CAP_NET_RAW, CAP_NET_ADMIN and CAP_BPF"};
    }
    return {config, "no permission to open a packet socket; run as root, or with CAP_NET_RAW"};
  }

  PortConfig config;
  std::unique_ptr<TapDevice> tap;
  Interface interface;
};

class KernelDriver final : public Driver {
 public:
  KernelDriver(const std::vector<PortConfig>& configs, const ArenaConfig& arena) : pools_(arena) {
    const auto index_of = [](const Device& device) { return device.interface.index; };
    for (const PortConfig& config : configs) {
      if (std::ranges::count(devices_, index_of(devices_.emplace_back(config)), index_of) > 1) {
        throw PortError(config, "another port has this device already");
      }
    }
  }

  Opened open(const Config& config, Queues queues) override {
    close();
    const std::string why_no_nic =
        config.smartnic ? make_nic(config, *config.smartnic, queues) : "";
    if (queues == Queues::kOnePerCore) make_reta(config);
    const KernelPort::Shared shared{.pools = &pools_.all(),
                                    .reta = reta_.get(),
                                    .queues = reta_ ? config.planned_cores() : 1,
                                    .mtu = common_mtu(),
                                    .epoch = read_clock(CLOCK_REALTIME),
                                    .nic = nic_.get(),
                                    .priority_program = make_priority_program(config)};
    pools_.open(config, KernelPort::longest_frame(shared.mtu));

    Opened opened{.buckets = reta_ ? reta_->size() : 0,
                  .longest_transmission = kLongestTransmission,
                  .sends_by_system_call = true,
                  .smart_nic = nic_.get(),
                  .why_no_smart_nic = why_no_nic};
    for (const Device& device : devices_) opened.add(*ports_.emplace_back(device.open(shared)));
    return opened;
  }

  std::size_t close() override {
    ports_.clear();
    priority_program_.reset();
    reta_.reset();
    nic_.reset();
    return pools_.close();
  }

  void release(CoreId core, const Packet& packet) override {
    pools_[core].give_back(static_cast<BufferPool::Buffer*>(packet.buffer));
  }

  std::vector<std::string> warnings() const override { return pools_.warnings(); }

  bool write_reta(std::span<const RetaEntry> entries) override { return reta_->write(entries); }

 private:
  // A router has to see a frame to tell its sender that it is too long.
  std::size_t common_mtu() const {
    const auto mtus =
        devices_ | std::views::transform([](const Device& each) { return each.interface.mtu; });
    return devices_.front().config.is_routed() ? std::ranges::max(mtus) : std::ranges::min(mtus);
  }

  // Returns why there is none, if so.
  std::string make_nic(const Config& config, const SmartNicConfig& settings, Queues queues) try {
    const bool steers = queues == Queues::kOnePerCore;
    std::vector<XdpNic::Device> devices;
    for (const Device& device : devices_) {
      if (device.tap || device.is_xdp()) return device.config.says("XDP needs the type af_packet");
      if (settings.offload && steers && device.interface.receive_queues < config.cores) {
        return device.config.says("the card needs a receive queue for each core; see `ethtool -L`");
      }
      devices.push_back({.port = device.config, .interface = device.interface});
    }
    auto nic = std::make_unique<XdpNic>(std::move(devices), settings, steers ? config.shards : 0);
    nic->attach();
    nic_ = std::move(nic);
    return {};
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::operation_not_permitted ||
        error.code() == std::errc::permission_denied) {
      return "XDP needs root, or CAP_NET_ADMIN, CAP_BPF and CAP_PERFMON";
    }
    return std::string(settings.offload ? "the card" : "the driver") + " takes no XDP program (" +
           error.what() + ")";
  }

  // One table serves all ports, and with a bucket for each shard a move writes a single entry.
  void make_reta(const Config& config) {
    for (const Device& device : devices_) {
      if (device.is_xdp()) throw NoReta(device.config, "af_xdp leaves steering to the device");
      if (device.tap && !device.tap->can_have_many_queues()) {
        throw NoReta(device.config, "the tap was made without `multi_queue`");
      }
    }
    const PortConfig& first = devices_.front().config;
    try {
      reta_ = nic_ ? nic_->make_reta() : std::make_unique<BpfReta>(config.shards);
    } catch (const std::system_error& error) {
      const bool refused = error.code() == std::errc::operation_not_permitted;
      throw NoReta(first, refused ? "steering needs root or CAP_BPF" : error.what());
    }
    if (!reta_->write(even_reta(config.shards, config.planned_cores()))) {
      throw NoReta(first, "cannot write to an eBPF map");
    }
  }

  // Null if there can be none. The engine then sheds regular packets in an overload instead.
  const FileDescriptor* make_priority_program(const Config& config) try {
    const std::optional<PriorityPorts> ports = PriorityPorts::of(config);
    if (!ports || nic_) return nullptr;
    return &priority_program_.emplace(
        reta_ ? reta_->program_with_priority(*ports, config.planned_cores())
              : BpfReta(1).program_with_priority(*ports, 1));
  } catch (const std::system_error&) {
    return nullptr;
  }

  std::deque<Device> devices_;
  std::unique_ptr<XdpNic> nic_;
  std::unique_ptr<BpfReta> reta_;
  std::optional<FileDescriptor> priority_program_;
  CorePools pools_;
  std::vector<std::unique_ptr<Port>> ports_;
};

}  // namespace

std::unique_ptr<Driver> kernel_driver(const std::vector<PortConfig>& ports,
                                      const ArenaConfig& arena) {
  return std::make_unique<KernelDriver>(ports, arena);
}

}  // namespace flowshift
