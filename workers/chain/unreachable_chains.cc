#include "workers/chain/unreachable_chains.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "workers/nf/filter_boxes.h"

namespace flowshift {
namespace {

using filter_boxes::Frames;
using filter_boxes::Region;

// Nothing for a filter that libpcap takes only without a link layer.
std::optional<FilterProgram> program_of(const ChainConfig& chain) try {
  return FilterProgram(chain.match, {});
} catch (const ConfigError&) {
  return std::nullopt;
}

bool has_all_ports_of(const ChainConfig& earlier, const ChainConfig& later) {
  const auto is_shared = [&](auto port) { return std::ranges::count(earlier.ports, port) != 0; };
  return earlier.ports.empty() ||
         (!later.ports.empty() && std::ranges::all_of(later.ports, is_shared));
}

}  // namespace

void warn_of_unreachable_chains(const Config& config, std::span<const Chain> chains,
                                std::vector<ConfigProblem>& warnings) {
  std::vector<std::optional<FilterProgram>> programs;
  std::ranges::transform(config.chains, std::back_inserter(programs), program_of);

  for (std::size_t later = 0; later < chains.size(); ++later) {
    const std::optional<FilterProgram>& own = programs[later];
    if (!own) continue;
    const ConfigPath path = ConfigPath() / "chains" / later;
    const bool sees_link = chains[later].filter().sees_link_layer();
    std::vector<Region> left = regions_around(*own, sees_link ? Frames::kTagged : Frames::kPlain);
    if (left.empty()) {
      warnings.push_back(
          {.path = path / "match", .cause = "can never match, since only IP packets take a chain"});
    }

    for (std::size_t earlier = 0; earlier < later && !left.empty(); ++earlier) {
      const std::optional<FilterProgram>& theirs = programs[earlier];
      // A filter on the link layer does not look through tags, as the later one would.
      if (!theirs || chains[earlier].takes_lines() != chains[later].takes_lines() ||
          !has_all_ports_of(config.chains[earlier], config.chains[later]) ||
          (chains[earlier].filter().sees_link_layer() && !sees_link)) {
        continue;
      }
      const bool is_same = config.chains[earlier].match == config.chains[later].match;
      std::erase_if(left, [&](const Region& each) { return is_same || covers(*theirs, each); });
      if (!left.empty()) continue;
      warnings.push_back({.path = path,
                          .cause = fmt::format("is never reached: the chains up to '{}' take all "
                                               "of its flows first",
                                               chains[earlier].name())});
    }
  }
}

}  // namespace flowshift
