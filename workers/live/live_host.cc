#include "workers/live/live_host.h"

#include <fmt/core.h>

#include <algorithm>

namespace flowshift {
namespace {

// A port's counters cost a system call or a trip to the NIC, and the agent looks far more often.
constexpr Nanos kAskPeriod = 10 * kMillisecond;

}  // namespace

std::vector<Io*> LiveHost::prepare(Config& config) {
  check_limits(config);
  crew_->check(config.cores);
  reta_.reset();
  ios_.clear();
  queues_.clear();
  ports_.clear();
  warnings_.clear();

  const Driver::Opened opened = open_ports(config);
  ports_ = opened.ports;
  config.toeplitz_shards = opened.buckets != 0;
  if (opened.buckets != 0) reta_.emplace(*driver_, opened.buckets, opened.reta_grace);
  for (std::size_t queue = 0; queue < (reta_ ? config.cores : opened.queues); ++queue) {
    queues_.emplace_back(queue, ports_);
  }
  std::vector<Io*> ios(config.cores);
  for (std::size_t core = 0; core < config.cores; ++core) {
    ios[core] = &ios_.emplace_back(core, *driver_, opened, queues_);
  }
  return ios;
}

Driver::Opened LiveHost::open_ports(const Config& config) {
  try {
    if (config.cores > 1) return driver_->open(config, Driver::Queues::kOnePerCore);
  } catch (const NoReta& lack) {
    warnings_.push_back(fmt::format(
        "{}; without a RETA, one core receives all packets and passes them to their owners",
        lack.what()));
  }
  return driver_->open(config, Driver::Queues::kOne);
}

void LiveHost::start(Engine& engine) {
  std::vector<ThreadIo*> ios;
  ios.reserve(ios_.size());
  for (LiveIo& io : ios_) ios.push_back(&io);
  crew_->start(engine, ios);
}

void LiveHost::stop_input() {
  for (Port* port : ports_) port->stop_receiving();
  for (InputQueue& queue : queues_) queue.stop();
}

void LiveHost::halt() {
  crew_->halt();
  ask_ports();
  ports_.clear();
  if (const std::size_t lost = driver_->close(); lost != 0) {
    failure_ = {.message = fmt::format("{} packet buffers were never given back", lost)};
  }
}

InputStatus LiveHost::input() {
  if (!ports_.empty() && elapsed(last_asked_, now()) >= kAskPeriod) ask_ports();
  InputStatus status{.ended = std::ranges::all_of(queues_, &InputQueue::has_ended),
                     .warnings = warnings_,
                     .failure = failure_ ? failure_ : crew_->failure()};
  for (const InputQueue& queue : queues_) status.queues.push_back(queue.status());
  return status;
}

void LiveHost::ask_ports() {
  last_asked_ = now();
  for (InputQueue& queue : queues_) queue.count_losses();
  for (const Port* port : ports_) {
    for (std::string& warning : port->warnings()) {
      if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(std::move(warning));
    }
  }
}

}  // namespace flowshift
