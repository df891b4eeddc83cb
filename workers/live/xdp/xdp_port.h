#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "workers/live/kernel/device_losses.h"
#include "workers/live/kernel/interface.h"
#include "workers/live/shared_sender.h"
#include "workers/live/xdp/xdp_socket.h"

namespace flowshift {

// An `af_xdp` port: a socket on each receive queue of the device. A program that is attached
// already gives them every frame, before the kernel's stack sees it.
class XdpPort final : public Port {
 public:
  struct Setting {
    Umem* umem;
    std::uint8_t borrower;  // See Umem::lend().
    int socket_map;         // The program's.
    bool has_shims;         // The program is a SmartNIC's.
    std::size_t queues;     // The engine's. Each reads every so many of the device's.
    std::size_t cores;
    std::size_t mtu;                         // Of the frames that it takes in.
    std::span<const int> inherited_sockets;  // By the device's queue, or none.
  };

  // Throws std::system_error.
  XdpPort(PortConfig config, const Interface& interface, const Setting& setting);
  ~XdpPort() override;

  std::size_t queue_count() const override { return readings_.size(); }
  std::size_t queue_depth() const override {
    return config().queue_size * ((sockets_.size() - 1) / queue_count() + 1);
  }
  MacAddress mac() const override { return interface_.mac; }
  std::size_t mtu() const override { return interface_.mtu; }

  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) override;
  std::size_t backlog(QueueId queue) override;
  std::size_t transmit(CoreId core, Batch packets) override;
  std::size_t transmit_copies(CoreId core, Batch packets) override;
  bool has_sent_all_but(CoreId core, std::uint64_t recent) override;

  Losses losses(QueueId queue) override;
  Unsent unsent() const override;
  bool is_zero_copy() const override { return is_zero_copy_; }
  void stop_receiving() override { device_losses_.refresh(); }
  void finish() override;
  std::vector<std::string> warnings() const override;
  LinkStatus probe() override;

  // See PortHandover.
  const std::deque<XdpSocket>& sockets() const { return sockets_; }
  void let_go();
  void forget_losses();
  void take_over();

 private:
  // A queue's reader writes it.
  struct alignas(kCacheLine) Reading {
    std::vector<XdpSocket*> sockets;
    std::size_t first_socket = 0;
    std::uint64_t next_number = first_packet_number();
    Counter too_long;
  };

  void open_sockets();
  void close_sockets();
  // False if the frame is dropped.
  bool describe(CoreId core, QueueId queue, const xdp_desc& frame, Nanos now, Packet& packet);
  SharedSender<XdpSocket::Sender>& sender_of(CoreId core) {
    return senders_[core % senders_.size()];
  }

  Interface interface_;
  Setting setting_;
  PacketSocket promiscuous_socket_;
  DeviceControl control_;
  DeviceLosses device_losses_;
  std::deque<XdpSocket> sockets_;
  std::vector<Reading> readings_;
  std::deque<SharedSender<XdpSocket::Sender>> senders_;
  bool is_zero_copy_ = false;
  Nanos queues_checked_ = 0;
};

}  // namespace flowshift
