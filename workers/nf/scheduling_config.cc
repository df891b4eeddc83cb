#include "workers/nf/scheduling_config.h"

#include <fmt/core.h>

#include <algorithm>

#include "workers/nf/config.h"
#include "workers/nf/types.h"

namespace flowshift {
namespace {

constexpr std::size_t kMostThreadsPerQueue = 4;
constexpr std::size_t kVacationsPerLongSleep = 50;
// With so many, two busy shards seldom wait for each other while a thread is idle.
constexpr std::size_t kTasksPerThread = 16;

void require_that(bool holds, const ConfigPath& path, const std::string& cause) {
  if (!holds) throw ConfigError(path, cause);
}

void require_period(Nanos period, const ConfigPath& path) {
  require_that(period >= kMicrosecond && period <= 10 * kMillisecond, path,
               "must be from 1us to 10ms");
}

void lay_out_metronome(Config& config) {
  SchedulingConfig& settings = config.scheduling;
  const ConfigPath path = ConfigPath() / "polling";
  require_period(settings.vacation, path / "target_vacation");
  if (settings.long_sleep == 0) settings.long_sleep = kVacationsPerLongSleep * settings.vacation;
  require_that(settings.long_sleep >= settings.vacation && settings.long_sleep <= kSecond,
               path / "long_sleep", "must be at least 'target_vacation' and at most 1s");
  const std::size_t most = std::min(kMostThreadsPerQueue, kMaxCores / config.cores);
  require_that(settings.threads_per_queue >= 1 && settings.threads_per_queue <= most,
               path / "threads_per_queue",
               fmt::format("must be from 1 to {} with {} cores", most, config.cores));
  settings.threads = config.cores * settings.threads_per_queue;
}

std::size_t count_planned_cores(Config& config) {
  SchedulingConfig& settings = config.scheduling;
  if (settings.has_dispatchers()) {
    require_that(
        settings.dispatchers >= 1 && settings.dispatchers < config.cores,
        ConfigPath() / "scheduler" / "dispatchers",
        fmt::format("must be at least 1 and leave a core to run the chains, but is {} of {} cores",
                    settings.dispatchers, config.cores));
    return settings.dispatchers;
  }
  if (settings.mode == SchedulingConfig::Mode::kStealing) settings.group = 1;
  if (settings.group == 0) settings.group = config.cores;
  require_that(config.cores % settings.group == 0, ConfigPath() / "rx" / "threads",
               fmt::format("must divide worker.cores evenly, but {} does not divide {}",
                           settings.group, config.cores));
  return config.cores / settings.group;
}

void lay_out_tasks(Config& config) {
  SchedulingConfig& settings = config.scheduling;
  require_that(!config.smartnic, ConfigPath() / "smartnic",
               "cannot be used with this scheduling mode, because a SmartNIC steers each flow to "
               "one core and this mode lets any thread run it");
  const std::size_t planned = count_planned_cores(config);
  const std::size_t pools = settings.has_dispatchers() ? 1 : planned;
  const std::size_t runners = settings.has_dispatchers() ? config.cores - planned : settings.group;
  const std::size_t least = settings.unordered ? runners : std::max(runners, config.task_kinds());
  const bool is_limited = settings.most_tasks < kMaxCores - planned;
  const std::size_t room = std::min(settings.most_tasks, kMaxCores - planned) / pools;
  require_that(
      least <= room,
      is_limited ? ConfigPath() / "scheduler" / "tasks" : ConfigPath() / "worker" / "cores",
      fmt::format("this scheduling mode needs {} tasks for these cores, chains and classes, but "
                  "there is room for only {}; {}",
                  least * pools, room * pools,
                  is_limited ? "raise scheduler.tasks" : "use fewer cores or chains"));
  // The count must not depend on the chains, which can change while the worker runs.
  const bool takes_all = settings.mode == SchedulingConfig::Mode::kHermes;
  const std::size_t wanted = takes_all ? room : std::min(room, kTasksPerThread * runners);
  settings.tasks = pools * (settings.unordered ? runners : wanted);
  config.cores = planned + settings.tasks;
}

void check_shares(const Config& config) {
  const SchedulingConfig& settings = config.scheduling;
  const bool is_hermes = settings.mode == SchedulingConfig::Mode::kHermes;
  const std::size_t lendable = settings.threads - settings.dispatchers;
  std::size_t promised = 0;
  for (std::size_t i = 0; i < config.chains.size(); ++i) {
    const ChainConfig& chain = config.chains[i];
    if (chain.guaranteed_cores == 0 && chain.max_cores == 0) continue;
    const ConfigPath path = ConfigPath() / "chains" / i / "cores";
    require_that(is_hermes, path, "only the scheduler mode hermes gives cores to chains");
    require_that(chain.max_cores == 0 || chain.guaranteed_cores <= chain.max_cores,
                 path / "guaranteed", "is above 'max'");
    promised += chain.guaranteed_cores;
    require_that(
        promised <= lendable, path / "guaranteed",
        fmt::format("brings the chains' guaranteed cores to {} in all, but the dispatchers leave "
                    "only {} of the {} cores; lower a guarantee, or raise worker.cores",
                    promised, lendable, settings.threads));
    const std::size_t tasks = settings.tasks / config.task_kinds();
    require_that(
        chain.guaranteed_cores <= tasks, path / "guaranteed",
        fmt::format(
            "must be at most {}, which is the number of tasks that each class of a chain can have",
            tasks));
  }
}

}  // namespace

void lay_out_cores(Config& config) {
  using enum SchedulingConfig::Mode;
  check_limits(config);
  SchedulingConfig& settings = config.scheduling;
  settings.threads = config.cores;
  if (settings.mode == kHermes)
    require_period(settings.interval, ConfigPath() / "scheduler" / "interval");
  if (settings.mode == kMetronome) {
    lay_out_metronome(config);
  } else if (settings.mode != kDedicated) {
    lay_out_tasks(config);
  }
  check_shares(config);
}

}  // namespace flowshift
