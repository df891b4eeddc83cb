#include "workers/engine/stages/task_map.h"

namespace flowshift {

TaskMap::TaskMap(const Config& config)
    : first_(config.planned_cores()),
      pools_(config.scheduling.has_dispatchers() ? 1 : first_),
      per_pool_(config.scheduling.tasks / pools_),
      chains_(config.chains_told_apart()),
      classes_(config.task_kinds() / chains_) {
  if (empty()) return;
  const SchedulingConfig& settings = config.scheduling;
  if (!settings.unordered) per_kind_ = per_pool_ / config.task_kinds();
  // A dispatcher's tasks are dealt to its threads, and each should get as many.
  if (const std::size_t threads = settings.threads - first_;
      settings.mode == SchedulingConfig::Mode::kDispatcher && per_kind_ > threads) {
    per_kind_ -= per_kind_ % threads;
  }
  // Where shards are dealt evenly, a planned core's are `pools_` apart.
  for (std::size_t shard = 0; shard < config.shards; ++shard) {
    places_.push_back(static_cast<std::uint8_t>(shard / pools_ % per_kind_));
  }
}

CoreSet TaskMap::with_tasks(CoreSet planned, ShardId shard) const {
  CoreSet cores = planned;
  if (empty()) return cores;
  planned.for_each([&](CoreId core) {
    for (std::size_t kind = 0; kind < chains_ * classes_; ++kind)
      cores.add(task(core, kind, shard));
  });
  return cores;
}

CoreSet TaskMap::tasks() const {
  CoreSet all;
  if (empty()) return all;
  for (const CoreId planned : core_ids(pools_)) {
    for (std::size_t i = 0; i < chains_ * classes_ * per_kind_; ++i)
      all.add(static_cast<CoreId>(first_of_pool(planned) + i));
  }
  return all;
}

}  // namespace flowshift
