#include "workers/live/reopening_port.h"

#include <thread>
#include <utility>

namespace flowshift {
namespace {

constexpr Nanos kReopenPeriod = 200 * kMillisecond;

}  // namespace

ReopeningPort::ReopeningPort(std::unique_ptr<Port> first, std::size_t cores, Reopen reopen)
    : Port(first->config()),
      queue_depth_(first->queue_depth()),
      steers_priority_(first->steers_priority()),
      out_of_order_bit_(first->out_of_order_bit()),
      mac_(first->mac()),
      mtu_(first->mtu()),
      reopen_(std::move(reopen)),
      for_cores_(first.get()),
      readers_(first->queue_count()),
      senders_(cores),
      port_(std::move(first)),
      earlier_losses_(readers_.size()) {}

void ReopeningPort::set_number(PortId number) {
  const std::scoped_lock lock(mutex_);
  Port::set_number(number);
  if (port_) port_->set_number(number);
}

// Either close() sees that the user is inside, or the user sees that the port is closed.
template <typename Result, typename Call>
Result ReopeningPort::use(User& user, Result if_closed, Call call) {
  user.is_inside = true;
  Port* const port = for_cores_;
  const Result result = port != nullptr ? call(*port) : if_closed;
  user.is_inside.store(false, std::memory_order_release);
  return result;
}

std::size_t ReopeningPort::receive(CoreId core, QueueId queue, std::span<Packet> packets,
                                   Nanos now) {
  return use<std::size_t>(readers_[queue], 0,
                          [&](Port& port) { return port.receive(core, queue, packets, now); });
}

std::size_t ReopeningPort::backlog(QueueId queue) {
  return use<std::size_t>(readers_[queue], 0, [&](Port& port) { return port.backlog(queue); });
}

std::uint64_t ReopeningPort::take_extra_segments(QueueId queue) {
  return use<std::uint64_t>(readers_[queue], 0,
                            [&](Port& port) { return port.take_extra_segments(queue); });
}

std::size_t ReopeningPort::transmit(CoreId core, Batch packets) {
  return use<std::size_t>(senders_[core], 0,
                          [&](Port& port) { return port.transmit(core, packets); });
}

std::size_t ReopeningPort::transmit_copies(CoreId core, Batch packets) {
  return use<std::size_t>(senders_[core], 0,
                          [&](Port& port) { return port.transmit_copies(core, packets); });
}

bool ReopeningPort::has_sent_all_but(CoreId core, std::uint64_t recent) {
  return use(senders_[core], true, [&](Port& port) { return port.has_sent_all_but(core, recent); });
}

Losses ReopeningPort::losses(QueueId queue) {
  const std::scoped_lock lock(mutex_);
  Losses all = earlier_losses_[queue];
  if (port_) all += port_->losses(queue);
  return all;
}

Unsent ReopeningPort::unsent() const {
  const std::scoped_lock lock(mutex_);
  Unsent all = earlier_unsent_;
  if (port_) all += port_->unsent();
  return all;
}

bool ReopeningPort::is_zero_copy() const {
  const std::scoped_lock lock(mutex_);
  return port_ && port_->is_zero_copy();
}

void ReopeningPort::stop_receiving() {
  const std::scoped_lock lock(mutex_);
  if (port_) port_->stop_receiving();
}

void ReopeningPort::finish() {
  const std::scoped_lock lock(mutex_);
  if (port_) port_->finish();
}

std::vector<std::string> ReopeningPort::warnings() const {
  const std::scoped_lock lock(mutex_);
  return port_ ? port_->warnings() : std::vector<std::string>{};
}

LinkStatus ReopeningPort::probe() {
  if (!port_ && read_clock(CLOCK_MONOTONIC) >= next_attempt_) try_to_reopen();
  if (!port_) return while_closed_;
  LinkStatus link = port_->probe();
  if (link.state == LinkState::kGone || link.state == LinkState::kResetting) {
    while_closed_ = link;
    close();
  }
  return link;
}

void ReopeningPort::close() {
  set_up(false);
  for_cores_ = nullptr;
  for (const std::vector<User>* users : {&readers_, &senders_}) {
    for (const User& user : *users) {
      while (user.is_inside) std::this_thread::yield();
    }
  }
  std::unique_ptr<Port> closing;  // It is destroyed outside the lock, which may take long.
  const std::scoped_lock lock(mutex_);
  closing = std::move(port_);
  closing->finish();
  for (std::size_t queue = 0; queue < readers_.size(); ++queue) {
    earlier_losses_[queue] += closing->losses(queue);
    earlier_losses_[queue].missed += closing->backlog(queue);
  }
  earlier_unsent_ += closing->unsent();
}

void ReopeningPort::try_to_reopen() try {
  std::unique_ptr<Port> port = reopen_();
  const std::scoped_lock lock(mutex_);
  port->set_number(number());
  port_ = std::move(port);
  for_cores_ = port_.get();
} catch (const std::exception& error) {
  const auto* of_port = dynamic_cast<const PortError*>(&error);
  while_closed_.cause = of_port != nullptr ? of_port->cause() : error.what();
  next_attempt_ = read_clock(CLOCK_MONOTONIC) + kReopenPeriod;
}

}  // namespace flowshift
