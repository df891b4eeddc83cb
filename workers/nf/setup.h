// What a network function may ask of the engine while it is built.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "workers/nf/argument.h"
#include "workers/nf/config.h"
#include "workers/nf/counter_registry.h"
#include "workers/nf/file_claims.h"
#include "workers/nf/inside.h"
#include "workers/nf/keeper.h"
#include "workers/nf/log.h"
#include "workers/nf/steering.h"

namespace flowshift {

// What the functions of all chains have told the engine.
struct Declarations {
  Steering steering;
  Nanos shortest_timeout;
  FileClaims files;
  PortSides sides;  // Complete only once every chain has been built.
  CounterRegistry counter_registry;
  PrefixSet translated;  // The outside addresses that inside hosts appear as.
  std::vector<std::unique_ptr<LogStream>> logs;
  std::vector<ConfigProblem> warnings;
  std::vector<std::string> counting_at_shutdown;
  std::vector<std::string> resuming_all_first;
  std::size_t table_bytes = 0;
  Nanos warm_up = 0;
  bool follows_connections = false;
  bool reads_files = false;
  std::uint16_t lowest_translated_port = 1024;
  // How often the functions have changed while they ran. Cached actions carry this number.
  mutable std::atomic<std::uint32_t> adjustments{0};
};

// What the functions of one chain have told the engine.
struct ChainDeclarations {
  Inside& inside;
  std::vector<Argument> arguments;                      // Each function's.
  std::size_t building = 0;                             // The one whose constructor is running.
  PrefixSet hidden;                                     // The prefixes that they translate.
  std::vector<std::pair<Endpoint4, Endpoint4>> served;  // Fronts, and their members.
  std::optional<ConfigPath> needs_sides;
  std::optional<Be32> tunnel_end;
  Keeper* keeper = nullptr;
  bool groups_by_address = false;
};

class Setup {
 public:
  Setup(Argument arguments, std::string name, const Config& config, const ChainConfig& chain,
        Declarations& declarations, ChainDeclarations& own)
      : arguments_(std::move(arguments)),
        name_(std::move(name)),
        config_(&config),
        chain_(&chain),
        declarations_(&declarations),
        own_(&own) {}

  const Argument& arguments() const { return arguments_; }
  // "chain/function".
  const std::string& name() const { return name_; }
  // Like the arguments, these two last only as long as the constructor runs.
  const Config& config() const { return *config_; }
  const ChainConfig& chain() const { return *chain_; }
  // It outlives the function, and is complete only once every function has been built.
  const Steering& steering() const { return declarations_->steering; }

  // What the chain's earlier functions have passed to translates() as inside, and to serves().
  const PrefixSet& hidden_so_far() const { return own_->hidden; }
  const std::vector<std::pair<Endpoint4, Endpoint4>>& served_so_far() const { return own_->served; }
  // This too outlives the function, and is complete only once every function has been built.
  const Inside& inside() const { return own_->inside; }

  // Turns on anti-spoofing: the chain drops packets that come by an outside port with an inside
  // source address.
  void guard_inside() { own_->inside.guard(); }
  // Call this if `argument` depends on inbound or outbound. The configuration is then refused if
  // neither the ports nor the chain's inside prefixes can tell the two apart.
  void require_sides(const Argument& argument) { own_->needs_sides = argument.path(); }

  // The file that an argument names, for reading. It is relative to the configuration.
  std::string file(const Argument& argument) const {
    declarations_->reads_files = true;
    std::string file = file_for(FileUse::kRead, argument.text(), *config_, argument.path());
    declarations_->files.claim(file, FileClaims::Kind::kRead, "read by " + name_, argument.path());
    return file;
  }
  // Something that the operator should know, but that need not stop the worker.
  void warn(const Argument& argument, std::string cause) {
    declarations_->warnings.push_back({.path = argument.path(), .cause = std::move(cause)});
  }

  // Call this before filling a table whose size an argument gives. It refuses the argument if all
  // such tables in the configuration would together exceed 1 GiB.
  void budget_table(const Argument& size, std::size_t bytes) {
    constexpr std::size_t kBudget = 1U << 30U;
    if (bytes > kBudget - declarations_->table_bytes) {
      size.refuse("the tables of all functions together may take at most 1GiB");
    }
    declarations_->table_bytes += bytes;
  }

  // Reported under `functions`.
  CounterId counter(std::string_view name) {
    return declarations_->counter_registry.counter(name_, name);
  }
  // For a function with thousands of counters. A sparse counter is reported only once it is not 0.
  CounterId sparse_counter(std::string_view name) {
    return declarations_->counter_registry.sparse_counter(name_, name);
  }
  // Reported under `dropped`. By custom the name begins with the function's.
  Verdict drop_reason(std::string_view name) {
    return declarations_->counter_registry.drop_reason(name);
  }

  // A log at the file or udp://ADDRESS:PORT that `destination` names; see log.h. Records that find
  // their core's ring full, or that cannot be written, are counted as `log_lost`.
  template <typename Encoder>
  Log<typename Encoder::Record> log(const Argument& destination, Encoder encoder) {
    auto& logs = declarations_->logs;
    const CounterId lost = counter("log_lost");
    logs.push_back(std::make_unique<TypedLogStream<Encoder>>(
        Destination::from(destination, *config_), destination.path(), lost, std::move(encoder)));
    if (const Destination& place = logs.back()->destination(); place.is_file()) {
      const bool is_binary = logs.back()->is_binary();
      declarations_->files.claim(
          place.name, is_binary ? FileClaims::Kind::kAppendBinary : FileClaims::Kind::kAppendLines,
          (is_binary ? "the binary log of " : "the log of ") + name_, destination.path());
    }
    return {.stream = static_cast<std::uint32_t>(logs.size() - 1), .lost = lost};
  }

  // Reads an optional timeout argument, for idle_limit() to return. If this function lacks the key,
  // the result is the longest value that another function of the chain has for it, or else
  // `fallback`. That way a default never overrides what the operator wrote. The engine calls
  // idle_limit() only for flows that have been idle for the shortest timeout that was read here.
  Nanos timeout(std::string_view key, Nanos fallback) {
    const auto given = arguments_.optional(key);
    const Nanos value = given ? given->duration(kMinFlowTimeout, kMaxFlowTimeout)
                              : given_elsewhere(key).value_or(fallback);
    declarations_->shortest_timeout = std::min(declarations_->shortest_timeout, value);
    return value;
  }

  // Turns on two conntrack features for all chains. An ICMP error joins the flow of the packet that
  // it quotes, and a fragment that arrives before its datagram's first fragment waits for that one.
  void follow_connections() { declarations_->follows_connections = true; }

  // Makes the engine call close() for every flow when a run ends, even if no function has a log.
  // What close() counts then is included in the report.
  void count_at_shutdown() { declarations_->counting_at_shutdown.push_back(name_); }

  // Makes an upgrade wait this long before the new worker takes over, so that the function can
  // learn what the running one knows, such as the health of backends.
  void warm_up(Nanos time) { declarations_->warm_up = std::max(declarations_->warm_up, time); }

  // Says that open() could give a new flow something that an old flow still holds, if the old flow
  // has not been resumed yet. A live change then pauses traffic until all flows are resumed, unless
  // the function takes over from its predecessor.
  void resume_all_flows_first() { declarations_->resuming_all_first.push_back(name_); }

  // Says that the function makes `inside` addresses appear as `outside` ones.
  void translates(const PrefixSet& inside, const PrefixSet& outside) {
    own_->hidden.add(inside);
    own_->inside.add(inside);
    own_->inside.guard();
    declarations_->translated.add(outside);
    declarations_->steering.divide_ports_of(outside);
  }

  // Keeps all flows of a translated inside host in one shard, whatever the chain's `shard_key`. The
  // result is the table that steers replies to that shard. It outlives the function.
  PortOwners& keep_hosts_together(const AddressNumbers& outside) {
    own_->groups_by_address = true;
    resume_all_flows_first();
    if (config().cluster) declarations_->steering.give_shards_whole_addresses();
    return declarations_->steering.share_ports_of(outside);
  }
  // Declares the lowest TCP or UDP port that the function gives out. If a routed hop has the same
  // address as the function, packets for lower ports go to the machine's own network stack.
  void uses_ports_from(std::uint16_t first) {
    declarations_->lowest_translated_port = std::min(declarations_->lowest_translated_port, first);
  }

  // Increment this when the function changes its behaviour outside adjust(), as after a health
  // check. That invalidates all actions on the fast path.
  std::atomic<std::uint32_t>& adjustments() const { return declarations_->adjustments; }

  // Lets the chain's other functions find the inside endpoint behind a translated one. The
  // translator must last as long as the function.
  void add_translator(const Translator& translator) {
    own_->inside.add_translator(translator, own_->building);
  }

  // Declares that `member` answers for `front`, as a backend does for a VIP; see Services::add().
  template <typename Address>
  [[nodiscard]] bool serves(Endpoint<Address> front, Endpoint<Address> member,
                            std::uint8_t protocol) {
    if constexpr (std::is_same_v<Address, Be32>) own_->served.emplace_back(front, member);
    return declarations_->steering.services().add(front, member, protocol);
  }

  // Under `shard_key: subscriber`, packets are of Network::kLine, and flows are subscribers; see
  // lines.h. Such a chain takes only functions that call one of these.
  void allow_lines() { takes_lines_ = true; }
  void require_lines() {
    allow_lines();
    if (chain_->shard_key != ShardKey::kSubscriber) {
      arguments_.refuse(
          "keeps state for each subscriber, so its chain needs 'shard_key: subscriber'");
    }
  }
  bool takes_lines() const { return takes_lines_; }
  // GRE packets to this address join the flow of the subscriber that their GRE key names.
  void end_tunnels_at(Be32 address) { own_->tunnel_end = address; }

  // The keeper must last as long as the function, which must be its chain's first.
  void keep_packets(Keeper& keeper) {
    if (config_->backpressure) {
      arguments_.refuse(
          "cannot be used with 'worker.rings: backpressure', because the packets that it queues "
          "would stop the worker from reading its ports");
    }
    own_->keeper = &keeper;
  }

  // Whether any function of the chain has this argument.
  bool is_given_in_chain(std::string_view key) const {
    return std::ranges::any_of(own_->arguments, [&](const Argument& each) {
      return each.is_mapping() && each.optional(key).has_value();
    });
  }

 private:
  std::optional<Nanos> given_elsewhere(std::string_view key) const {
    std::optional<Nanos> longest;
    std::vector<ConfigProblem> theirs;  // Their own function reports them.
    for (const Argument& other : own_->arguments) {
      collect_problems(theirs, [&] {
        if (const auto given = other.optional(key)) {
          longest =
              std::max(longest.value_or(0), given->duration(kMinFlowTimeout, kMaxFlowTimeout));
        }
      });
    }
    return longest;
  }

  Argument arguments_;
  std::string name_;
  const Config* config_;
  const ChainConfig* chain_;
  Declarations* declarations_;
  ChainDeclarations* own_;
  bool takes_lines_ = false;
};

}  // namespace flowshift
