// flowshift-trace: the native half of `flowshift trace`. Each command prints one JSON object.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <iostream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "experiments/traces/generator.h"
#include "experiments/traces/summary.h"
#include "workers/trace/pcap_writer.h"
#include "workers/trace/trace_sequence.h"

namespace flowshift {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kBadInput = 2;

double seconds(std::uint64_t ns) { return static_cast<double>(ns) / kTraceTicksPerSecond; }

Json info(const std::vector<std::string>& paths) {
  TraceSequence trace(paths, 1,
                      [](const std::string& text) { std::cerr << "warning: " << text << '\n'; });
  const TraceSummary summary = summarise(trace);
  const double duration_s = seconds(summary.duration_ns);
  const auto per_second = [&](std::uint64_t count) {
    return duration_s > 0 ? static_cast<double>(count) / duration_s : 0;
  };
  return {
      {"version", 1},
      {"packets", summary.packets},
      {"bytes", summary.wire_bytes},
      {"captured_bytes", summary.captured_bytes},
      {"flows", summary.flows},
      {"duration_s", duration_s},
      {"mean_pps", per_second(summary.packets)},
      {"mean_bps", 8 * per_second(summary.wire_bytes)},
      {"ipv4", summary.ipv4},
      {"ipv6", summary.ipv6},
      {"non_ip", summary.non_ip},
      {"malformed", summary.malformed},
      {"tcp", summary.tcp},
      {"udp", summary.udp},
      {"icmp", summary.icmp},
  };
}

Json generate(const std::string& path, const GeneratorOptions& options) {
  Generator generator(options);  // First, so that a bad option leaves an existing file alone.
  PcapWriter writer(path);
  std::uint64_t packets = 0;
  std::uint64_t first_ns = 0;
  std::uint64_t last_ns = 0;
  while (const auto record = generator.next()) {
    writer.write(*record);
    last_ns = record->timestamp_ns;
    if (packets++ == 0) first_ns = last_ns;
  }
  writer.close();
  return {
      {"packets", packets},
      {"flows", generator.flows_seen()},
      {"bytes", packets * options.frame_bytes},
      {"duration_s", seconds(last_ns - first_ns)},
  };
}

// CLI11's own conversion would wrap "-1" around, and read "010" as octal.
template <typename Target>
void add_count(CLI::App& command, const std::string& name, Target& target, const char* help) {
  const auto convert = [name, &target](const std::string& text) {
    std::uint64_t count = 0;
    const char* end = text.data() + text.size();
    const auto result = std::from_chars(text.data(), end, count);
    if (result.ec != std::errc() || result.ptr != end)
      throw std::invalid_argument(
          fmt::format("{}: '{}' is not a whole number from 0 to 2^64 - 1", name, text));
    target = count;
  };
  command.add_option_function<std::string>(name, convert, help)->type_name("N");
}

void add_generator_options(CLI::App& command, GeneratorOptions& options) {
  add_count(command, "--packets", options.packets, "Default: what --load gives, or 100000");
  add_count(command, "--flows", options.flows, "Default: 1000");
  add_count(command, "--size", options.frame_bytes, "Bytes in each frame. Default: 64");
  add_count(command, "--seed", options.seed, "Default: 0");
  command.add_option("--zipf", options.zipf, "Skew of flow sizes; 0 is uniform. Default: 1");
  command.add_option_function<std::string>(
      "--load", [&options](const std::string& text) { options.load = parse_load(text); },
      "Steps of PACKETS_PER_SECOND:NANOSECONDS, with commas between. Default: 1 Mpps");
}

int run(int argc, char** argv) {
  CLI::App app("Inspects and generates packet traces.", "flowshift-trace");
  app.require_subcommand(1);

  std::vector<std::string> traces;
  CLI::App* info_command = app.add_subcommand("info", "Count the packets and flows of captures");
  info_command->add_option("TRACE", traces, "pcap or pcapng files, plain or gzip")->required();

  std::string out;
  GeneratorOptions options;
  CLI::App* generate_command = app.add_subcommand("generate", "Write a synthetic trace");
  generate_command->add_option("OUT", out, "A pcap file; gzip if it ends in .gz")->required();
  add_generator_options(*generate_command, options);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    throw std::invalid_argument(error.what());
  }
  const Json result = info_command->parsed() ? info(traces) : generate(out, options);
  if (!(std::cout << result << '\n' << std::flush))
    throw std::runtime_error("cannot write to standard output");
  return EXIT_SUCCESS;
}

int fail(const std::exception& error, int status) {
  std::cerr << error.what() << '\n';
  return status;
}

}  // namespace
}  // namespace flowshift

int main(int argc, char** argv) {
  using namespace flowshift;
  try {
    return run(argc, argv);
  } catch (const TraceError& error) {
    return fail(error, kBadInput);
  } catch (const std::invalid_argument& error) {
    return fail(error, kBadInput);
  } catch (const std::exception& error) {
    return fail(error, EXIT_FAILURE);
  }
}
