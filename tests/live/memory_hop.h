#pragma once

#include "tests/live/memory_port.h"
#include "workers/tools/rig/memory_control_plane.h"

namespace flowshift::test::forwarding {

// A routed hop between two ports, whose MTUs are 1,500 and 1,400. Its chain only declares
// addresses.
struct MemoryHop {
  explicit MemoryHop(std::vector<FunctionConfig> functions = {}) {
    Config config{
        .chains = {{.name = "c", .functions = std::move(functions)}},
        .ports = {{.name = "inside", .is_routed = true}, {.name = "outside", .is_routed = true}}};
    config.ports[0].add({.addresses = {"10.0.0.1/16", "2001:db8:1::1/64"},
                         .routes = {{"10.8.0.0/16", {"10.0.0.254"}}}});
    config.ports[0].add({.vlan = 100, .addresses = {"10.100.0.1/24"}});
    config.ports[1].add({.addresses = {"203.0.113.1/24", "2001:db8:2::1/64"},
                         .routes = {{"0.0.0.0/0", {"203.0.113.254"}}, {"::/0", {"fe80::254"}}},
                         .proxy_arp = {"203.0.113.16/28"}});
    router.change_routes(config);
    router.serve(config, chains.emplace(config));
  }

  std::unique_ptr<ControlPlane> make_kernel() {
    auto made = std::make_unique<MemoryControlPlane>(ports);
    kernel = made.get();
    return made;
  }

  MemoryPort inside{{}, 0};
  MemoryPort outside{{}, 1};
  std::array<Port*, 2> ports{&inside, &outside};
  HeapDriver driver;
  TxPorts tx_ports{0, driver, ports};
  std::optional<ChainSet> chains;
  MemoryControlPlane* kernel = nullptr;
  Router router{make_kernel(), ports.size()};
  Nanos now = kHour;
};

}  // namespace flowshift::test::forwarding
