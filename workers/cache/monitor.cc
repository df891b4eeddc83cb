#include "workers/cache/monitor.h"

#include <pthread.h>

#include <chrono>
#include <stdexcept>
#include <utility>

#include "workers/base/periodic.h"
#include "workers/base/text.h"
#include "workers/cache/blocked_stop_signals.h"
#include "workers/cache/occupancy.h"

namespace flowshift {
namespace {

constexpr std::chrono::seconds kReadingPeriod(1);

}  // namespace

CacheMonitor::CacheMonitor(const std::filesystem::path& resctrl) {
  try {
    const std::filesystem::path& group = group_.emplace(resctrl).folder();
    latest_ = read_occupancy(group);
    // The main thread will wait for stop signals, which would kill the process if the reader took
    // them.
    const BlockedStopSignals blocked;
    reader_ =
        std::jthread([this, group](const std::stop_token& stop) { keep_reading(stop, group); });
  } catch (const std::runtime_error& error) {
    latest_.Clear();
    warning_ = valid_utf8(std::string("worker.cache_monitoring is unavailable: ") + error.what());
  }
}

void CacheMonitor::report(v1::Telemetry& tick) {
  if (!warning_.empty()) tick.add_warnings(warning_);
  const std::scoped_lock lock(mutex_);
  *tick.mutable_cache() = latest_;
}

void CacheMonitor::keep_reading(const std::stop_token& stop, const std::filesystem::path& group) {
  pthread_setname_np(pthread_self(), "cache");
  while (sleep_unless_stopped(stop, kReadingPeriod)) {
    v1::CacheOccupancy reading = read_occupancy(group);
    const std::scoped_lock lock(mutex_);
    latest_ = std::move(reading);
  }
}

}  // namespace flowshift
