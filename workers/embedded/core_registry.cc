#include "workers/embedded/core_registry.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace flowshift::embedded {

CoreSlot& CoreRegistry::add(std::optional<Sources> sources) {
  if (core_slots_.size() == kMaxCores) {
    throw std::invalid_argument(fmt::format("a worker has at most {} cores", kMaxCores));
  }
  if (sources) queues_.push_back(std::move(*sources));
  return core_slots_.emplace_back(core_slots_.size(), core_slots_);
}

void CoreRegistry::set_failure(std::string why) {
  const std::scoped_lock lock(mutex_);
  failure_ = {.message = std::move(why)};
}

bool CoreRegistry::has_packets_waiting() const {
  return std::ranges::any_of(core_slots_,
                             [](const CoreSlot& core_slot) { return core_slot.waiting() != 0; });
}

void CoreRegistry::check(const Config& config) const {
  if (config.scheduling.mode != SchedulingConfig::Mode::kDedicated ||
      config.scheduling.placement != CpuPlacement::kAny) {
    throw ConfigError(ConfigPath{} / "worker" / "host",
                      "the pipeline schedules and places its own threads, so `polling`, `rx` and "
                      "`scheduler` cannot apply");
  }
  if (const std::size_t cores = config.cores; cores > core_slots_.size()) {
    throw ConfigError(ConfigPath{} / "worker" / "cores",
                      fmt::format("is {}, but the pipeline has {}", cores, core_slots_.size()));
  }
  if (queues_.empty()) throw std::invalid_argument("the pipeline has no core with an input");
}

void CoreRegistry::start(Engine& engine, std::span<ThreadIo* const> ios) {
  reflex_ = &engine.shared_state().reflex;
  for (const Sources& sources : queues_) {
    for (const auto& source : sources) {
      if (source) source->open();
    }
  }
  for (const CoreId core : core_ids(ios.size())) {
    core_slots_[core].assign(engine, *ios[core], must_share_cpus(ios.size()));
  }
}

void CoreRegistry::halt() {
  for (CoreSlot& core_slot : core_slots_) core_slot.unassign();
  // A core may have been on its way from one thread to another.
  if (const Reflex* reflex = std::exchange(reflex_, nullptr)) {
    for (const CoreId thread : core_ids(reflex->size()))
      core_slots_[thread].keep_exits_of(reflex->cores_of(thread));
  }
}

std::optional<Failure> CoreRegistry::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

}  // namespace flowshift::embedded
