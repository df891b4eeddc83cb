#include "workers/sched/scheduled_threads.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <array>

#include "workers/sched/poller.h"
#include "workers/sched/topology.h"

namespace flowshift {

Nanos measure_timer_lateness() {
  constexpr Nanos kNap = 10 * kMicrosecond;
  std::array<Nanos, 31> overruns{};
  std::jthread([&overruns, clock = CycleClock::calibrated()] {
    sharpen_timers();
    for (Doorbell doorbell; Nanos& overrun : overruns) {
      const Nanos due = clock.now() + kNap;
      doorbell.arm();
      doorbell.sleep(kNap);
      overrun = elapsed(due, clock.now());
    }
  }).join();
  std::ranges::sort(overruns);
  return overruns[overruns.size() / 2];
}

void ThreadIo::notify_scheduler() const { scheduler_->notify(own_number_); }

ScheduledThreads::ScheduledThreads(Engine& engine, std::span<ThreadIo* const> ios)
    : engine_(&engine),
      ios_(ios.begin(), ios.end()),
      sleep_slots_(engine.shared_state().config.scheduling.threads),
      spin_(spin_before_sleep(must_share_cpus(sleep_slots_.size()))) {}

bool ScheduledThreads::start(const std::vector<unsigned>& cpus) {
  scheduler_ = make_scheduler(*engine_, *this);
  if (!scheduler_) return false;
  for (const CoreId core : core_ids(ios_.size())) ios_[core]->report_to(scheduler_.get(), core);
  for (const ThreadId thread : core_ids(sleep_slots_.size())) {
    threads_.emplace_back([this, thread, cpus](const std::stop_token& stop) {
      if (!cpus.empty()) pin_this_thread(cpus[thread % cpus.size()]);
      run(thread, stop);
    });
    pthread_setname_np(threads_.back().native_handle(), fmt::format("core-{}", thread).c_str());
  }
  return true;
}

ScheduledThreads::~ScheduledThreads() {
  for (std::jthread& thread : threads_) thread.request_stop();
  for (SleepSlot& slot : sleep_slots_) slot.doorbell.ring();
  threads_.clear();
  for (ThreadIo* io : ios_) io->report_to(nullptr, 0);
}

void ScheduledThreads::wake(ThreadId thread) {
  sleep_slots_[thread].is_woken.exchange(true);
  sleep_slots_[thread].doorbell.ring();
}

void ScheduledThreads::run(ThreadId thread, const std::stop_token& stop) {
  ios_.front()->enter_thread();
  sharpen_timers();
  SleepSlot& slot = sleep_slots_[thread];
  for (Nanos last_work = now(); !stop.stop_requested();) {
    if (slot.is_woken.load(std::memory_order_relaxed)) slot.is_woken.exchange(false);
    const Turn turn = scheduler_->turn(thread);
    if (!turn.worked && turn.rest == Turn::Rest::kNone) continue;
    const Nanos time = now();
    if (turn.worked) last_work = time;
    const bool spins = turn.rest == Turn::Rest::kIdle &&
                       (elapsed(last_work, time) < spin_ || elapsed(time, turn.until) < spin_);
    if (turn.rest != Turn::Rest::kNone && !spins) rest(slot, turn, stop);
  }
}

void ScheduledThreads::rest(SleepSlot& slot, const Turn& turn, const std::stop_token& stop) {
  const bool can_be_woken = turn.rest != Turn::Rest::kAsleep;
  slot.doorbell.arm();
  if (stop.stop_requested() || (can_be_woken && slot.is_woken.load())) {
    slot.doorbell.disarm();
  } else {
    slot.doorbell.sleep(elapsed(now(), turn.until));
  }
}

}  // namespace flowshift
