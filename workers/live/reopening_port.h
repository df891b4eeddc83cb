#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "workers/live/port.h"

namespace flowshift {

// A port that outlasts its device. When that is gone or asks for a reset, probe() closes it and
// opens it again, while the cores go on with the other ports. The first opening's addresses stay.
class ReopeningPort final : public Port {
 public:
  // It returns a port with as many queues as the first, or throws.
  using Reopen = std::function<std::unique_ptr<Port>()>;

  ReopeningPort(std::unique_ptr<Port> first, std::size_t cores, Reopen reopen);

  void set_number(PortId number) override;
  std::size_t queue_count() const override { return readers_.size(); }
  std::size_t queue_depth() const override { return queue_depth_; }
  bool steers_priority() const override { return steers_priority_; }
  std::uint64_t out_of_order_bit() const override { return out_of_order_bit_; }
  MacAddress mac() const override { return mac_; }
  std::size_t mtu() const override { return mtu_; }

  std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) override;
  std::size_t backlog(QueueId queue) override;
  std::uint64_t take_extra_segments(QueueId queue) override;
  std::size_t transmit(CoreId core, Batch packets) override;
  std::size_t transmit_copies(CoreId core, Batch packets) override;
  bool has_sent_all_but(CoreId core, std::uint64_t recent) override;

  Losses losses(QueueId queue) override;
  Unsent unsent() const override;
  bool is_zero_copy() const override;
  void stop_receiving() override;
  void finish() override;
  std::vector<std::string> warnings() const override;

  LinkStatus probe() override;

  // For the control thread: calls `visitor` with the port, if that is open and a `Concrete`.
  template <typename Concrete>
  void visit(const auto& visitor) const {
    const std::scoped_lock lock(mutex_);
    if (auto* port = dynamic_cast<Concrete*>(port_.get())) visitor(*port);
  }

 private:
  // Of a core, or of a queue's reader.
  struct alignas(kCacheLine) User {
    std::atomic<bool> is_inside{false};
  };

  template <typename Result, typename Call>
  Result use(User& user, Result if_closed, Call call);
  void close();
  void try_to_reopen();

  std::size_t queue_depth_;
  bool steers_priority_;
  std::uint64_t out_of_order_bit_;
  MacAddress mac_;
  std::size_t mtu_;
  Reopen reopen_;

  std::atomic<Port*> for_cores_;  // Null while it is closed.
  std::vector<User> readers_;
  std::vector<User> senders_;

  mutable std::mutex mutex_;  // Between the control thread and the monitor's, for these three.
  std::unique_ptr<Port> port_;
  std::vector<Losses> earlier_losses_;
  Unsent earlier_unsent_;

  LinkStatus while_closed_;
  Nanos next_attempt_ = 0;
};

}  // namespace flowshift
