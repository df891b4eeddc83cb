#include "workers/agent/scheduling_meter.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace flowshift {
namespace {

using SchedulingMode = SchedulingConfig::Mode;

double threads_per_core(const Config& config) {
  const SchedulingConfig& settings = config.scheduling;
  if (settings.mode == SchedulingMode::kShared) return static_cast<double>(settings.group);
  if (!settings.has_dispatchers()) return 1;
  return static_cast<double>(settings.threads - settings.dispatchers) /
         static_cast<double>(settings.dispatchers);
}

void fold_tasks(const SharedState& shared_state, v1::Telemetry& telemetry) {
  const SchedulingConfig& settings = shared_state.config.scheduling;
  const auto planned = static_cast<int>(shared_state.config.planned_cores());
  const int sharers = settings.has_dispatchers() ? planned : 1;
  for (int task = planned; task < telemetry.cores_size(); ++task) {
    const v1::CoreLoad& load = telemetry.cores(task);
    const auto first = static_cast<int>(shared_state.tasks.pool_of(static_cast<CoreId>(task)));
    for (int i = 0; i < sharers; ++i) {
      v1::CoreLoad& sum = *telemetry.mutable_cores(first + i);
      sum.set_busy_ns(sum.busy_ns() + (load.busy_ns() + i) / sharers);
      sum.set_packets(sum.packets() + (load.packets() + i) / sharers);
    }
  }
  telemetry.mutable_cores()->DeleteSubrange(planned, telemetry.cores_size() - planned);
}

void measure_chains(const SharedState& shared_state, v1::Telemetry& telemetry) {
  v1::SchedulingLoad& load = *telemetry.mutable_scheduling();
  for (const Counter& guarantee : shared_state.scheduler_stats.guarantees) {
    load.add_guarantees(guarantee.get());
    load.add_chain_busy_ns(0);
  }
  shared_state.tasks.tasks().for_each([&](CoreId task) {
    (*load.mutable_chain_busy_ns())[static_cast<int>(shared_state.tasks.chain_of(task))] +=
        telemetry.cores(task).busy_ns();
  });
}

void add_up_scheduler_stats(const SharedState& shared_state, v1::Totals& totals) {
  const SchedulerStats& scheduler_stats = shared_state.scheduler_stats;
  v1::SchedulingTotals& sums = *totals.mutable_scheduling();
  const bool polls_instead = scheduler_stats.unbearable_lateness.get() != 0;
  sums.set_threads(polls_instead ? shared_state.config.cores : scheduler_stats.threads.size());
  sums.set_vacations(scheduler_stats.sum(&ThreadStats::vacations));
  sums.set_vacation_ns(scheduler_stats.sum(&ThreadStats::vacation_ns));
  sums.set_missed_locks(scheduler_stats.sum(&ThreadStats::missed_locks));
  sums.set_steals(scheduler_stats.sum(&ThreadStats::steals));
  sums.set_grants(scheduler_stats.sum(&ThreadStats::grants));
  sums.set_preemptions(scheduler_stats.sum(&ThreadStats::preemptions));
  sums.set_held_ns(scheduler_stats.sum(&ThreadStats::held_ns));
  totals.set_core_ns(totals.core_ns() + sums.held_ns());
  totals.set_max_cores(totals.max_cores() + scheduler_stats.most_lent.get());
}

}  // namespace

std::size_t cpus_behind(std::size_t planned_in_use, const Config& config) {
  const SchedulingConfig& settings = config.scheduling;
  switch (settings.mode) {
    case SchedulingMode::kShared:
      return planned_in_use * settings.group;
    case SchedulingMode::kStealing:
    case SchedulingMode::kDispatcher:
      return settings.threads;
    case SchedulingMode::kHermes:
      return settings.dispatchers;
    default:
      return planned_in_use;
  }
}

void check_guarantees(const v1::SubmitPlanRequest& request, const Config& config) {
  const auto& wanted = request.guarantees();
  if (wanted.empty()) return;
  if (config.scheduling.mode != SchedulingMode::kHermes)
    throw std::invalid_argument("guarantees: can be given only with the Hermes scheduler");
  if (std::cmp_not_equal(wanted.size(), config.chains.size())) {
    throw std::invalid_argument(
        fmt::format("guarantees: {} entries for {} chains", wanted.size(), config.chains.size()));
  }
  std::size_t left = config.scheduling.threads - config.scheduling.dispatchers;
  for (int i = 0; i < wanted.size(); ++i) {
    const ChainConfig& chain = config.chains[i];
    const std::size_t most = chain.max_cores != 0 ? std::min(chain.max_cores, left) : left;
    if (wanted[i] < chain.guaranteed_cores || wanted[i] > most) {
      throw std::invalid_argument(
          fmt::format("guarantees: chain {} can have {} to {} cores, not {}", i,
                      chain.guaranteed_cores, most, wanted[i]));
    }
    left -= wanted[i];
  }
}

void set_guarantees(const v1::SubmitPlanRequest& request, SchedulerStats& scheduler_stats) {
  for (int i = 0; i < request.guarantees_size(); ++i)
    scheduler_stats.guarantees[i].set(request.guarantees(i));
}

void SchedulingMeter::end_interval(const SharedState& shared_state, v1::Telemetry& telemetry) {
  const SchedulingConfig& settings = shared_state.config.scheduling;
  if (settings.mode == SchedulingMode::kDedicated) return;
  telemetry.mutable_scheduling()->set_threads_per_core(threads_per_core(shared_state.config));
  measure_vacations(shared_state.scheduler_stats, *telemetry.mutable_scheduling());
  if (settings.mode == SchedulingMode::kHermes) measure_chains(shared_state, telemetry);
  fold_tasks(shared_state, telemetry);
  add_up_scheduler_stats(shared_state, *telemetry.mutable_totals());
  if (const Nanos lateness = shared_state.scheduler_stats.unbearable_lateness.get();
      lateness != 0) {
    telemetry.add_warnings(
        fmt::format("polling: this machine's sleeps end {}us late, but the SLO and the queues "
                    "allow a queue to go unread for only {}us, so the cores poll without a pause",
                    lateness / kMicrosecond, settings.vacation / kMicrosecond));
  }
}

void SchedulingMeter::measure_vacations(const SchedulerStats& scheduler_stats,
                                        v1::SchedulingLoad& load) {
  const auto growth = [&](Counter ThreadStats::* counter, std::uint64_t& last) {
    const std::uint64_t sum = scheduler_stats.sum(counter);
    return static_cast<double>(sum - std::exchange(last, sum));
  };
  const double count = growth(&ThreadStats::vacations, vacations_);
  const double nanos = growth(&ThreadStats::vacation_ns, vacation_ns_);
  const double squares = growth(&ThreadStats::squared_vacation_ns, squared_vacation_ns_);
  if (count == 0 || nanos == 0) return;
  load.set_vacation_ns(nanos / count);
  load.set_residual_vacation_ns(squares / (2 * nanos));
}

}  // namespace flowshift
