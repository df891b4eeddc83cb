#include <fmt/format.h>

#include <ctime>
#include <string>
#include <vector>

#include "experiments/benchmarks/benchmarks.h"
#include "workers/base/random.h"
#include "workers/net/address.h"
#include "workers/tools/rig/rig.h"
#include "workers/tools/rig/series.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kManyRules = 10'000;
constexpr std::size_t kNewFlows = 500'000;
constexpr int kRuleTurns = 9;

std::string net_around(std::uint64_t address, std::uint64_t length) {
  const auto network = static_cast<std::uint32_t>(address >> (32 - length) << (32 - length));
  return fmt::format("net {}/{}", to_string(Be32{network}), length);
}

// Both are among the generator's addresses, so that no rule can be dismissed at a glance.
std::string inside_net(Random& random) {
  const std::uint64_t address = (10U << 24U) + random.below(1U << 24U);
  return net_around(address, 16 + random.below(17));
}
std::string outside_net(Random& random) {
  const std::uint64_t address = (11U << 24U) + random.below(89U << 24U);
  return net_around(address, 16 + random.below(17));
}

std::string access_rule(Random& random) {
  const std::string source = inside_net(random);
  const std::string destination = outside_net(random);
  const std::uint64_t port = random.chance(0.5) ? 443 : 1 + random.below(10'000);
  switch (random.below(5)) {
    case 0:
      return fmt::format("src {} and dst {}", source, destination);
    case 1:
      return fmt::format("dst {} and tcp dst port {}", destination, port);
    case 2:
      return fmt::format("src {} and udp dst portrange {}-{}", source, port, port + 100);
    case 3:
      return fmt::format("dst net 2001:db8:{:x}::/48 and tcp dst port {}", random.below(65536),
                         port);
    default:
      return fmt::format("src {} and dst {} and tcp dst port {}", source, destination, port);
  }
}

// Every rule allows, since the rig takes no drops. Most flows match none, which is the worst case.
Config firewall_config(std::size_t count, std::string (*make_rule)(Random&)) {
  Random random(1);
  std::vector<std::string> rules;
  while (rules.size() < count)
    rules.push_back(fmt::format(R"({{"allow": "{}"}})", make_rule(random)));
  return one_chain({{.type = "firewall",
                     .arguments_json = fmt::format(R"({{"default": "allow", "rules": [{}]}})",
                                                   fmt::join(rules, ","))}});
}

// Each address lies by itself, so that none merges with another.
Config set_config(std::size_t count) {
  Random random(1);
  std::vector<std::string> addresses;
  while (addresses.size() < count) {
    addresses.push_back(
        to_string(Be32{static_cast<std::uint32_t>((11U << 24U) + random.below(89U << 24U))}));
  }
  const std::string arguments = fmt::format(
      R"({{"default": "allow", "sets": {{"listed": ["{}"]}},
           "rules": [{{"allow": "any", "destination": "listed"}}]}})",
      fmt::join(addresses, R"(",")"));
  return one_chain({{.type = "firewall", .arguments_json = arguments}});
}

void compare_sizes(std::string_view kind, const Config& one, const Config& many) {
  fmt::print("firewall, {} (measured)\n", kind);
  const auto print = [](std::string_view flows, const Series& of_one, const Series& of_many) {
    print_row(fmt::format("cpu_ns_per_packet, {}, the smaller", flows), of_one.median());
    print_row(fmt::format("cpu_ns_per_packet, {}, the larger", flows), of_many.median());
    print_row(fmt::format("cost of the larger over the smaller, {}", flows),
              (of_many / of_one).median());
  };

  const std::clock_t start = std::clock();
  const ChainSet loaded(many);
  print_row("cpu_s to load", static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);

  const std::vector<SmallFrame> repeated = uniform_frames(10'000, 2'000'000);
  const std::vector<SmallFrame> firsts = uniform_frames(kNewFlows, kNewFlows);
  Rig with_one(one, dealt_evenly(one), repeated);
  Rig with_many(many, dealt_evenly(many), repeated);
  Series established_one;
  Series established_many;
  Series new_one;
  Series new_many;
  for (int turn = 0; turn < kRuleTurns; ++turn) {
    established_one.add(with_one.play().busy[0]);
    established_many.add(with_many.play().busy[0]);
    new_many.add(Rig(many, dealt_evenly(many), firsts).opening().busy[0]);
    new_one.add(Rig(one, dealt_evenly(one), firsts).opening().busy[0]);
  }
  print("established", established_one, established_many);
  print("new flows", new_one, new_many);
}

}  // namespace

void firewall() {
  compare_sizes("a block list of 1 and of 10,000 rules", firewall_config(1, outside_net),
                firewall_config(kManyRules, outside_net));
  compare_sizes("an access list of 1 and of 10,000 rules", firewall_config(1, access_rule),
                firewall_config(kManyRules, access_rule));
  compare_sizes("a set of 10 and of 100,000 addresses", set_config(10), set_config(100'000));
}

}  // namespace flowshift::benchmarks
