#include "modules/bess/port_source.h"

#include <stdexcept>

#include "port.h"

namespace flowshift::in_bess {
namespace {

class PortSource final : public embedded::Source {
 public:
  PortSource(const Module& user, ::Port& port, queue_t queue)
      : user_(reinterpret_cast<const module*>(&user)), port_(&port), queue_(queue) {
    if (port.AcquireQueues(user_, PACKET_DIR_INC, &queue_, 1) < 0) {
      throw std::invalid_argument("'ports': another module reads queue " + std::to_string(queue) +
                                  " of " + port.name());
    }
    dropped_before_ = dropped();
  }
  PortSource(const PortSource&) = delete;
  PortSource& operator=(const PortSource&) = delete;
  ~PortSource() override { port_->ReleaseQueues(user_, PACKET_DIR_INC, &queue_, 1); }

  std::size_t receive(rte_mbuf** mbufs, std::size_t most) override {
    if (!port_->conf().admin_up) return 0;
    auto** packets = reinterpret_cast<bess::Packet**>(mbufs);
    // BESS's drivers expect to be asked for no more than its own burst.
    constexpr int kBurst = bess::PacketBatch::kMaxBurst;
    int count = 0;
    for (int last = kBurst; last == kBurst && count < static_cast<int>(most); count += last) {
      const int wanted = std::min(kBurst, static_cast<int>(most) - count);
      last = port_->RecvPackets(queue_, packets + count, wanted);
    }
    if ((port_->GetFlags() & DRIVER_FLAG_SELF_INC_STATS) == 0) {
      QueueStats& stats = port_->queue_stats[PACKET_DIR_INC][queue_];
      stats.packets += count;
      std::uint64_t bytes = 0;
      for (int i = 0; i < count; ++i) bytes += packets[i]->total_len();
      stats.bytes += bytes;
    }
    return count;
  }

  std::size_t capacity() const override { return port_->rx_queue_size(); }
  std::uint64_t missed() override { return std::max(dropped(), dropped_before_) - dropped_before_; }

 private:
  // A port has one count for all its queues, so the first reports it.
  std::uint64_t dropped() { return queue_ == 0 ? port_->GetPortStats().inc.dropped : 0; }

  const module* user_;
  ::Port* port_;
  queue_t queue_;
  std::uint64_t dropped_before_ = 0;
};

}  // namespace

std::shared_ptr<embedded::Source> read_port(const Module& user, const std::string& port,
                                            std::uint32_t queue) {
  const auto found = PortBuilder::all_ports().find(port);
  if (found == PortBuilder::all_ports().end()) {
    throw std::invalid_argument("'ports': no port is named " + port);
  }
  if (queue >= found->second->num_rx_queues()) {
    throw std::invalid_argument("'qid': " + port + " has no receive queue " +
                                std::to_string(queue));
  }
  return std::make_shared<PortSource>(user, *found->second, queue);
}

}  // namespace flowshift::in_bess
