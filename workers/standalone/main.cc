// flowshift-worker: the stand-alone worker. The `flowshift` command starts it.

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <array>
#include <csignal>
#include <cstdio>
#include <exception>
#include <map>

#include "workers/agent/check.h"
#include "workers/agent/server.h"
#include "workers/live/drivers.h"
#include "workers/live/live_host.h"
#include "workers/replay/host.h"
#include "workers/sim/replay.h"
#include "workers/standalone/frame_pools.h"
#include "workers/threads/core_thread.h"
#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

// SIGINT, SIGTERM, or the end of standard input, which comes however the parent process dies. Make
// it before any thread, so that all of them block those signals.
class Dismissal {
 public:
  Dismissal() : parent_(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    signals_ = signalfd(-1, &signals, SFD_CLOEXEC);
  }

  void wait() const {
    std::array<pollfd, 2> watched{
        {{.fd = signals_, .events = POLLIN}, {.fd = parent_, .events = POLLIN}}};
    std::array<char, 256> ignored{};
    while (poll(watched.data(), watched.size(), -1) < 0 ||
           (watched[0].revents == 0 && read(parent_, ignored.data(), ignored.size()) > 0)) {
    }
  }

 private:
  int parent_;  // A copy, so that a trace can take over standard input.
  int signals_;
};

// `make_host` is called once the signals are blocked.
template <typename MakeHost>
void serve(const std::string& address, MakeHost make_host) {
  const Dismissal dismissal;
  std::signal(SIGPIPE, SIG_IGN);
  ThreadCrew crew;
  const std::unique_ptr<Host> host = make_host(crew);
  const Server server(*host, address);
  fmt::print("ready\n");
  std::fflush(stdout);
  dismissal.wait();
}

void add_rate_options(CLI::App& command, Rate& rate) {
  CLI::App& group = *command.add_option_group("Rate", "Default: as fast as is lossless");
  group.require_option(0, 1);
  const auto add = [&](const char* name, Rate::Unit unit, const char* help) {
    const auto set = [&rate, unit](double value) { rate = {.unit = unit, .value = value}; };
    group.add_option_function<double>(name, set, help)->check(CLI::PositiveNumber);
  };
  add("--speed", Rate::Unit::kSpeed, "A multiple of the trace's own clock");
  add("--pps", Rate::Unit::kPacketsPerSecond, "Packets per second");
  add("--bps", Rate::Unit::kBitsPerSecond, "Bits per second, by wire length");
}

// The options after each --port describe that port.
void add_live_command(CLI::App& app, std::string& address) {
  using Text = const std::string&;
  using PortFields = std::tuple<std::string, std::string, std::string, std::size_t, bool>;
  const auto ports = std::make_shared<std::vector<PortConfig>>();
  const auto port = [ports]() -> PortConfig& {
    if (ports->empty()) throw CLI::RequiredError("An earlier --port");
    return ports->back();
  };
  const auto add_port = [ports](const PortFields& fields) {
    PortConfig& added = ports->emplace_back();
    std::tie(added.name, added.type, added.device, added.queue_size, added.wire_order) = fields;
  };
  CLI::App& live = *app.add_subcommand("live", "Serve the API, and forward between network ports");
  const auto add = [&](const char* name, const char* help, const auto& take) {
    live.add_option_function<std::string>(name, take, help)->trigger_on_parse();
  };
  live.add_option("--listen", address, "Such as unix:/run/worker.sock")->required();
  live.add_option_function<PortFields>("--port", add_port,
                                       "Name, type, device, queue size and wire order")
      ->required()
      ->allow_extra_args(false)
      ->trigger_on_parse();
  add("--address", "Such as 10.0.0.1/24", [port](Text text) { port().address = text; });
  add("--route", "A prefix", [port](Text text) { port().routes.push_back({.to = text}); });
  add("--via", "That route's next hop", [port](Text text) {
    if (port().routes.empty()) throw CLI::RequiredError("An earlier --route");
    port().routes.back().via = text;
  });
  add("--proxy-arp", "A prefix", [port](Text text) { port().proxy_arp.push_back(text); });
  live.add_flag_callback(
          "--any-source", [port] { port().check_source = false; }, "Do not check the reverse path")
      ->trigger_on_parse();
  live.callback([ports, &address] {
    serve(address,
          [&](Crew& crew) { return std::make_unique<LiveHost>(driver_for(*ports), crew); });
  });
}

int run(int argc, char** argv) {
  CLI::App app("Flowshift's stand-alone worker");
  app.require_subcommand(1);
  app.add_subcommand("check", "Read a binary Config, and write its ConfigProblems")->callback([] {
    check_config(std::cin, std::cout);
  });

  ReplayOptions options;
  std::string address;
  CLI::App& replay = *app.add_subcommand("replay", "Serve the API, with captures as the port");
  replay.add_option("--listen", address, "Such as unix:/run/worker.sock")->required();
  replay.add_option("--loops", options.loops, "Times to play the captures");
  replay.add_option("--out", options.packets_file, "Write the forwarded packets here");
  replay.add_option("--flows", options.flows_file, "List the flows here at the end");
  replay.add_option("traces", options.traces, "pcap or pcapng files")->required();
  replay.add_option("--load", options.load, "Poisson arrivals: RATE[..RATE][bps]:NANOSECONDS,...");
  replay.add_option("--seed", options.seed, "For those arrivals, and the priority share");
  replay.add_flag("--preload", options.preload, "Hold the packets in memory");
  replay.add_flag("--fresh-flows", options.fresh_flows, "Make new flows in each loop");
  replay.add_flag("--pad", options.pad, "Fill packets to their wire length");
  replay.add_option("--priority-short", options.priority_short, "Mark flows of so few packets");
  replay.add_option("--priority-share", options.priority_share, "Mark this share of flows");
  const std::map<std::string, Metadata> modes{{"exchange", Metadata::kExchange},
                                              {"overlay", Metadata::kOverlay},
                                              {"copy", Metadata::kCopy}};
  replay.add_option_function<std::string>(
      "--metadata", [&](const std::string& mode) { options.metadata = modes.at(mode); },
      "How the port describes a packet: exchange, overlay or copy");
  int trace_input = STDIN_FILENO;
  replay.add_option("--stdin", trace_input, "The descriptor that the trace '-' stands for");
  add_rate_options(replay, options.rate);
  SimulationOptions simulation;
  bool simulate = false;
  replay.add_flag("--simulate", simulate, "Run in virtual time");
  replay.add_option("--costs", simulation.costs_file, "The simulator's cost model");
  replay.add_option("--reta-write-ns", simulation.reta_write, "The simulated NIC's RETA delay");
  replay.add_flag_callback(
      "--no-reta", [&] { simulation.reta_write.reset(); }, "Simulate a NIC with a single queue");
  replay.callback([&] {
    serve(address, [&](Crew& crew) -> std::unique_ptr<Host> {
      dup2(trace_input, STDIN_FILENO);
      if (simulate) return simulate_replay(options, simulation);
      return std::make_unique<ReplayHost>(options, std::make_unique<FramePools>(options.metadata),
                                          crew);
    });
  });

  add_live_command(app, address);

  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
}

}  // namespace
}  // namespace flowshift

int main(int argc, char** argv) {
  try {
    return flowshift::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    const bool bad_input = dynamic_cast<const flowshift::TraceError*>(&error) != nullptr ||
                           dynamic_cast<const flowshift::PortError*>(&error) != nullptr;
    return bad_input ? flowshift::kBadInput : flowshift::kFailed;
  }
}
