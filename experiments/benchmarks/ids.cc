// The IDS inside the engine, against a loop that only runs its prefilter on the same bytes.
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "experiments/benchmarks/benchmarks.h"
#include "modules/ids/match/rule_set.h"
#include "modules/ids/rules/rule_parser.h"
#include "workers/tools/rig/series.h"
#include "workers/tools/rig/streams.h"

namespace flowshift::benchmarks {
namespace detection {
namespace {

using namespace streams;

constexpr int kRounds = 51;

flowshift::ids::RuleSet compiled(const std::string& rules) {
  flowshift::ids::SharedNames shared;
  return flowshift::ids::RuleSet(flowshift::ids::parse_rules(rules, {}, shared).rules);
}

// It has the fast patterns that the IDS has for clients' segments. It keeps no state, and so
// misses a pattern that is split.
class Bare {
 public:
  Bare(const std::string& rules, std::uint16_t port)
      : rules_(compiled(rules)),
        group_(&rules_.payload_group({.destination = {.port = port},
                                      .transport = flowshift::ids::Transport::kTcp,
                                      .sender = flowshift::ids::Role::kClient})),
        scratch_(rules_.make_scratch()),
        found_(rules_.rules.size()) {}

  void play(Traffic& traffic) {
    for (std::size_t i = 0; i < kSegments; ++i) {
      __builtin_prefetch(traffic.frame(std::min(i + 1, kSegments - 1)) + kHeaders);
      found_.clear();
      group_->scan(flowshift::ids::as_text({traffic.frame(i) + kHeaders, traffic.payload()}),
                   scratch_, found_);
    }
  }

 private:
  flowshift::ids::RuleSet rules_;
  const flowshift::ids::PayloadGroup* group_;
  flowshift::ids::ScanScratch scratch_;
  flowshift::ids::Candidates found_;
};

void compare(std::string_view title, const std::string& rules, std::uint16_t port) {
  fmt::print("ids, {}, port {} (measured)\n", title, port);
  for (const std::size_t payload : {64, 512, 1460}) {
    const std::unique_ptr<Worker> with_ids = worker_with_ids(rules);
    Worker without(one_chain({}));
    Bare bare(rules, port);
    std::vector traffic(3, Traffic(payload, port));
    Series bare_cost;
    Series whole_cost;
    Series own_cost;
    for (int round = 0; round < kRounds; ++round) {
      bare_cost.add(cpu_ns_per_segment(bare, traffic[0]));
      const double whole = cpu_ns_per_segment(*with_ids, traffic[1]);
      whole_cost.add(whole);
      own_cost.add(whole - cpu_ns_per_segment(without, traffic[2]));
    }
    if (with_ids->count("payload_bytes") != kRounds * kSegments * payload ||
        with_ids->count("tcp_retransmitted") + with_ids->count("tcp_out_of_order") != 0) {
      throw std::runtime_error("the IDS did not see whole streams in order");
    }
    const auto row = [&](std::string_view label, const Series& series) {
      print_row(fmt::format("{} bytes: {}", payload, label), series.median());
    };
    row("cpu_ns_per_packet, bare", bare_cost);
    row("cpu_ns_per_packet, ids and engine", whole_cost);
    row("rate of ids and engine over bare", bare_cost / whole_cost);
    row("rate of ids alone over bare", bare_cost / own_cost);
  }
}

// Each worker is new, so that each of the traffic's connections is.
void compare_address_lists() {
  fmt::print("ids, rules that each name one address, on new connections (measured)\n");
  const auto cost_with = [](std::uint32_t count) {
    std::string rules;
    for (std::uint32_t sid = 1; sid <= count; ++sid) {
      const std::string address = to_string(Be32{0xc612'0000 + 2 * sid});
      rules += fmt::format("alert ip {} any <> any any (sid:{};)\n", address, sid);
    }
    Traffic traffic(6, 80);
    return cpu_ns_per_segment(*worker_with_ids(rules), traffic);
  };
  Series few;
  Series many;
  for (int round = 0; round < 7; ++round) {
    few.add(cost_with(1));
    many.add(cost_with(50'000));
  }
  print_row("cpu_ns_per_packet, 1 rule", few.median());
  print_row("cpu_ns_per_packet, 50000 rules", many.median());
  print_row("rate with 50000 over 1", (few / many).median());
}

}  // namespace
}  // namespace detection

void ids() {
  std::stringstream example;
  if (!(example << std::ifstream("configs/example.rules").rdbuf())) {
    throw std::runtime_error("configs/example.rules is missing; run this in the repository's root");
  }
  detection::compare("example.rules", example.str(), 80);
  detection::compare("example.rules", example.str(), 445);  // Has a rule for each segment too.
  detection::compare("2000 generated rules", streams::generated_rules(2000), 80);
  detection::compare_address_lists();
}

}  // namespace flowshift::benchmarks
