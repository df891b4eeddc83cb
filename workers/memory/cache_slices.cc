#include "workers/memory/cache_slices.h"

#include <fmt/core.h>

#include <stdexcept>

#include "workers/memory/processors.h"

namespace flowshift {
namespace {

bool describes(const SliceProfile& profile, const Processor& cpu) {
  // A guest's physical addresses are not those that the cache hashes.
  return !cpu.is_virtual && cpu.vendor == profile.vendor && cpu.family == profile.family &&
         cpu.model == profile.model && cpu.cores == profile.slices &&
         cpu.cache_kib == profile.cache_kib;
}

std::string name_of(const Processor& cpu) {
  if (cpu.vendor.empty()) return "a CPU that /proc/cpuinfo does not name";
  return fmt::format("{} family {} model {} with {} cores{}", cpu.vendor, cpu.family, cpu.model,
                     cpu.cores, cpu.is_virtual ? " in a virtual machine" : "");
}

const SliceProfile& choose_profile(std::string_view name, const Processor& cpu) {
  const bool is_auto = name == "auto";
  for (const SliceProfile& profile : kSliceProfiles) {
    if (is_auto ? describes(profile, cpu) : profile.name == name) return profile;
  }
  if (is_auto) throw std::runtime_error("there is no slice profile for " + name_of(cpu));
  throw std::invalid_argument(
      fmt::format("worker.arena.slice_aware: there is no profile {}", name));
}

}  // namespace

SliceSurvey survey_slices(std::string_view profile, std::span<const std::byte> memory,
                          std::span<const unsigned> cpus, const Machine& machine) try {
  if (cpus.empty())
    throw std::runtime_error("the cores are not pinned to CPUs; set scheduler.placement");
  std::map<unsigned, Processor> processors = read_processors(machine);
  const Processor& first = processors[cpus.front()];
  const SliceProfile& chosen = choose_profile(profile, first);

  CacheSlices slices{.profile = chosen, .pages = PhysicalPages::of(memory, machine)};
  for (const unsigned cpu : cpus) slices.nearest.push_back(processors[cpu].core % chosen.slices);
  if (describes(chosen, first)) return {.slices = std::move(slices)};
  return {.slices = std::move(slices),
          .warning = fmt::format(
              "frames are placed by the profile {}, which does not match this machine ({})",
              chosen.name, name_of(first))};
} catch (const std::runtime_error& obstacle) {
  return {.warning = fmt::format("frames are not placed by slice: {}", obstacle.what())};
}

}  // namespace flowshift
