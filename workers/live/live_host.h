#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "workers/host/host.h"
#include "workers/live/input_queue.h"
#include "workers/live/linux/namespace_helper.h"
#include "workers/live/live_io.h"
#include "workers/live/port.h"
#include "workers/live/port_monitor.h"
#include "workers/live/threaded_reta.h"
#include "workers/sched/thread_group.h"

namespace flowshift {

// Runs the engine on real threads, between network ports.
class LiveHost final : public Host {
 public:
  // `once_open` is called as soon as the ports are open, and before any thread of the host begins.
  LiveHost(std::unique_ptr<Driver> driver, ThreadGroup& thread_group,
           std::function<void()> once_open = {})
      : driver_(std::move(driver)),
        thread_group_(&thread_group),
        once_open_(std::move(once_open)) {}

  std::vector<Io*> prepare(Config& config) override;
  std::size_t queue_count() const override { return queues_.size(); }
  Reta* reta() override { return reta_ ? &*reta_ : nullptr; }
  SmartNic* smart_nic() override { return smart_nic_; }
  ClusterLinks* cluster_links() override { return cluster_links_; }
  std::string why_no_smart_nic() const override { return why_no_smart_nic_; }
  std::optional<Hop> hop_for(const Tuple4& before, const Tuple4& after) override {
    return forwarding_->hop_for(before, after);
  }
  void start(Engine& engine) override;
  void stop_input() override;
  void halt() override;

  void check_change(const Config& config) const override;
  void change_routes(const Config& config) override { forwarding_->change_routes(config); }
  void suspend() override { thread_group_->halt(); }
  void resume(Engine& engine) override { start(engine); }

  void offer(std::vector<NamedDescriptor>& offered) const override {
    driver_->offer(offered);
    forwarding_->offer(offered);
  }
  void stop_at(Nanos time) override { driver_->stop_at(time); }
  bool has_stopped() const override { return driver_->has_stopped(); }
  void let_go() override {
    forwarding_->abandon(ios_.front().tx_ports());
    driver_->let_go();
  }
  void catch_up(Nanos time) override {
    driver_->catch_up(time);
    forwarding_->await_routes();
  }
  void forget_losses() override { driver_->forget_losses(); }
  void take_over() override { driver_->take_over(); }

  InputStatus input() override;
  std::vector<PortStatus> ports() override;
  std::vector<Gauge> gauges() override { return forwarding_->gauges(); }
  Nanos now() const override { return CycleClock::calibrated().now(); }
  double cycles_per_ns() const override { return CycleClock::calibrated().cycles_per_ns(); }

 private:
  Driver::Opened open_ports(const Config& config);
  void choose_forwarding(std::span<Port* const> ports, Config& config);
  void ask_ports();
  HostTotals add_up_tx_ports();
  void add_departures(PortId port, PortStatus& status);

  std::unique_ptr<Driver> driver_;
  ThreadGroup* thread_group_;
  std::function<void()> once_open_;
  std::vector<Port*> ports_;   // While they are open.
  std::string steered_match_;  // The priority class when they were opened.
  std::optional<ThreadedReta> reta_;
  SmartNic* smart_nic_ = nullptr;
  std::string why_no_smart_nic_;
  std::optional<NamespaceHelper> namespace_helper_;  // On a routed hop.
  std::unique_ptr<Forwarding> forwarding_;
  ClusterLinks* cluster_links_ = nullptr;
  std::deque<InputQueue> queues_;
  std::deque<LiveIo> ios_;
  std::optional<PortMonitor> monitor_;

  // What the ports said when they were last asked. It outlasts them.
  struct PortSnapshot {
    PortStatus status;
    Unsent unsent;
  };

  Nanos last_asked_ = 0;
  std::vector<PortSnapshot> snapshots_;
  std::vector<std::string> warnings_;
  std::optional<Failure> failure_;
};

}  // namespace flowshift
