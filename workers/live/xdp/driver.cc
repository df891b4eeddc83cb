#include "workers/live/xdp/driver.h"

#include <fmt/core.h>

#include <algorithm>

#include "workers/bpf/bpf.h"
#include "workers/bpf/redirect.bpf.h"
#include "workers/live/kernel/devices.h"
#include "workers/live/reopening_port.h"
#include "workers/live/xdp/xdp_port.h"

namespace flowshift {
namespace {

// The UMEM is locked in memory, so it has far fewer buffers than the default hold_size. Without a
// RETA, no hand-off holds packets for long.
constexpr std::size_t kXdpPacketsHeld = 16'384;

class XdpDriver final : public Driver {
 public:
  explicit XdpDriver(const std::vector<PortConfig>& configs) {
    for (const PortConfig& config : configs) add(config);
  }

  Opened open(const Config& config, Queues queues) override {
    close();
    if (queues == Queues::kOnePerCore)
      throw NoReta(devices_.front().port,
                   "the worker cannot steer an af_xdp port's packets to queues");
    cores_ = config.cores;
    const std::vector<int>& first = devices_.front().port.inherited;
    umem_ = first.size() <= kSockets
                ? std::make_unique<Umem>(buffers_for(config), cores_)
                : std::make_unique<Umem>(FileDescriptor::copy_of(first[kBuffers]),
                                         FileDescriptor::copy_of(first[kBorrowers]), cores_);
    if (umem_->buffers() < buffers_for(config)) {
      throw PortError(devices_.front().port,
                      "an upgrade cannot add buffers for more cores or larger rings; restart the "
                      "worker instead");
    }
    Opened opened{.longest_transmission = kLongestKernelTransmission,
                  .sends_by_system_call = true,
                  .most_held = kXdpPacketsHeld};
    nic_ = attach_smart_nic(devices_, config, 0, opened);
    redirects_.resize(devices_.size());
    for (std::size_t i = 0; i < devices_.size(); ++i) {
      opened.add(*ports_.emplace_back(std::make_unique<ReopeningPort>(
          open_port(i, devices_[i].interface), cores_, [this, i] { return reopen(i); })));
      devices_[i].port.inherited.clear();
    }
    return opened;
  }

  std::size_t close() override {
    ports_.clear();
    redirects_.clear();
    nic_.reset();
    const std::size_t lost = umem_ ? umem_->count_lost() : 0;
    umem_.reset();
    return lost;
  }

  void release(CoreId core, const Packet& packet) override {
    umem_->give_back(core, umem_->address_of(static_cast<std::uint8_t*>(packet.buffer)));
  }

  bool write_reta(std::span<const RetaEntry> /*entries*/) override { return false; }

  // A queue has only one socket, so the two workers share those, and their UMEM.
  void offer(std::vector<NamedDescriptor>& offered) const override {
    for (std::size_t i = 0; i < ports_.size() && !nic_; ++i) {
      ports_[i]->visit<XdpPort>([&](const XdpPort& port) {
        const auto& [program, sockets, link] = redirects_[i];
        std::vector all{umem_->file(), umem_->borrowers_file(), program.get(), sockets.get(),
                        link.get()};
        for (const XdpSocket& socket : port.sockets()) all.push_back(socket.descriptor());
        for (const int each : all)
          offered.push_back({.name = port.config().offered_name(), .number = each});
      });
    }
  }
  void let_go() override {
    for (const auto& port : ports_) port->visit<XdpPort>(std::mem_fn(&XdpPort::let_go));
    umem_->let_go();
  }
  void forget_losses() override {
    for (const auto& port : ports_) port->visit<XdpPort>(std::mem_fn(&XdpPort::forget_losses));
  }
  void take_over() override {
    if (umem_->is_ours()) return;
    umem_->take_over();
    for (const auto& port : ports_) port->visit<XdpPort>(std::mem_fn(&XdpPort::take_over));
  }

 private:
  // The places of a port's descriptors in that offer.
  enum Offered : std::uint8_t { kBuffers, kBorrowers, kProgram, kMap, kLink, kSockets };

  // The program that gives a device's frames to its sockets, where no SmartNIC's does.
  struct Redirect {
    FileDescriptor program{-1};
    FileDescriptor sockets{-1};
    FileDescriptor link{-1};
  };

  // A lack of privilege is best reported before the worker serves anything.
  void add(const PortConfig& config) try {
    add_device(devices_, config);
    constexpr std::size_t kLargestMtu = Umem::kLongestFrame - longest_frame(0);
    if (const std::size_t mtu = devices_.back().interface.mtu; mtu > kLargestMtu) {
      throw PortError(config,
                      fmt::format("af_xdp takes an MTU of at most {}, not {}", kLargestMtu, mtu));
    }
    const PacketSocket probe(config);
  } catch (const std::system_error& error) {
    throw explained(config, error);
  }

  std::size_t buffers_for(const Config& config) const {
    std::size_t buffers =
        kXdpPacketsHeld + config.cores * (config.ring_size + Umem::kCachedPerCore);
    for (const auto& [port, interface] : devices_) {
      buffers += interface.receive_queues * port.queue_size +
                 std::min(interface.receive_queues, config.cores) * 2 * XdpSocket::kTransmitSlots;
    }
    return buffers;
  }

  // Returns the map of its sockets.
  int attach_redirect(std::size_t index, int interface) {
    Redirect& redirect = redirects_[index];
    if (const std::vector<int>& inherited = devices_[index].port.inherited; !inherited.empty()) {
      redirect = {.program = FileDescriptor::copy_of(inherited[kProgram]),
                  .sockets = FileDescriptor::copy_of(inherited[kMap]),
                  .link = FileDescriptor::copy_of(inherited[kLink])};
      return redirect.sockets.get();
    }
    if (redirect.program.get() < 0) {
      bpf::Object object(bpf::kRedirectObject);
      object.load();
      redirect.program = object.program("redirect_to_socket");
      redirect.sockets = object.map("sockets");
    }
    redirect.link = FileDescriptor(-1);
    redirect.link = bpf::attach_xdp(redirect.program, interface);
    return redirect.sockets.get();
  }

  std::unique_ptr<Port> open_port(std::size_t index, const Interface& interface) {
    const XdpNic::Device& device = devices_[index];
    const std::span inherited(device.port.inherited);
    if (umem_->is_ours() ? !inherited.empty() : inherited.size() <= kSockets)
      throw PortError(device.port, "an upgrade needs all af_xdp ports to be open");
    try {
      const XdpPort::Setting setting{
          .umem = umem_.get(),
          .borrower = static_cast<std::uint8_t>(index + 1),
          .socket_map = nic_ ? nic_->socket_map(index) : attach_redirect(index, interface.index),
          .has_shims = nic_ != nullptr,
          .queues = std::min(device.interface.receive_queues, kMaxCores),
          .cores = cores_,
          .mtu = common_mtu(devices_),
          .inherited_sockets = inherited.empty() ? inherited : inherited.subspan(kSockets)};
      return std::make_unique<XdpPort>(device.port, interface, setting);
    } catch (const std::system_error& error) {
      throw explained(device.port, error);
    }
  }

  std::unique_ptr<Port> reopen(std::size_t index) {
    prepare_device(devices_[index].port);
    const Interface interface = find_again(devices_[index]);
    if (nic_) nic_->attach_again(index, interface.index);
    return open_port(index, interface);
  }

  std::vector<XdpNic::Device> devices_;
  std::size_t cores_ = 0;
  std::unique_ptr<Umem> umem_;
  std::unique_ptr<XdpNic> nic_;
  std::vector<Redirect> redirects_;
  std::vector<std::unique_ptr<ReopeningPort>> ports_;
};

}  // namespace

std::unique_ptr<Driver> xdp_driver(const std::vector<PortConfig>& ports) {
  return std::make_unique<XdpDriver>(ports);
}

}  // namespace flowshift
