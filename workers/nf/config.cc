#include "workers/nf/config.h"

#include <fmt/format.h>

#include <bit>
#include <set>
#include <utility>

#include "workers/net/address_space.h"
#include "workers/nf/file_access.h"
#include "workers/nf/types.h"

namespace flowshift {
namespace {

std::string summary_of(const std::vector<ConfigProblem>& problems) {
  std::string text;
  for (const auto& [path, cause] : problems) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : "\n", fmt::join(path.parts(), "."), cause);
  }
  return text;
}

}  // namespace

ConfigPath ConfigPath::operator/(std::string key) const {
  ConfigPath longer = *this;
  longer.parts_.push_back(std::move(key));
  return longer;
}

ConfigError::ConfigError(std::vector<ConfigProblem> problems)
    : std::invalid_argument(summary_of(problems)), problems_(std::move(problems)) {}

ConfigError::ConfigError(ConfigPath path, std::string cause)
    : ConfigError(
          std::vector<ConfigProblem>{{.path = std::move(path), .cause = std::move(cause)}}) {}

std::string file_for(FileUse use, const std::string& name, const Config& config,
                     const ConfigPath& path) {
  if (name.empty() || name.find('\0') != std::string::npos) {
    throw ConfigError(path, "is not a file name");
  }
  // Given a bare name, dlopen() would search the system's libraries.
  const std::string directory =
      config.directory.empty() && use == FileUse::kLoad ? "." : config.directory;
  std::string file = name.starts_with('/') || directory.empty() ? name : directory + "/" + name;
  if (config.file_access) config.file_access->admit(file, use, path);
  return file;
}

PrefixSet InterfaceConfig::subnets() const {
  PrefixSet prefixes;
  for (const std::string& address : addresses) prefixes.add_subnet_of(address);
  return prefixes;
}

PrefixSet InterfaceConfig::proxied() const {
  PrefixSet prefixes;
  for (const std::string& prefix : proxy_arp) prefixes.add(prefix);
  return prefixes;
}

void PortTraits::add(InterfaceConfig interface) {
  if (interface.vlan >= 4095) throw std::invalid_argument("a VLAN's id is at most 4094");
  networks.add(interface.subnets());
  interface.proxied();
  for (const InterfaceConfig::Route& route : interface.routes) {
    PrefixSet to;
    to.add(route.to);
    // VPNs write the default route as two halves, and no site is larger than a /8 or fc00::/7.
    const bool is_default = to.ipv4.empty() ? std::popcount(to.ipv6.front().mask.high.raw()) < 7
                                            : std::popcount(to.ipv4.front().mask.raw()) < 8;
    has_default_route = has_default_route || is_default;
    if (!is_default) networks.add(to);
  }
  interfaces.push_back(std::move(interface));
}

void check_limits(const Config& config) {
  std::vector<ConfigProblem> problems;
  const auto require = [&](bool holds, const ConfigPath& path, std::string cause) {
    if (!holds) problems.push_back({.path = path, .cause = std::move(cause)});
  };
  const auto require_range = [&](const ConfigPath& path, std::uint64_t value, std::uint64_t least,
                                 std::uint64_t most, const char* unit = "") {
    require(value >= least && value <= most, path,
            fmt::format("must be from {} to {}{}, not {}", least, most, unit, value));
  };

  const ConfigPath worker = ConfigPath() / "worker";
  require_range(worker / "cores", config.cores, 1, kMaxCores);
  require_range(worker / "shards", config.shards, 1, kMaxShards);
  require(std::has_single_bit(config.shards), worker / "shards", "must be a power of two");
  require_range(worker / "max_flows", config.max_flows, 1, 1U << 30U);
  require_range(worker / "ring_size", config.ring_size, 8, kMaxRingSize);
  require_range(worker / "batch", config.batch, 1, kBatch);
  require_range(worker / "hold_size", config.hold_size, 8, 1U << 22U);
  require(config.flow_timeout >= kMinFlowTimeout && config.flow_timeout <= kMaxFlowTimeout,
          worker / "flow_timeout", "must be from 1ms to 14 days");

  if (const auto& reframer = config.reframer) {
    require(reframer->timeout >= kMicrosecond && reframer->timeout <= 10 * kMillisecond,
            worker / "reframer" / "timeout", "must be from 1us to 10ms");
    require_range(worker / "reframer" / "burst", reframer->burst, 2, kBatch);
    require_range(worker / "reframer" / "capacity", reframer->capacity, kBatch, 1U << 16U);
  }

  if (const auto& nic = config.smartnic) {
    const ConfigPath path = ConfigPath() / "smartnic";
    require_range(path / "table", nic->table, 1, 1U << 16U);
    require_range(path / "updates", nic->updates, 1, 10'000);
    require(nic->rate >= 1 && nic->rate <= 1e10, path / "rate", "must be from 1pps to 10Gpps");
  }

  require_range(ConfigPath() / "ports", config.ports.size(), 0, AddressSpace::kPorts, " ports");
  require_range(ConfigPath() / "ports", config.replayed_ports.size(), 0, AddressSpace::kPorts,
                " ports");
  const ConfigPath chains = ConfigPath() / "chains";
  require_range(chains, config.chains.size(), 1, kMaxChains, " chains");
  std::set<std::string> names;
  for (std::size_t i = 0; i < std::min(config.chains.size(), kMaxChains); ++i) {
    const ChainConfig& chain = config.chains[i];
    require(!chain.name.empty(), chains / i / "name", "must not be empty");
    require(names.insert(chain.name).second, chains / i / "name", "another chain has this name");
    require_range(chains / i / "functions", chain.functions.size(), 0, kMaxFunctions, " functions");
  }
  if (!problems.empty()) throw ConfigError(std::move(problems));
}

}  // namespace flowshift
