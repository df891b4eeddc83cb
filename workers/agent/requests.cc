#include "workers/agent/requests.h"

#include <fmt/core.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include "workers/engine/cluster/host_routes.h"

namespace flowshift {
namespace {

template <typename Field>
void set_if_given(Field& field, std::uint64_t value) {
  if (value != 0) field = value;
}

// The two enums list their values in the same order.
template <typename Enum>
Enum known_value(int value, bool (*is_valid)(int), const char* key) {
  if (!is_valid(value)) throw ConfigError(ConfigPath() / "scheduler" / key, "is unknown");
  return static_cast<Enum>(value);
}

SchedulingConfig scheduling_from(const v1::Scheduling& message) {
  using Given = v1::Scheduling;
  SchedulingConfig settings{
      .mode = static_cast<SchedulingConfig::Mode>(message.mode_case()),
      .placement =
          known_value<CpuPlacement>(message.placement(), Given::CpuPlacement_IsValid, "placement"),
      .long_sleep = message.metronome().long_sleep_ns(),
      .may_poll = message.metronome().may_poll(),
      .group = message.shared().threads(),
      .unordered = message.shared().unordered(),
      .discipline = known_value<SchedulingConfig::Discipline>(
          message.dispatcher().discipline(), Given::Dispatcher::Discipline_IsValid, "discipline"),
      .variant = known_value<SchedulingConfig::Variant>(message.hermes().variant(),
                                                        Given::Hermes::Variant_IsValid, "variant")};
  set_if_given(settings.vacation, message.metronome().target_vacation_ns());
  set_if_given(settings.threads_per_queue, message.metronome().threads_per_queue());
  set_if_given(settings.dispatchers, message.dispatcher().dispatchers());
  set_if_given(settings.dispatchers, message.hermes().dispatchers());
  set_if_given(settings.interval, message.hermes().interval_ns());
  set_if_given(settings.most_tasks, message.tasks());
  return settings;
}

ShardKey shard_key_from(v1::Chain::ShardKey key, const ConfigPath& path) {
  switch (key) {
    case v1::Chain::SHARD_KEY_FIVE_TUPLE:
      return ShardKey::kFiveTuple;
    case v1::Chain::SHARD_KEY_INSIDE_ADDRESS:
      return ShardKey::kInsideAddress;
    case v1::Chain::SHARD_KEY_SUBSCRIBER:
      return ShardKey::kSubscriber;
    default:
      throw ConfigError(path, "is not a shard key that this worker knows");
  }
}

std::vector<std::uint8_t> ports_from(const google::protobuf::RepeatedField<std::uint32_t>& numbers,
                                     const ConfigPath& path) {
  std::vector<std::uint8_t> ports;
  for (const std::uint32_t port : numbers) {
    if (port >= AddressSpace::kPorts) throw ConfigError(path, "names a port that does not exist");
    ports.push_back(static_cast<std::uint8_t>(port));
  }
  return ports;
}

InterfaceConfig interface_from(const v1::Interface& message) {
  InterfaceConfig interface{
      .vlan = static_cast<std::uint16_t>(std::min<std::uint32_t>(message.vlan(), UINT16_MAX)),
      .addresses = {message.addresses().begin(), message.addresses().end()},
      .proxy_arp = {message.proxy_arp().begin(), message.proxy_arp().end()}};
  for (const v1::Interface::Route& route : message.routes()) {
    interface.routes.push_back({.to = route.to(), .via = {route.via().begin(), route.via().end()}});
  }
  return interface;
}

std::vector<PortTraits> traits_from(const google::protobuf::RepeatedPtrField<v1::Port>& messages) {
  std::vector<PortTraits> ports;
  for (const v1::Port& message : messages) {
    const ConfigPath path = ConfigPath() / "ports" / ports.size();
    if (!v1::Port::Side_IsValid(message.side())) throw ConfigError(path / "side", "is unknown");
    ports.push_back({.name = message.name(),
                     .side = static_cast<PortSide>(message.side()),
                     .is_routed = message.is_routed(),
                     .checks_source = !message.accepts_any_source()});
    try {
      for (const v1::Interface& each : message.interfaces()) ports.back().add(interface_from(each));
    } catch (const std::invalid_argument& error) {
      throw ConfigError(path, error.what());
    }
  }
  return ports;
}

ChainConfig chain_from(const v1::Chain& message, const ConfigPath& path) {
  ChainConfig chain{.name = message.name(),
                    .match = message.match(),
                    .shard_key = shard_key_from(message.shard_key(), path / "shard_key"),
                    .inside = {message.inside().begin(), message.inside().end()},
                    .guaranteed_cores = message.guaranteed_cores(),
                    .max_cores = message.max_cores()};
  chain.ports = ports_from(message.ports(), path / "ports");
  for (const v1::Function& function : message.functions()) {
    const ConfigPath place = path / "functions" / chain.functions.size();
    chain.functions.push_back(
        {.type = function.type(), .arguments_json = json_from(function.arguments(), place)});
  }
  return chain;
}

template <typename... Arguments>
void require(bool holds, fmt::format_string<Arguments...> cause, Arguments&&... arguments) {
  if (!holds)
    throw std::invalid_argument(fmt::format(cause, std::forward<Arguments>(arguments)...));
}

void check_reflex(const v1::Reflex& reflex, const Config& config) {
  require(
      config.scheduling.mode == SchedulingConfig::Mode::kDedicated,
      "reflex: cannot be used with a scheduling mode, which decides by itself when threads run");
  require(reflex.cores() >= 1 && reflex.cores() <= config.cores,
          "reflex.cores: must be from 1 to {}, not {}", config.cores, reflex.cores());
  require(reflex.utilisation() >= 0.01 && reflex.utilisation() <= 1,
          "reflex.utilisation: must be from 0.01 to 1, not {}", reflex.utilisation());
  for (const auto& [name, delay] : {std::pair("input_delay_ns", reflex.input_delay_ns()),
                                    {"regular_delay_ns", reflex.regular_delay_ns()}}) {
    require(delay >= kMicrosecond && delay <= kSecond, "reflex.{}: must be from 1 us to 1 s", name);
  }
}

class PlanReader {
 public:
  PlanReader(v1::Plan& plan, const Config& config) : plan_(plan), config_(config) {}

  std::vector<ShardAssignment> routes() {
    const auto shards = static_cast<int>(config_.shards);
    if (plan_.thresholds().empty()) plan_.mutable_thresholds()->Resize(shards, 0);
    require(plan_.owners_size() == shards, "owners: {} entries for {} shards", plan_.owners_size(),
            shards);
    require(plan_.thresholds_size() == shards, "thresholds: {} entries for {} shards",
            plan_.thresholds_size(), shards);
    for (const auto& [worker, offloader] : plan_.offloaders()) {
      require(core(worker, "offloaders") != core(offloader, "offloaders"),
              "offloaders: core {} offloads to itself", worker);
    }
    std::vector<ShardAssignment> routes;
    routes.reserve(shards);
    for (int shard = 0; shard < shards; ++shard) routes.push_back(route_of(shard));
    for (const v1::Pin& pin : plan_.pins()) {
      require(pin.shard() < config_.shards, "pins: there is no shard {}", pin.shard());
      add_pin(routes[pin.shard()], pin);
    }
    return routes;
  }

  std::vector<CoreId> readers(std::size_t queues) {
    require(config_.buckets == 0 || plan_.readers().empty(),
            "readers: must be empty, since the port has a RETA and the worker chooses the readers");
    if (plan_.readers().empty()) choose_readers(queues);
    require(std::cmp_equal(plan_.readers_size(), queues), "readers: {} entries for {} queues",
            plan_.readers_size(), queues);
    std::vector<CoreId> readers;
    for (const std::uint32_t reader : plan_.readers()) readers.push_back(core(reader, "readers"));
    if (config_.buckets != 0) plan_.clear_readers();
    return readers;
  }

 private:
  CoreId core(std::uint32_t number, const char* field) const {
    require(number < config_.planned_cores(), "{}: there is no core {} among {}", field, number,
            config_.planned_cores());
    return static_cast<CoreId>(number);
  }

  ShardAssignment route_of(int shard) const {
    const std::uint32_t threshold = plan_.thresholds(shard);
    require(threshold <= kSlices, "thresholds: shard {} has {}, above {}", shard, threshold,
            kSlices);
    ShardAssignment route{.owner = core(plan_.owners(shard), "owners"),
                          .threshold = static_cast<std::uint16_t>(threshold)};
    if (threshold != 0) {
      const auto link = plan_.offloaders().find(route.owner);
      require(link != plan_.offloaders().end(),
              "thresholds: shard {} offloads, but its owner, core {}, has no offloading core",
              shard, route.owner);
      route.offloader = static_cast<CoreId>(link->second);
    }
    return route;
  }

  void add_pin(ShardAssignment& route, const v1::Pin& pin) const {
    require(route.pin_count < ShardAssignment::kMaxPins, "pins: shard {} has more than {}",
            pin.shard(), ShardAssignment::kMaxPins);
    require(std::ranges::count(route.pins(), pin.flow(), &Pin::flow) == 0,
            "pins: flow {:#x} is pinned twice", pin.flow());
    route.pin_slots[route.pin_count++] = {.flow = pin.flow(), .core = core(pin.core(), "pins")};
    std::ranges::sort(std::span(route.pin_slots).first(route.pin_count), {}, &Pin::flow);
  }

  // A queue stays with the core of its own number while that core works.
  void choose_readers(std::size_t queues) {
    const std::set<std::uint32_t> owners(plan_.owners().begin(), plan_.owners().end());
    const std::vector<std::uint32_t> working(owners.begin(), owners.end());
    for (std::size_t queue = 0; queue < queues; ++queue) {
      const auto home = static_cast<std::uint32_t>(queue % config_.planned_cores());
      plan_.add_readers(owners.contains(home) ? home : working[queue % working.size()]);
    }
  }

  v1::Plan& plan_;
  const Config& config_;
};

// Each of these keeps packets or flows where a move between hosts would not find them.
void prepare_for_cluster(Config& config) {
  const auto refuse_if = [](bool is_used, const ConfigPath& path) {
    if (is_used) throw ConfigError(path, "cannot be used in a cluster");
  };
  refuse_if(config.reframer.has_value(), ConfigPath() / "worker" / "reframer");
  refuse_if(config.backpressure, ConfigPath() / "worker" / "rings");
  refuse_if(config.smartnic.has_value(), ConfigPath() / "smartnic");
  refuse_if(config.scheduling.mode == SchedulingConfig::Mode::kShared, ConfigPath() / "rx");
  refuse_if(config.scheduling.tasks != 0, ConfigPath() / "scheduler");
  for (std::size_t chain = 0; chain < config.chains.size(); ++chain) {
    refuse_if(config.chains[chain].shard_key == ShardKey::kSubscriber,
              ConfigPath() / "chains" / chain / "shard_key");
  }
  check_limits(config);
  config.cluster = std::make_shared<HostRoutes>();
}

}  // namespace

Config config_from(const v1::Config& message) {
  Config config{.backpressure = message.backpressure(),
                .seed = message.seed(),
                .priority_match = message.priority_match(),
                .first_come_first_served = message.first_come_first_served(),
                .directory = message.directory(),
                .plugins = {message.plugins().begin(), message.plugins().end()},
                .scheduling = scheduling_from(message.scheduling())};
  for (const v1::OtherFile& file : message.other_files()) {
    config.other_files.push_back(
        {.name = file.name(), .role = file.role(), .is_written = file.is_written()});
  }
  config.ports = traits_from(message.ports());
  config.replayed_ports = traits_from(message.replayed_ports());
  for (const v1::AddressSpace& space : message.address_spaces()) {
    const ConfigPath path = ConfigPath() / "address_spaces" / config.address_spaces.size();
    config.address_spaces.push_back({.vlans = {space.vlans().begin(), space.vlans().end()},
                                     .ports = ports_from(space.ports(), path / "ports"),
                                     .all_pppoe_sessions = space.all_pppoe_sessions()});
  }
  set_if_given(config.cores, message.cores());
  set_if_given(config.shards, message.shards());
  set_if_given(config.max_flows, message.max_flows());
  set_if_given(config.flow_timeout, message.flow_timeout_ns());
  set_if_given(config.ring_size, message.ring_size());
  set_if_given(config.batch, message.batch());
  set_if_given(config.hold_size, message.hold_size());
  if (message.has_reframer()) {
    ReframerConfig& reframer = config.reframer.emplace();
    set_if_given(reframer.timeout, message.reframer().timeout_ns());
    set_if_given(reframer.burst, message.reframer().burst());
    set_if_given(reframer.capacity, message.reframer().capacity());
  }
  if (message.has_smartnic()) {
    const v1::SmartNic& given = message.smartnic();
    if (!v1::SmartNic::Mode_IsValid(given.mode()))
      throw ConfigError(ConfigPath() / "smartnic" / "mode", "is unknown");
    SmartNicConfig& nic = config.smartnic.emplace();
    nic.mode = static_cast<SmartNicConfig::Mode>(given.mode());
    nic.offload = given.offload();
    set_if_given(nic.table, given.table());
    set_if_given(nic.updates, given.updates());
    if (given.rate_pps() != 0) nic.rate = given.rate_pps();
  }
  for (const v1::Chain& chain : message.chains()) {
    config.chains.push_back(chain_from(chain, ConfigPath() / "chains" / config.chains.size()));
  }
  lay_out_cores(config);
  if (message.is_in_cluster()) prepare_for_cluster(config);
  return config;
}

v1::SmartNic message_of(const SmartNicConfig& settings) {
  v1::SmartNic message;
  message.set_mode(static_cast<v1::SmartNic::Mode>(settings.mode));
  message.set_table(settings.table);
  message.set_updates(settings.updates);
  message.set_rate_pps(settings.rate);
  message.set_offload(settings.offload);
  return message;
}

std::string json_from(const google::protobuf::Struct& message, const ConfigPath& path) {
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(message, &json).ok()) {
    throw ConfigError(path, "has unreadable arguments");
  }
  return json;
}

v1::Plan even_plan(const Config& config) {
  v1::Plan plan;
  for (std::size_t shard = 0; shard < config.shards; ++shard)
    plan.add_owners(shard % config.planned_cores());
  return plan;
}

v1::Plan amended(v1::Plan plan, const v1::MoveRequest& move) {
  require(std::cmp_less(move.shard(), plan.owners_size()), "there is no shard {} among {}",
          move.shard(), plan.owners_size());
  require(move.has_core() || move.has_flow(), "to move a shard, name the core that is to own it");
  if (!move.has_flow()) {
    plan.set_owners(static_cast<int>(move.shard()), move.core());
    plan.set_thresholds(static_cast<int>(move.shard()), 0);
    return plan;
  }
  auto& pins = *plan.mutable_pins();
  const auto is_its = [&](const v1::Pin& pin) { return pin.flow() == move.flow(); };
  pins.erase(std::ranges::remove_if(pins, is_its).begin(), pins.end());
  if (move.has_core()) {
    v1::Pin& pin = *pins.Add();
    pin.set_shard(move.shard());
    pin.set_flow(move.flow());
    pin.set_core(move.core());
  }
  return plan;
}

Placement complete_plan(v1::Plan& plan, const Config& config, std::size_t queues) {
  if (plan.has_reflex()) check_reflex(plan.reflex(), config);
  PlanReader reader(plan, config);
  return {.routes = reader.routes(), .readers = reader.readers(queues)};
}

}  // namespace flowshift
