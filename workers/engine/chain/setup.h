// What a network function may ask of the engine while it is built.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "workers/engine/catalogue.h"
#include "workers/engine/chain/argument.h"
#include "workers/engine/config.h"
#include "workers/engine/log/log.h"
#include "workers/engine/steering.h"

namespace flowshift {

// What the functions of all chains have told the engine.
struct Declarations {
  Steering steering;
  Nanos shortest_timeout;
  Catalogue catalogue;
  std::vector<std::unique_ptr<LogStream>> logs;
  std::vector<ConfigProblem> warnings;
  std::size_t table_bytes = 0;
  bool follows_connections = false;
  bool reads_files = false;
};

class Setup {
 public:
  // `hidden` collects the prefixes that the chain's functions translate.
  Setup(Argument arguments, std::string name, const Config& config, const ChainConfig& chain,
        Declarations& declarations, PrefixSet& hidden)
      : arguments_(std::move(arguments)),
        name_(std::move(name)),
        config_(&config),
        chain_(&chain),
        declarations_(&declarations),
        hidden_(&hidden) {}

  const Argument& arguments() const { return arguments_; }
  // "chain/function".
  const std::string& name() const { return name_; }
  // Like the arguments, these two last only as long as the constructor runs.
  const Config& config() const { return *config_; }
  const ChainConfig& chain() const { return *chain_; }
  // It outlives the function, and is complete only once every function has been built.
  const Steering& steering() const { return declarations_->steering; }

  // The file that an argument names, for reading. It is relative to the configuration.
  std::string file(const Argument& argument) const {
    declarations_->reads_files = true;
    return file_for(FileUse::kRead, argument.text(), *config_, argument.path());
  }
  // Something that the operator should know, but that need not stop the worker.
  void warn(const Argument& argument, std::string cause) {
    declarations_->warnings.push_back({.path = argument.path(), .cause = std::move(cause)});
  }

  // Before filling a table whose size an argument gives. A whole configuration has 1 GiB for those.
  void budget_table(const Argument& size, std::size_t bytes) {
    constexpr std::size_t kBudget = 1U << 30U;
    if (bytes > kBudget - declarations_->table_bytes) {
      size.refuse("the tables of all functions together may take at most 1GiB");
    }
    declarations_->table_bytes += bytes;
  }

  // Reported under `functions`.
  CounterId counter(std::string_view name) { return declarations_->catalogue.counter(name_, name); }
  // One of thousands: it is reported only once it has counted something.
  CounterId sparse_counter(std::string_view name) {
    return declarations_->catalogue.sparse_counter(name_, name);
  }
  // Reported under `dropped`. By custom the name begins with the function's.
  Verdict drop_reason(std::string_view name) { return declarations_->catalogue.drop_reason(name); }

  // A log at the file or udp://ADDRESS:PORT that `destination` names; see log.h. Records that find
  // their core's ring full are counted as `log_lost`.
  template <typename Encoder>
  Log<typename Encoder::Record> log(const Argument& destination, Encoder encoder) {
    auto& logs = declarations_->logs;
    logs.push_back(std::make_unique<TypedLogStream<Encoder>>(
        Destination::from(destination, *config_), destination.path(), std::move(encoder)));
    return {.stream = static_cast<std::uint32_t>(logs.size() - 1), .lost = counter("log_lost")};
  }

  // Reads an optional argument that idle_limit() may return. No flow is asked for its limit until
  // it has been idle for the shortest of these.
  Nanos timeout(std::string_view key, Nanos fallback) {
    const auto given = arguments_.optional(key);
    const Nanos value = given ? given->duration(kMinFlowTimeout, kMaxFlowTimeout) : fallback;
    declarations_->shortest_timeout = std::min(declarations_->shortest_timeout, value);
    return value;
  }

  // From now on, in every chain, an ICMP error takes the flow of the packet that it quotes, and a
  // fragment that comes before its datagram's first waits for it.
  void follow_connections() { declarations_->follows_connections = true; }

  // Says that the function makes `inside` addresses appear as `outside` ones.
  void translates(const PrefixSet& inside, const PrefixSet& outside) {
    hidden_->add(inside);
    declarations_->steering.divide_ports_of(outside);
  }

  // See Services::add().
  template <typename Address>
  [[nodiscard]] bool serves(Endpoint<Address> front, Endpoint<Address> member,
                            std::uint8_t protocol) {
    return declarations_->steering.services().add(front, member, protocol);
  }

 private:
  Argument arguments_;
  std::string name_;
  const Config* config_;
  const ChainConfig* chain_;
  Declarations* declarations_;
  PrefixSet* hidden_;
};

}  // namespace flowshift
