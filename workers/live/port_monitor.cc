#include "workers/live/port_monitor.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <utility>

namespace flowshift {
namespace {

constexpr std::chrono::milliseconds kProbePeriod{20};

}  // namespace

PortMonitor::PortMonitor(std::span<Port* const> ports, std::function<void(PortId)> on_up)
    : ports_(ports.begin(), ports.end()), on_up_(std::move(on_up)) {
  for (Port* port : ports_) {
    findings_.push_back({.link = port->probe()});
    port->set_up(findings_.back().link.state == LinkState::kUp);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  pthread_setname_np(thread_.native_handle(), "ports");
}

PortMonitor::Finding PortMonitor::finding(PortId port) const {
  const std::scoped_lock lock(mutex_);
  return findings_[port];
}

void PortMonitor::run(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  while (!stopped.wait_for(lock, stop, kProbePeriod, [&] { return stop.stop_requested(); })) {
    for (std::size_t port = 0; port < ports_.size(); ++port) probe(port);
  }
}

void PortMonitor::probe(PortId port) {
  LinkStatus link = ports_[port]->probe();
  const bool is_up = link.state == LinkState::kUp;
  const bool has_come_back = is_up && !ports_[port]->is_up();
  ports_[port]->set_up(is_up);
  if (has_come_back) on_up_(port);

  const std::scoped_lock lock(mutex_);
  Finding& finding = findings_[port];
  if (finding.link.state != link.state) ++finding.changes;
  finding.link = std::move(link);
}

}  // namespace flowshift
