// A firewall, an IDS and a NAT on three cores, with clients that check how they are translated.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "tests/engine/support/rig.h"
#include "tests/functions/ids_packets.h"
#include "workers/base/random.h"

namespace flowshift::test::gateway {

constexpr std::size_t kCores = 3;
constexpr std::size_t kShards = 4;

inline const std::string kDependent = R"("mapping": "address_and_port_dependent")";
inline const std::string kIndependent = R"("mapping": "endpoint_independent")";
inline const std::string kBlocks = R"("port_allocation": "blocks", "block_size": 64)";

inline std::uint64_t gauge_of(const Rig& rig, const std::string& name) {
  const auto all = rig.shared_state().chains.gauges();
  return std::ranges::find(all, name, &Gauge::name)->value;
}

inline std::size_t flows_in(const Rig& rig) {
  std::size_t flows = 0;
  for (ShardId shard = 0; shard < kShards; ++shard)
    flows += rig.shared_state().shard(shard).table.size();
  return flows;
}

// Leaves hand-offs, and whatever else is under way, half done.
inline void stir(Rig& rig, Random& random) {
  if (random.chance(0.2)) {
    for (ShardAssignment& route : rig.placement.routes) route.owner = random.below(kCores);
    rig.aim_for_readers({0});
  }
  for (std::size_t polls = random.below(4); polls != 0; --polls)
    rig.host.poll(random.below(kCores));
  rig.coordinator.step();
}

// One UDP flow from inside.
struct Client {
  static Client numbered(std::size_t number) {
    return {.request = {.source = fmt::format("10.0.0.{}", 1 + number % 50),
                        .source_port = static_cast<std::uint16_t>(2000 + number),
                        .destination_port = static_cast<std::uint16_t>(number % 5 == 0 ? 23 : 80)}};
  }

  // Each is false if the packet was dropped, or translated otherwise than before.
  bool send(Rig& rig) {
    const Bytes sent = rig.pass(request.frame());
    if (sent.empty()) return false;
    const std::pair now(fmt::format("{}", fmt::join(std::span(sent).subspan(26, 4), ".")),
                        static_cast<std::uint16_t>(sent[34] << 8U | sent[35]));
    if (seen_as.first.empty()) seen_as = now;
    return seen_as == now;
  }
  bool is_answered(Rig& rig) const {
    Datagram reply = request.reversed();
    std::tie(reply.destination, reply.destination_port) = seen_as;
    const Bytes sent = rig.pass(reply.frame());
    return !sent.empty() && (sent[36] << 8U | sent[37]) == request.source_port;
  }

  Datagram request;
  std::pair<std::string, std::uint16_t> seen_as;
};

class GatewayTest : public testing::TestWithParam<std::string> {
 protected:
  GatewayTest() {
    std::filesystem::create_directories(folder_);
    std::ofstream(folder_ / "a.rules")
        << R"(drop http any any -> any any (http.uri; content:"/evil"; sid:1;))" << '\n'
        << R"(alert tcp any any -> any any (content:"user"; flowbits:set,a; noalert; sid:2;))"
        << '\n'
        << R"(drop tcp any any -> any any (content:"quit"; flowbits:isset,a; sid:3;))";
  }
  ~GatewayTest() override { std::filesystem::remove_all(folder_); }

  // A small pool, so that a port which is given twice shows.
  Config configured(int denied_port, bool has_ids = true,
                    const std::string& pool = "203.0.113.1") const {
    std::vector<FunctionConfig> functions{
        {"firewall", fmt::format(R"({{"default": "allow", "rules": [{{"deny": "dst port {}"}}]}})",
                                 denied_port)},
        {"monitor", "{}"},
        {"nat",
         fmt::format(R"({{"inside": "10.0.0.0/8", "addresses": "{}", "ports": "1024-9215", {}}})",
                     pool, GetParam())}};
    if (has_ids) functions.push_back({"ids", R"({"rules": "a.rules"})"});
    Config config = config_of(std::move(functions), kCores, kShards);
    config.directory = folder_;
    config.hold_size = 1024;
    return config;
  }

  static void expect_distinct(const std::vector<Client>& clients) {
    std::set<std::pair<std::uint16_t, std::uint16_t>> tuples;
    for (const Client& client : clients)
      EXPECT_TRUE(tuples.emplace(client.seen_as.second, client.request.destination_port).second);
  }

  const std::filesystem::path folder_ =
      std::filesystem::path(testing::TempDir()) / fmt::format("flowshift-gateway-{}", getpid());
};

}  // namespace flowshift::test::gateway
