// flowshift-verify: the native half of `flowshift verify`. It prints one JSON object, and succeeds
// whenever it could compare the captures, whatever it found.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "workers/tools/verify/report.h"
#include "workers/trace/program.h"

namespace flowshift::verify {
namespace {

struct Options {
  std::optional<Matchers> matchers;
  std::string filter;
  std::string flows_path;
  Paths paths;  // Those of IN, and then OUT.
};

Matchers matchers_named(const std::vector<std::string>& names) {
  const auto has = [&](const char* name) { return std::ranges::count(names, name) > 0; };
  return {.nat = has("nat"), .vlan = has("vlan"), .gre = has("gre")};
}

void add_options(CLI::App& app, Options& options) {
  app.add_option("CAPTURES", options.paths, "Those that went in, and then the one that came out")
      ->required()
      ->expected(2, -1);
  app.add_option_function<std::vector<std::string>>(
         "--matcher", [&options](const auto& names) { options.matchers = matchers_named(names); },
         "What may change; repeat it to combine them")
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"identity", "nat", "vlan", "gre"}));
  app.add_option("--filter", options.filter, "A pcap filter for both captures");
  app.add_option("--flows", options.flows_path, "A file for every flow's result, as JSON lines");
}

void write_flows(const std::string& path, const Captures& captures, const Comparison& comparison) {
  std::ofstream file(path);
  for (const FlowResult& flow : comparison.flows)
    file << flow_json(captures, comparison, flow) << '\n';
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category(), path + ": cannot write");
}

void verify(const Options& options) {
  const Paths in(options.paths.begin(), options.paths.end() - 1);
  Captures captures =
      read_captures(in, options.paths.back(), Filter(options.filter), options.matchers);
  for (const std::string& warning : captures.warnings) program::warn(warning);
  const Comparison comparison = compare(captures);
  if (!options.flows_path.empty()) write_flows(options.flows_path, captures, comparison);
  program::print_result(summary_json(captures, comparison));
}

void run(int argc, char** argv) {
  CLI::App app("Compares two captures.", "flowshift-verify");
  Options options;
  add_options(app, options);
  if (!program::parse_arguments(app, argc, argv)) return;
  verify(options);
}

}  // namespace
}  // namespace flowshift::verify

int main(int argc, char** argv) try {
  flowshift::verify::run(argc, argv);
} catch (const std::exception& error) {
  return flowshift::program::report_error(error);
}
