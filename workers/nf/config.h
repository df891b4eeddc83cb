// What an engine runs. proto/flowshift/v1/config.proto describes each field.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "workers/base/time.h"
#include "workers/net/address.h"
#include "workers/nf/scheduling_config.h"

namespace flowshift {

class FileAccess;
class Function;
class HostRoutes;

struct FunctionConfig {
  std::string type;
  std::string arguments_json = "{}";
};

enum class ShardKey : std::uint8_t { kFiveTuple, kInsideAddress, kSubscriber };

struct ChainConfig {
  std::string name;
  std::string match;
  std::vector<FunctionConfig> functions;
  ShardKey shard_key = ShardKey::kFiveTuple;
  std::vector<std::string> inside;
  std::vector<std::uint8_t> ports;
  std::size_t guaranteed_cores = 0;
  std::size_t max_cores = 0;
};

enum class PortSide : std::uint8_t { kDefault, kInside, kOutside };

// A routed hop's interface on a port, or on one of the port's VLANs.
struct InterfaceConfig {
  struct Route {
    std::string to;
    std::vector<std::string> via;  // Empty if the prefix is on the link itself.

    bool operator==(const Route&) const = default;
  };

  std::uint16_t vlan = 0;
  std::vector<std::string> addresses;
  std::vector<Route> routes;
  std::vector<std::string> proxy_arp;

  // Each throws std::invalid_argument.
  PrefixSet subnets() const;
  PrefixSet proxied() const;

  bool operator==(const InterfaceConfig&) const = default;
};

// What the engine knows of a live port.
struct PortTraits {
  std::string name;
  PortSide side = PortSide::kDefault;
  bool is_routed = false;
  bool checks_source = true;
  std::vector<InterfaceConfig> interfaces;

  // These follow from the interfaces.
  bool has_default_route = false;
  PrefixSet networks;  // Their subnets and their other routes.

  // Throws std::invalid_argument.
  void add(InterfaceConfig interface);
};

// VLANs, ports or PPPoE sessions that count as one address space. Only one field is set.
struct AddressSpaceConfig {
  std::vector<std::string> vlans;
  std::vector<std::uint8_t> ports;
  bool all_pppoe_sessions = false;
};

struct ReframerConfig {
  Nanos timeout = 64 * kMicrosecond;
  std::size_t burst = 32;
  std::size_t capacity = 4096;
};

struct SmartNicConfig {
  enum class Mode : std::uint8_t { kSoftware, kHardware, kHybrid };

  Mode mode = Mode::kSoftware;
  std::size_t table = 12'000;
  std::size_t updates = 2000;
  double rate = 10e6;
  bool offload = false;
};

// A file that the run uses besides those of its functions, such as a capture or a report.
struct OtherFile {
  std::string name;
  std::string role;  // Such as "the output of --out".
  bool is_written = false;
};

struct Config {
  std::size_t cores = 1;
  std::size_t shards = 128;
  std::size_t max_flows = 4'000'000;
  Nanos flow_timeout = 5 * kMinute;
  std::size_t ring_size = 4096;
  std::size_t hold_size = 524'288;
  std::size_t batch = 64;
  bool backpressure = false;
  std::optional<ReframerConfig> reframer;
  std::optional<SmartNicConfig> smartnic;
  std::uint64_t seed = 0;
  std::vector<ChainConfig> chains;
  std::vector<PortTraits> ports;
  std::vector<PortTraits> replayed_ports;
  std::vector<AddressSpaceConfig> address_spaces;
  std::string priority_match;
  bool first_come_first_served = false;
  std::string directory;
  std::vector<OtherFile> other_files;
  std::vector<std::string> plugins;
  SchedulingConfig scheduling;

  // The cores that own shards and read queues. The others are tasks; see TaskMap.
  std::size_t planned_cores() const { return cores - scheduling.tasks; }
  // Whether regular packets wait in their class queue while priority ones go by.
  bool serves_priority_first() const { return !priority_match.empty() && !first_come_first_served; }

  // A scheduler keeps each class in tasks of its own, and Hermes each chain too.
  std::size_t chains_told_apart() const {
    return scheduling.mode == SchedulingConfig::Mode::kHermes ? chains.size() : 1;
  }
  std::size_t task_kinds() const {
    return chains_told_apart() * (serves_priority_first() && !scheduling.unordered ? 2 : 1);
  }
  // Whether idle flows are ended only while the input is paused for a sweep; see FullSweep.
  bool sweeps_in_steps() const { return lossless && replay_speed; }

  // The program that runs the engine sets the remaining fields. They are not in the YAML file.

  // Null allows every file.
  std::shared_ptr<FileAccess> file_access;
  // If set, each function is handed to it with its type, and what it returns runs in its place.
  std::function<std::unique_ptr<Function>(std::unique_ptr<Function>, const std::string&)>
      wrap_function;
  // Opens a non-blocking socket in the network that the live ports lead to. Any thread may call it.
  std::function<int(int family, int type)> open_socket;
  // Null unless flows are replicated to a journal or a peer. A NAT then prefers one half of its
  // port range, so that it avoids the ports that the peer, or the previous run, may have given out.
  std::shared_ptr<std::atomic<bool>> prefers_upper_ports;
  // Null unless the worker is a host of a cluster. It lasts through changes of chains.
  std::shared_ptr<HostRoutes> cluster;
  bool replicates_flows() const { return prefers_upper_ports != nullptr || cluster != nullptr; }
  // In an upgrade, a new worker may ask for the flows and the ports.
  bool is_upgradable = false;
  bool streams_flows() const { return replicates_flows() || is_upgradable; }
  // The packets come from a network, and not from a capture.
  bool is_live = false;
  // Sending a packet costs far more than a cheap chain does.
  bool sends_by_system_call = false;
  // Set in a replay, where each packet brings its own time for Io::flow_time(). If the replay is
  // paced, that time runs this many times faster than the engine's clock.
  std::optional<double> replay_speed;
  // The size of the port's RETA, or 0 without one.
  std::size_t buckets = 0;
  // The size of the SmartNIC's table, or 0 without one.
  std::size_t nic_slots = 0;
  // Find shards with the hash that RSS uses, so that a RETA's buckets line up with them.
  bool toeplitz_shards = false;
  // The input can be paused without loss, as a capture can. It is paused while a log falls behind.
  bool lossless = false;
  // Under back-pressure, reading stops at this many packets in the engine. SharedState sets it.
  std::size_t window = 0;
  // Off only to compare with the slow path, and for a cost model that has no fast path.
  bool allows_action_cache = true;
  // Tests turn it off, to run the fast path as processors without AVX2 do.
  bool allows_wide_vectors = true;
};

// A place in the configuration, as the YAML file spells it.
class ConfigPath {
 public:
  ConfigPath operator/(std::string key) const;
  ConfigPath operator/(std::size_t index) const { return *this / std::to_string(index); }
  const std::vector<std::string>& parts() const { return parts_; }

 private:
  std::vector<std::string> parts_;
};

struct ConfigProblem {
  ConfigPath path;
  std::string cause;
};

class ConfigError : public std::invalid_argument {
 public:
  explicit ConfigError(std::vector<ConfigProblem> problems);
  ConfigError(ConfigPath path, std::string cause);
  const std::vector<ConfigProblem>& problems() const { return problems_; }

 private:
  std::vector<ConfigProblem> problems_;
};

// Runs `step`, and adds its ConfigError to `problems`, so that one pass reports many.
template <typename Step>
void collect_problems(std::vector<ConfigProblem>& problems, Step step) {
  try {
    step();
  } catch (const ConfigError& error) {
    problems.insert(problems.end(), error.problems().begin(), error.problems().end());
  }
}

enum class FileUse : std::uint8_t { kRead, kWrite, kLoad };

// The file `name`, which may be relative to the configuration. Throws ConfigError.
std::string file_for(FileUse use, const std::string& name, const Config& config,
                     const ConfigPath& path);

constexpr std::size_t kMaxRingSize = 1U << 20U;
constexpr Nanos kMinFlowTimeout = kMillisecond;
constexpr Nanos kMaxFlowTimeout = 14 * 24 * kHour;

// Throws ConfigError for sizes out of range.
void check_limits(const Config& config);

}  // namespace flowshift
