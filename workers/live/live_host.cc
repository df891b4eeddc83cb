#include "workers/live/live_host.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>

#include "workers/live/linux/linux_control_plane.h"
#include "workers/live/port_map.h"
#include "workers/live/router/router.h"

namespace flowshift {
namespace {

// A port's counters cost a system call or a trip to the NIC, and the control thread looks far more
// often.
constexpr Nanos kAskPeriod = 10 * kMillisecond;

void check_pairs(std::span<Port* const> ports, const Config& config) {
  for (std::size_t chain = 0; chain < config.chains.size(); ++chain) {
    const std::vector<PortId>& pair = config.chains[chain].ports;
    if (!pair.empty() && (pair.size() > 2 || std::ranges::max(pair) >= ports.size())) {
      throw ConfigError(ConfigPath() / "chains" / chain / "ports",
                        "must name one or two of the worker's ports");
    }
  }
}

// An embedded worker has ports that its program has connected to nothing, and those do not count.
void describe_ports(std::span<Port* const> ports, Config& config) {
  config.is_live = true;
  config.ports.resize(std::ranges::count_if(ports, &Port::is_connected));
  for (std::size_t i = 0; i < config.ports.size(); ++i)
    config.ports[i].is_routed = ports[i]->config().is_routed();
}

int open_socket_here(int family, int type) {
  // NOLINTNEXTLINE(bugprone-signed-bitwise): the flags are the kernel's.
  return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

}  // namespace

std::vector<Io*> LiveHost::prepare(Config& config) {
  check_limits(config);
  thread_group_->check(config);
  monitor_.reset();
  reta_.reset();
  snapshots_.clear();
  ios_.clear();
  queues_.clear();
  forwarding_.reset();
  ports_.clear();
  warnings_.clear();

  const Driver::Opened opened = open_ports(config);
  check_pairs(opened.ports, config);
  describe_ports(opened.ports, config);
  choose_forwarding(opened.ports, config);
  cluster_links_ = config.cluster ? forwarding_->join_cluster(opened.ports, config) : nullptr;
  ports_ = opened.ports;
  steered_match_ = config.priority_match;
  smart_nic_ = opened.smart_nic;
  why_no_smart_nic_ = opened.why_no_smart_nic;
  if (once_open_) once_open_();
  config.sends_by_system_call = opened.sends_by_system_call;
  config.toeplitz_shards = opened.buckets != 0 || opened.has_toeplitz_rss;
  config.hold_size = std::min(config.hold_size, std::max(opened.most_held / config.cores, kBatch));
  if (opened.buckets != 0) reta_.emplace(*driver_, opened);
  for (std::size_t queue = 0; queue < opened.queues; ++queue) {
    queues_.emplace_back(queue, ports_);
  }
  std::vector<Io*> ios(config.cores);
  for (std::size_t core = 0; core < config.cores; ++core) {
    ios[core] = &ios_.emplace_back(core, *driver_, opened, *forwarding_, queues_);
  }
  for (const Port* port : ports_) {
    PortStatus& status = snapshots_.emplace_back().status;
    status.name = port->config().name;
    status.queues = port->queue_count();
    status.mtu = port->mtu();
  }
  monitor_.emplace(ports_, [this, nic = opened.smart_nic](PortId port, bool is_up) {
    forwarding_->on_link_change(port, is_up);
    if (nic != nullptr) nic->on_link_change(port, is_up);
  });
  return ios;
}

void LiveHost::choose_forwarding(std::span<Port* const> ports, Config& config) {
  if (ports.empty() || !ports.front()->config().is_routed()) {
    forwarding_ = std::make_unique<PortMap>(ports.size(), config.chains);
    config.open_socket = open_socket_here;
    return;
  }
  NamespaceHelper& helper = namespace_helper_.emplace(ports.front()->config().namespace_helper);
  forwarding_ = std::make_unique<Router>(linux_control_plane(helper, ports), ports.size());
  forwarding_->change_routes(config);
  config.open_socket = [&helper](int family, int type) {
    try {
      return helper.open_socket(family, type).release();
    } catch (const std::exception&) {
      return -1;
    }
  };
}

Driver::Opened LiveHost::open_ports(const Config& config) {
  if (config.planned_cores() == 1) return driver_->open(config, Driver::Queues::kUnsteered);
  try {
    return driver_->open(config, Driver::Queues::kOnePerCore);
  } catch (const NoReta& lack) {
    Driver::Opened opened = driver_->open(config, Driver::Queues::kUnsteered);
    warnings_.push_back(fmt::format("{}; without a RETA, {} them to the cores that own their flows",
                                    lack.what(),
                                    opened.queues == 1 ? "one core receives all packets and passes"
                                                       : "the cores that receive packets pass"));
    return opened;
  }
}

void LiveHost::start(Engine& engine) {
  if (engine.shared_state().config.priority_match != steered_match_) {
    for (InputQueue& queue : queues_) queue.distrust_steering();
  }
  forwarding_->serve(engine.shared_state().config, engine.shared_state().chains);
  std::vector<ThreadIo*> ios;
  ios.reserve(ios_.size());
  for (LiveIo& io : ios_) {
    io.tx_ports().serve(engine.shared_state());
    ios.push_back(&io);
  }
  thread_group_->start(engine, ios);
}

void LiveHost::check_change(const Config& config) const { check_pairs(ports_, config); }

void LiveHost::stop_input() {
  for (Port* port : ports_) port->stop_receiving();
  for (InputQueue& queue : queues_) queue.stop();
}

void LiveHost::halt() {
  thread_group_->halt();
  if (!ios_.empty()) forwarding_->abandon(ios_.front().tx_ports());
  if (monitor_) monitor_->stop();
  for (Port* port : ports_) port->finish();
  ask_ports();
  ports_.clear();
  if (const std::size_t lost = driver_->close(); lost != 0) {
    failure_ = {
        .message = fmt::format(
            "{} packet buffers were never given back, which is a bug in Flowshift or in a plugin",
            lost)};
  }
}

InputStatus LiveHost::input() {
  if (!ports_.empty() && elapsed(last_asked_, now()) >= kAskPeriod) ask_ports();
  InputStatus status{.ended = std::ranges::all_of(queues_, &InputQueue::has_ended),
                     .warnings = warnings_,
                     .failure = failure_ ? failure_ : thread_group_->failure()};
  for (const InputQueue& queue : queues_) status.queues.push_back(queue.status());
  if (forwarding_) status.totals = add_up_tx_ports();
  return status;
}

HostTotals LiveHost::add_up_tx_ports() {
  HostTotals totals;
  std::uint64_t unsent = 0;
  for (std::size_t port = 0; port < snapshots_.size(); ++port) {
    PortStatus status;
    add_departures(port, status);
    totals.packets_out += status.packets_out;
    totals.bytes_out += status.bytes_out;
    unsent += snapshots_[port].unsent.packets;
  }
  for (std::size_t i = 0; i < kDropNames.size(); ++i) {
    const auto reason = static_cast<Drop>(i);
    std::uint64_t count = reason == Drop::kTransmitFull ? unsent : 0;
    for (LiveIo& io : ios_) count += io.tx_ports().dropped(reason);
    // Most reasons mean nothing on a wire.
    if (count != 0)
      (is_local(reason) ? totals.local : totals.dropped).emplace_back(kDropNames[i], count);
  }
  return totals;
}

void LiveHost::add_departures(PortId port, PortStatus& status) {
  for (LiveIo& io : ios_) {
    status.packets_out += io.tx_ports().packets_out(port);
    status.bytes_out += io.tx_ports().bytes_out(port);
    status.tx_dropped += io.tx_ports().refused_by(port);
  }
  // A frame of the worker's own may be among the unsent.
  const Unsent& unsent = snapshots_[port].unsent;
  status.packets_out -= std::min(unsent.packets, status.packets_out);
  status.bytes_out -= std::min(unsent.bytes, status.bytes_out);
  status.tx_dropped += unsent.packets;
}

// The gates of an embedding program have no names, and their state is that program's business.
std::vector<PortStatus> LiveHost::ports() {
  std::vector<PortStatus> all;
  for (std::size_t port = 0; monitor_ && port < snapshots_.size(); ++port) {
    if (snapshots_[port].status.name.empty()) continue;
    PortStatus& status = all.emplace_back(snapshots_[port].status);
    PortMonitor::Finding finding = monitor_->finding(port);
    status.link = std::move(finding.link);
    status.link_changes = finding.changes;
    status.next_hops = forwarding_->next_hops(port);
    for (const InputQueue& queue : queues_) queue.describe(port, status);
    add_departures(port, status);
  }
  return all;
}

void LiveHost::ask_ports() {
  last_asked_ = now();
  for (InputQueue& queue : queues_) queue.count_losses();
  const auto note = [&](const std::vector<std::string>& lines) {
    for (const std::string& line : lines) {
      if (std::ranges::count(warnings_, line) == 0) warnings_.push_back(line);
    }
  };
  note(driver_->warnings());
  if (forwarding_) note(forwarding_->warnings());
  for (std::size_t port = 0; port < ports_.size(); ++port) {
    note(ports_[port]->warnings());
    snapshots_[port].unsent = ports_[port]->unsent();
    snapshots_[port].status.is_zero_copy = ports_[port]->is_zero_copy();
  }
}

}  // namespace flowshift
