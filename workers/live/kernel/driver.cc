#include "workers/live/kernel/driver.h"

#include "workers/live/kernel/core_pools.h"
#include "workers/live/kernel/devices.h"
#include "workers/live/kernel/socket_port.h"
#include "workers/live/kernel/tap_port.h"
#include "workers/live/reopening_port.h"

namespace flowshift {
namespace {

class KernelDriver final : public Driver {
 public:
  KernelDriver(const std::vector<PortConfig>& configs, const ArenaConfig& arena) : pools_(arena) {
    for (const PortConfig& config : configs) add(config);
  }

  Opened open(const Config& config, Queues queues) override {
    close();
    const bool steers = queues == Queues::kOnePerCore;
    Opened opened{.longest_transmission = kLongestKernelTransmission, .sends_by_system_call = true};
    nic_ = attach_smart_nic(devices_, config, steers ? config.shards : 0, opened);
    if (steers) make_reta(config);
    const std::size_t queue_count = steers ? config.planned_cores() : 1;
    const bool steers_priority = !nic_ && steer_priority(config, queue_count);
    shared_ = {.pools = &pools_.all(),
               .reta = reta_.get(),
               .steers = steers,
               .steers_priority = steers_priority,
               .queues = queue_count,
               .mtu = common_mtu(devices_),
               .epoch = read_clock(CLOCK_REALTIME),
               .nic = nic_.get()};
    pools_.open(config, longest_frame(shared_.mtu));

    opened.buckets = steers ? reta_->size() : 0;
    for (std::size_t i = 0; i < devices_.size(); ++i) {
      opened.add(*ports_.emplace_back(std::make_unique<ReopeningPort>(
          open_port(i, devices_[i].interface), config.cores, [this, i] { return reopen(i); })));
    }
    return opened;
  }

  std::size_t close() override {
    ports_.clear();
    reta_.reset();
    nic_.reset();
    return pools_.close();
  }

  void release(CoreId core, const Packet& packet) override { pools_.release(core, packet); }

  std::vector<std::string> warnings() const override { return pools_.warnings(); }

  bool write_reta(std::span<const RetaEntry> entries) override { return reta_->write(entries); }

  // A tap's queues are shared. Packet sockets are not.
  void offer(std::vector<NamedDescriptor>& offered) const override {
    for (std::size_t i = 0; i < ports_.size(); ++i) {
      ports_[i]->visit<TapPort>([&](const TapPort& port) {
        for (std::size_t queue = 0; queue < taps_[i]->queue_count(); ++queue)
          offered.push_back(
              {.name = port.config().offered_name(), .number = taps_[i]->descriptor(queue)});
      });
    }
  }
  void stop_at(Nanos time) override {
    for_sockets([&](SocketPort& port) { port.stop_at(time); });
  }
  bool has_stopped() const override {
    bool have_all = true;
    for_sockets([&](const SocketPort& port) { have_all &= port.has_stopped(); });
    return have_all;
  }
  void let_go() override {
    for (const auto& tap : taps_) {
      if (tap) tap->let_go();
    }
  }
  void catch_up(Nanos time) override {
    if (!timestamps_) timestamps_ = ask_for_timestamps();
    for_sockets([&](SocketPort& port) { port.catch_up(time); });
  }
  void forget_losses() override {
    for_sockets([](SocketPort& port) { port.forget_losses(); });
  }
  void take_over() override {
    stop_at(kNever);
    timestamps_.reset();
    for (std::size_t i = 0; i < ports_.size(); ++i)
      ports_[i]->visit<TapPort>([&](const TapPort& /*port*/) { taps_[i]->take_over(); });
  }

 private:
  void for_sockets(const std::function<void(SocketPort&)>& visitor) const {
    for (const auto& port : ports_) port->visit<SocketPort>(visitor);
  }

  // While any socket asks, the kernel stamps a frame as it arrives. Otherwise each packet socket
  // reads the clock for itself, and two workers could disagree about whose the frame is.
  static FileDescriptor ask_for_timestamps() {
    FileDescriptor asker(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    const int yes = 1;
    setsockopt(asker.get(), SOL_SOCKET, SO_TIMESTAMP, &yes, sizeof(yes));
    return asker;
  }

  // A lack of privilege is best reported before the worker serves anything.
  void add(const PortConfig& config) try {
    const bool is_tap = config.type == "tap";
    taps_.push_back(is_tap ? std::make_unique<TapDevice>(config) : nullptr);
    guards_.emplace_back(-1);
    add_device(devices_, config);
    if (!is_tap) const PacketSocket probe(config);
  } catch (const std::system_error& error) {
    throw explained(config, error);
  }

  std::unique_ptr<Port> open_port(std::size_t index, const Interface& interface) const {
    const PortConfig& config = devices_[index].port;
    try {
      if (taps_[index]) return std::make_unique<TapPort>(config, *taps_[index], interface, shared_);
      return std::make_unique<SocketPort>(config, interface, shared_);
    } catch (const std::system_error& error) {
      throw explained(config, error);
    }
  }

  std::unique_ptr<Port> reopen(std::size_t index) {
    const XdpNic::Device& device = devices_[index];
    if (taps_[index]) taps_[index]->open_again(device.interface.mtu);
    const Interface interface = find_again(device);
    guards_[index] = prepare_device(device.port);
    if (nic_) nic_->attach_again(index, interface.index);
    return open_port(index, interface);
  }

  // One table serves all ports, and with a bucket for each shard a move writes a single entry.
  void make_reta(const Config& config) {
    for (std::size_t i = 0; i < devices_.size(); ++i) {
      if (taps_[i] && !taps_[i]->can_have_many_queues())
        throw NoReta(devices_[i].port, "the tap was made without `multi_queue`");
    }
    const PortConfig& first = devices_.front().port;
    try {
      reta_ = nic_ ? nic_->make_reta() : std::make_unique<BpfReta>(config.shards);
    } catch (const std::system_error& error) {
      const bool refused = error.code() == std::errc::operation_not_permitted;
      throw NoReta(first,
                   refused ? "steering packets to queues needs root or CAP_BPF" : error.what());
    }
    if (!reta_->write(even_reta(config.shards, config.planned_cores()))) {
      throw NoReta(first, "cannot write to an eBPF map");
    }
  }

  // False if it cannot. The engine then sheds regular packets in an overload instead.
  bool steer_priority(const Config& config, std::size_t queues) try {
    const std::optional<PriorityPorts> ports = PriorityPorts::of(config);
    if (!ports) return false;
    if (!reta_) reta_ = std::make_unique<BpfReta>(1);
    reta_->steer_priority(*ports, queues);
    return true;
  } catch (const std::system_error&) {
    return false;
  }

  // By port.
  std::vector<XdpNic::Device> devices_;
  std::vector<std::unique_ptr<TapDevice>> taps_;
  std::vector<FileDescriptor> guards_;

  std::unique_ptr<XdpNic> nic_;
  std::unique_ptr<BpfReta> reta_;
  CorePools pools_;
  KernelPort::Shared shared_{};
  std::vector<std::unique_ptr<ReopeningPort>> ports_;
  std::optional<FileDescriptor> timestamps_;
};

}  // namespace

std::unique_ptr<Driver> kernel_driver(const std::vector<PortConfig>& ports,
                                      const ArenaConfig& arena) {
  return std::make_unique<KernelDriver>(ports, arena);
}

}  // namespace flowshift
