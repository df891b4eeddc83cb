#include "workers/memory/arena.h"

#include <algorithm>

namespace flowshift {

Arena::Arena(const ArenaConfig& config, std::span<const unsigned> cpus, const Machine& machine)
    : pages_(config.bytes / kHugePageBytes * kHugePageBytes, config.pages, machine),
      uncut_(pages_.memory()) {
  if (const auto fallback = pages_.fallback()) warnings_.push_back("worker.arena: " + *fallback);
  if (config.slice_aware.empty()) return;
  SliceSurvey survey = survey_slices(config.slice_aware, pages_.memory(), cpus, machine);
  slices_ = std::move(survey.slices);
  if (survey.warning) warnings_.push_back("worker.arena.slice_aware: " + *survey.warning);
}

ArenaPool Arena::cut(std::size_t bytes, ArenaPool::Shape shape) {
  const auto part = uncut_.first(std::min(bytes - bytes % kSmallPageBytes, uncut_.size()));
  uncut_ = uncut_.subspan(part.size());
  return {part, shape, slices_ ? &*slices_ : nullptr};
}

}  // namespace flowshift
