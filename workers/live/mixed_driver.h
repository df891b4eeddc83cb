#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "workers/live/port.h"

namespace flowshift {

// The ports of several drivers. A packet keeps the buffer of the driver that received it, and is
// copied if it leaves by another's port.
class MixedDriver final : public Driver {
 public:
  // `owners` has the index of each port's driver. The warning that there is no RETA names
  // `reported_port`. `kinds` says what is mixed, such as "DPDK ports and kernel ports".
  MixedDriver(std::vector<std::unique_ptr<Driver>> drivers, std::vector<std::size_t> owners,
              PortConfig reported_port, std::string kinds)
      : drivers_(std::move(drivers)),
        owners_(std::move(owners)),
        reported_port_(std::move(reported_port)),
        kinds_(std::move(kinds)) {}

  Opened open(const Config& config, Queues queues) override;
  std::size_t close() override;
  std::vector<std::string> warnings() const override;

  void enter_thread() override;
  std::size_t transmit(CoreId core, PortId id, Port& port, Batch packets) override;
  bool reshape(const Packet& packet, const Extent& to) override {
    return drivers_[owners_[packet.port]]->reshape(packet, to);
  }
  void release(CoreId core, const Packet& packet) override {
    drivers_[owners_[packet.port]]->release(core, packet);
  }
  bool write_reta(std::span<const RetaEntry> /*entries*/) override { return false; }

  void offer(std::vector<NamedDescriptor>& offered) const override {
    for (const auto& driver : drivers_) driver->offer(offered);
  }
  void stop_at(Nanos time) override {
    for (const auto& driver : drivers_) driver->stop_at(time);
  }
  bool has_stopped() const override { return std::ranges::all_of(drivers_, &Driver::has_stopped); }
  void let_go() override {
    for (const auto& driver : drivers_) driver->let_go();
  }
  void catch_up(Nanos time) override {
    for (const auto& driver : drivers_) driver->catch_up(time);
  }
  void forget_losses() override {
    for (const auto& driver : drivers_) driver->forget_losses();
  }
  void take_over() override {
    for (const auto& driver : drivers_) driver->take_over();
  }

 private:
  std::vector<std::unique_ptr<Driver>> drivers_;
  std::vector<std::size_t> owners_;
  PortConfig reported_port_;
  std::string kinds_;
};

}  // namespace flowshift
