// flowshift-trace: the native half of `flowshift trace`. Each command prints one JSON object.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <stdexcept>

#include "workers/base/text.h"
#include "workers/replay/rate_options.h"
#include "workers/tools/trace/backbone.h"
#include "workers/tools/trace/caida_writer.h"
#include "workers/tools/trace/fit.h"
#include "workers/tools/trace/generator.h"
#include "workers/tools/trace/sender.h"
#include "workers/tools/trace/summary_json.h"
#include "workers/trace/pcap_writer.h"
#include "workers/trace/program.h"
#include "workers/trace/trace_sequence.h"

namespace flowshift {
namespace {

TraceSummary read_summary(const std::vector<std::string>& paths) {
  TraceSequence trace(paths, 1, program::warn);
  return summarise(trace);
}

// The options of `generate`. Each model takes those that it knows.
struct Recipe {
  std::string out;
  std::vector<std::string> fit;
  std::string model = "zipf";
  GeneratorOptions zipf;
  std::optional<std::uint64_t> flows;
  std::optional<std::uint64_t> mean_frame_bytes;
  std::uint64_t snap_bytes = kMaxCapturedBytes;
  bool headers_only = false;
  bool caida = false;
};

std::size_t captured_length(const Record& record, const Recipe& recipe) {
  const auto& ip = header_at<Ipv4Header>(record.frame.data() + sizeof(EthernetHeader));
  if (recipe.headers_only || recipe.caida) return header_bytes(ip.protocol);
  return std::min<std::uint64_t>(record.frame.size(), recipe.snap_bytes);
}

Json write_trace(auto& generator, auto writer, const Recipe& recipe) {
  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
  std::uint64_t first_ns = 0;
  std::uint64_t last_ns = 0;
  while (auto record = generator.next()) {
    record->frame = record->frame.first(captured_length(*record, recipe));
    writer.write(*record);
    bytes += record->wire_length;
    last_ns = record->timestamp_ns;
    if (packets++ == 0) first_ns = last_ns;
  }
  writer.close();
  return {
      {"packets", packets},
      {"flows", generator.flows_seen()},
      {"bytes", bytes},
      {"duration_s", seconds(last_ns - first_ns)},
  };
}

// The generator is made first, so that a bad option leaves an existing file alone.
Json write_trace(auto generator, const Recipe& recipe) {
  return recipe.caida ? write_trace(generator, CaidaWriter(recipe.out), recipe)
                      : write_trace(generator, PcapWriter(recipe.out), recipe);
}

Json generate(const Recipe& recipe) {
  if (recipe.model == "zipf") {
    GeneratorOptions options = recipe.zipf;
    options.flows = recipe.flows.value_or(options.flows);
    return write_trace(Generator(options), recipe);
  }
  BackboneOptions options{
      .packets = recipe.zipf.packets,
      .flows = recipe.flows,
      .mean_frame_bytes = recipe.mean_frame_bytes,
      .seed = recipe.zipf.seed,
      .load = recipe.zipf.load,
  };
  if (!recipe.fit.empty()) options.fitted = fit_model(read_summary(recipe.fit));
  return write_trace(BackboneGenerator(options), recipe);
}

Json lateness_json(const Lateness& late) {
  const auto us = [](Nanos ns) { return static_cast<double>(ns) / kMicrosecond; };
  return {
      {"mean", us(late.mean)}, {"p50", us(late.p50)}, {"p99", us(late.p99)}, {"max", us(late.max)}};
}

Json send_json(const SendReport& report) {
  const auto mean = [&](std::uint64_t count) {
    return report.duration > 0 ? static_cast<double>(count) / seconds(report.duration) : 0;
  };
  const Json unsent = {
      {"too_long", report.too_long}, {"too_short", report.too_short}, {"dropped", report.dropped}};
  Json json = {
      {"version", 1},
      {"complete", report.is_complete},
      {"packets", report.packets},
      {"bytes", report.bytes},
      {"unsent", unsent},
      {"mtu", report.mtu},
      {"duration_s", seconds(report.duration)},
      {"mean_pps", mean(report.packets)},
      {"mean_bps", 8 * mean(report.bytes)},
      {"late_us", report.lateness ? lateness_json(*report.lateness) : Json()},
  };
  if (report.failure)
    json["failure"] = {{"message", valid_utf8(*report.failure)},
                       {"bad_input", report.is_bad_input}};
  return json;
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

void add_generator_options(CLI::App& command, Recipe& recipe) {
  GeneratorOptions& options = recipe.zipf;
  command.add_option("OUT", recipe.out, "A pcap file; gzip if it ends in .gz")->required();
  command.add_option("FIT", recipe.fit, "Captures for the backbone model to imitate");
  command.add_option("--model", recipe.model)->check(CLI::IsMember({"zipf", "backbone"}));
  command.add_flag("--headers-only", recipe.headers_only, "Capture no payload");
  command.add_flag("--caida", recipe.caida, "OUT is a directory, laid out as CAIDA's are");
  add_count(command, "--snap", recipe.snap_bytes, "Bytes to capture of each frame");
  add_count(command, "--mean-size", recipe.mean_frame_bytes, "Of the backbone model's frames");
  add_count(command, "--packets", options.packets, "Default: what --load gives, or 100000");
  add_count(command, "--flows", recipe.flows, "Default: 1000, or one for 15 packets");
  add_count(command, "--size", options.frame_bytes, "Bytes in each frame. Default: 64");
  add_count(command, "--seed", options.seed, "Default: 0");
  command.add_option("--zipf", options.zipf, "Skew of flow sizes; 0 is uniform. Default: 1");
  command.add_flag("--pure-zipf", options.pure_zipf, "Draw every packet by Zipf's law");
  command.add_option_function<std::string>(
      "--load", [&options](const std::string& text) { options.load = parse_load(text); },
      "Steps of PACKETS_PER_SECOND:NANOSECONDS, with commas between. Default: 1 Mpps");
}

void add_sender_options(CLI::App& command, std::string& device, ReplayOptions& options) {
  command.add_option("DEVICE", device)->required();
  command.add_option("TRACE", options.traces)->required();
  add_rate_options(command, options.rate);
  command.add_option("--load", options.load, "Poisson arrivals: RATE[..RATE][bps]:NANOSECONDS,...");
  add_count(command, "--loops", options.loops, "Default: 1");
  add_count(command, "--seed", options.seed, "Default: 0");
  command.add_flag("--fresh-flows", options.fresh_flows, "Make new flows in each loop");
  command.add_flag("--preload", options.preload, "Read the traces into memory first");
}

void run(int argc, char** argv) {
  CLI::App app("Inspects, generates and sends packet traces.", "flowshift-trace");
  app.require_subcommand(1);

  std::vector<std::string> traces;
  CLI::App* info_command = app.add_subcommand("info", "Count the packets and flows of captures");
  info_command->add_option("TRACE", traces, "pcap or pcapng files, plain or gzip")->required();
  std::uint64_t heaviest = 10;
  add_count(*info_command, "--top", heaviest, "How many of the heaviest flows to list");

  Recipe recipe;
  CLI::App* generate_command = app.add_subcommand("generate", "Write a synthetic trace");
  add_generator_options(*generate_command, recipe);

  std::string device;
  ReplayOptions sending;
  CLI::App* send_command = app.add_subcommand("send", "Pace captures onto a device");
  add_sender_options(*send_command, device, sending);

  if (!program::parse_arguments(app, argc, argv)) return;
  Json result;
  if (info_command->parsed()) result = summary_json(read_summary(traces), heaviest);
  if (generate_command->parsed()) result = generate(recipe);
  if (send_command->parsed()) result = send_json(send_traces(sending, device, program::warn));
  program::print_result(result);
}

}  // namespace
}  // namespace flowshift

int main(int argc, char** argv) try {
  flowshift::run(argc, argv);
} catch (const std::exception& error) {
  return flowshift::program::report_error(error);
}
