// flowshift-worker: the stand-alone worker. The `flowshift` command starts it.

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <fstream>
#include <map>
#include <optional>
#include <sstream>

#include "workers/agent/check.h"
#include "workers/cache/monitor.h"
#include "workers/cache/probe.h"
#include "workers/cluster_sim/stepping.h"
#include "workers/live/drivers.h"
#include "workers/live/live_host.h"
#include "workers/main/frame_pools.h"
#include "workers/main/privileges.h"
#include "workers/main/serving.h"
#include "workers/replay/arena_frames.h"
#include "workers/replay/host.h"
#include "workers/replay/rate_options.h"
#include "workers/sim/replay.h"
#include "workers/trace/program.h"

namespace flowshift {
namespace {

// What only `flowshift worker` gives.
struct Daemon {
  std::string configuration;  // A file that holds a ConfigureRequest.
  std::vector<std::string> directories;
  std::string user;
  Background background;
};

void serve_live(std::vector<PortConfig> ports, const ArenaConfig& arena, ServerOptions options,
                const Daemon& daemon, const std::string& resctrl) {
  std::optional<CacheMonitor> cache;
  if (!resctrl.empty()) {
    cache.emplace(resctrl);
    options.complete_tick = [&cache](v1::Telemetry& tick) { cache->report(tick); };
  }
  if (daemon.configuration.empty()) {
    serve_parent(options, [&](ThreadGroup& thread_group) {
      return std::make_unique<LiveHost>(driver_for(ports, arena), thread_group);
    });
    return;
  }
  std::ostringstream request;
  request << std::ifstream(daemon.configuration, std::ios::binary).rdbuf();
  options.own_configuration = request.str();
  options.directories = daemon.directories;
  for (PortConfig& port : ports) {
    port.inherited = numbers_of(options.upgrade.inherited, port.offered_name());
    port.inherited_host_tap = numbers_of(options.upgrade.inherited, port.offered_host_tap_name());
  }
  const auto once_open = [&] {
    for (const NamedDescriptor& each : options.upgrade.inherited) close(each.number);
    drop_privileges(daemon.user);
  };
  const auto make_host = [&](ThreadGroup& thread_group) {
    return std::make_unique<LiveHost>(driver_for(ports, arena), thread_group, once_open);
  };
  serve_as_daemon(options, make_host, daemon.background);
}

std::unique_ptr<FrameStore> frames_for(const ArenaConfig& arena, Metadata metadata) {
  if (arena.bytes == 0) return std::make_unique<FramePools>(metadata);
  return std::make_unique<ArenaFrames>(arena, metadata);
}

void add_arena_options(CLI::App& command, ArenaConfig& arena) {
  static const std::map<std::string, PageKind> kinds{{"hugetlb", PageKind::kHugetlb},
                                                     {"transparent", PageKind::kTransparent},
                                                     {"small", PageKind::kSmall}};
  const auto set_size = [&arena](std::size_t mib) { arena.bytes = mib * kMebibyte; };
  const auto set_pages = [&arena](const std::string& kind) { arena.pages = kinds.at(kind); };
  CLI::Option* size =
      command.add_option_function<std::size_t>("--arena-mib", set_size, "Keep buffers in an arena")
          ->check(CLI::Range(16, 65'536));
  command.add_option_function<std::string>("--arena-pages", set_pages, "The pages to try first")
      ->check(CLI::IsMember(kinds))
      ->needs(size);
  command.add_option("--slice-aware", arena.slice_aware, "auto, or a profile")->needs(size);
}

void add_upgrade_options(CLI::App& command, UpgradeOptions& upgrade) {
  const auto add_list = [&](const char* name, std::vector<NamedDescriptor>& list,
                            const char* help) {
    const auto add = [&list](const std::pair<int, std::string>& each) {
      list.push_back({.name = each.second, .number = each.first});
    };
    command.add_option_function<std::pair<int, std::string>>(name, add, help)
        ->allow_extra_args(false)
        ->trigger_on_parse();
  };
  command.add_option("--upgrades", upgrade.listener, "The descriptor on which successors call");
  command.add_option("--predecessor", upgrade.predecessor, "A connection to the worker to replace");
  add_list("--keep", upgrade.kept, "A descriptor to pass on to a successor, and its name");
  add_list("--inherit", upgrade.inherited, "A descriptor of the worker to replace, and its name");
}

// The options after each --port describe that port.
void add_live_command(CLI::App& app, ServerOptions& server, ArenaConfig& arena, Daemon& daemon) {
  using PortFields = std::tuple<std::string, std::string, std::string, std::size_t, bool>;
  const auto ports = std::make_shared<std::vector<PortConfig>>();
  const auto resctrl = std::make_shared<std::string>();
  const auto port = [ports]() -> PortConfig& {
    if (ports->empty()) throw CLI::RequiredError("An earlier --port");
    return ports->back();
  };
  const auto add_port = [ports](const PortFields& fields) {
    PortConfig& added = ports->emplace_back();
    std::tie(added.name, added.type, added.device, added.queue_size, added.wire_order) = fields;
  };
  CLI::App& live = *app.add_subcommand("live", "Serve the API, and forward between network ports");
  live.add_option("--listen", server.address, "Such as unix:/run/worker.sock")->required();
  live.add_option("--tls", server.tls, "A folder with ca.pem, certificate.pem and key.pem");
  live.add_flag("--insecure", server.insecure, "Serve other machines without TLS");
  live.add_option("--socket", server.local_socket, "Serve this Unix socket too, without TLS");
  live.add_option("--daemon", daemon.configuration, "Start on the ConfigureRequest in this file");
  live.add_option("--state", server.state_file, "Keep the flows here between runs");
  live.add_option("--peer", server.peer, "Keep copies of the flows of the worker at this address");
  live.add_option("--peer-tls", server.peer_tls, "A folder like that of --tls, to call it with");
  live.add_option("--key-helper", server.key_helper, "A socket to the process that reads the keys");
  live.add_option("--on-start", daemon.background.on_start, "Write a byte here once it serves");
  live.add_option("--log-to", daemon.background.log, "Log to this descriptor after taking over");
  live.add_option("--user", daemon.user, "Become this user once the ports are open");
  live.add_option("--resctrl", *resctrl, "Monitor cache occupancy; resctrl is mounted here");
  live.add_option("--directory", daemon.directories, "Callers may name files here")
      ->allow_extra_args(false);
  live.add_option_function<PortFields>("--port", add_port,
                                       "Name, type, device, queue size and wire order")
      ->required()
      ->allow_extra_args(false)
      ->trigger_on_parse();
  live.add_option_function<std::size_t>(
          "--mtu", [port](std::size_t mtu) { port().mtu = mtu; },
          "The MTU, in place of the device's own")
      ->trigger_on_parse();
  live.add_option_function<int>(
      "--helper",
      [ports](int socket) {
        for (PortConfig& each : *ports) each.helper = socket;
      },
      "The descriptor of a socket to the port helper");
  live.add_option_function<int>(
      "--namespace-helper",
      [ports](int socket) {
        for (PortConfig& each : *ports) each.namespace_helper = socket;
      },
      "The descriptor of a socket to the helper in a routed hop's network namespace");
  add_upgrade_options(live, server.upgrade);
  add_arena_options(live, arena);
  live.callback(
      [=, &server, &arena, &daemon] { serve_live(*ports, arena, server, daemon, *resctrl); });
}

int run(int argc, char** argv) {
  CLI::App app("Flowshift's stand-alone worker");
  app.require_subcommand(1);
  app.add_subcommand("check", "Read a binary Config, and write its ConfigProblems")->callback([] {
    check_config(std::cin, std::cout);
  });
  app.add_subcommand("probe-cache", "Time loads from growing working sets, and write JSON")
      ->callback([] { probe_cache(std::cout); });

  ReplayOptions options;
  ServerOptions server;
  ArenaConfig arena;
  CLI::App& replay = *app.add_subcommand("replay", "Serve the API, with captures as the port");
  replay.add_option("--listen", server.address, "Such as unix:/run/worker.sock");
  replay.add_option("--loops", options.loops, "Times to play the captures");
  replay.add_option("--out", options.packets_file, "Write the forwarded packets here");
  replay.add_option("--flows", options.flows_file, "List the flows here at the end");
  replay.add_option("traces", options.traces, "pcap or pcapng files")->required();
  replay.add_option("--load", options.load, "Poisson arrivals: RATE[..RATE][bps]:NANOSECONDS,...");
  replay.add_option("--seed", options.seed, "The seed for --load and --priority-share");
  replay.add_flag("--preload", options.preload, "Hold the packets in memory");
  replay.add_flag("--fresh-flows", options.fresh_flows, "Make new flows in each loop");
  replay.add_flag("--pad", options.pad, "Fill packets to their wire length");
  replay.add_option("--priority-short", options.priority_short,
                    "Give priority to flows of at most this many packets");
  replay.add_option("--priority-share", options.priority_share,
                    "Give priority to this share of flows");
  const std::map<std::string, Metadata> modes{{"exchange", Metadata::kExchange},
                                              {"overlay", Metadata::kOverlay},
                                              {"copy", Metadata::kCopy}};
  replay.add_option_function<std::string>(
      "--metadata", [&](const std::string& mode) { options.metadata = modes.at(mode); },
      "How the port describes a packet: exchange, overlay or copy");
  int trace_input = STDIN_FILENO;
  replay.add_option("--stdin", trace_input, "The descriptor that the trace '-' stands for");
  CLI::App& rate = *replay.add_option_group("Rate", "Default: as fast as is lossless");
  rate.require_option(0, 1);
  add_rate_options(rate, options.rate);
  add_arena_options(replay, arena);
  SimulationOptions simulation;
  bool simulate = false;
  replay.add_flag("--simulate", simulate, "Run in virtual time");
  replay.add_option("--costs", simulation.costs_file, "The simulator's cost model");
  replay.add_option("--reta-write-ns", simulation.reta_write, "The simulated NIC's RETA delay");
  replay.add_flag_callback(
      "--no-reta", [&] { simulation.reta_write.reset(); }, "Simulate a NIC with a single queue");
  bool has_hosts = false;
  replay.add_flag("--hosts", has_hosts,
                  "Simulate a cluster, in the steps that standard input gives");
  replay.callback([&] {
    if (has_hosts) {
      simulate_hosts(options, simulation, std::cin, std::cout);
      return;
    }
    if (server.address.empty()) throw CLI::RequiredError("--listen");
    serve_parent(server, [&](ThreadGroup& thread_group) -> std::unique_ptr<Host> {
      dup2(trace_input, STDIN_FILENO);
      if (simulate && arena.bytes != 0) {
        program::warn("worker.arena: has no effect, since the simulator does not model it");
      }
      if (simulate) return simulate_replay(options, simulation);
      return std::make_unique<ReplayHost>(options, frames_for(arena, options.metadata),
                                          thread_group);
    });
  });

  Daemon daemon;
  add_live_command(app, server, arena, daemon);

  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : program::kBadInput;
  }
}

}  // namespace
}  // namespace flowshift

int main(int argc, char** argv) try {
  return flowshift::run(argc, argv);
} catch (const std::exception& error) {
  return flowshift::program::report_error(error);
}
