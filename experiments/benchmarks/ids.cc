// The IDS inside the engine, against a loop that only calls Vectorscan on the same bytes.
#include <hs.h>

#include <fstream>
#include <numeric>
#include <sstream>
#include <stdexcept>

#include "experiments/benchmarks/benchmarks.h"
#include "modules/ids/rules/rule_parser.h"
#include "workers/tools/rig/series.h"
#include "workers/tools/rig/streams.h"

namespace flowshift::benchmarks {
namespace detection {
namespace {

using namespace streams;

constexpr int kRounds = 51;

// It has the patterns that the IDS has for clients' streams, with the same flags. It is told each
// segment's stream, and prefetches the next one's.
class Bare {
 public:
  explicit Bare(const std::string& rules) {
    const flowshift::ids::ParsedRules parsed = flowshift::ids::parse_rules(rules);
    std::vector<const char*> expressions;
    for (const flowshift::ids::Rule& rule : parsed.rules) {
      if (!rule.is_for_stream_from(flowshift::ids::Role::kClient)) continue;
      for (const auto& pattern : rule.patterns) expressions.push_back(pattern.expression.c_str());
    }
    const std::vector<unsigned> flags(expressions.size(), HS_FLAG_SINGLEMATCH);
    std::vector<unsigned> numbers(expressions.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    hs_compile_error_t* error = nullptr;
    if (hs_compile_multi(expressions.data(), flags.data(), numbers.data(), expressions.size(),
                         HS_MODE_STREAM, nullptr, &database_, &error) != HS_SUCCESS) {
      throw std::runtime_error(error->message);
    }
    hs_alloc_scratch(database_, &scratch_);
    for (hs_stream_t*& stream : streams_) hs_open_stream(database_, 0, &stream);
  }
  Bare(const Bare&) = delete;
  Bare& operator=(const Bare&) = delete;
  ~Bare() {
    for (hs_stream_t* stream : streams_) hs_close_stream(stream, nullptr, nullptr, nullptr);
    hs_free_scratch(scratch_);
    hs_free_database(database_);
  }

  void play(Traffic& traffic) {
    for (std::size_t i = 0; i < kSegments; ++i) {
      const std::size_t next = std::min(i + 1, kSegments - 1);
      __builtin_prefetch(streams_[traffic.connection(next)]);
      __builtin_prefetch(traffic.frame(next) + kHeaders);
      const auto* text = reinterpret_cast<const char*>(traffic.frame(i) + kHeaders);
      if (hs_scan_stream(streams_[traffic.connection(i)], text, traffic.payload(), 0, scratch_,
                         nullptr, nullptr) != HS_SUCCESS) {
        throw std::runtime_error("the scan failed");
      }
    }
  }

 private:
  hs_database_t* database_ = nullptr;
  hs_scratch_t* scratch_ = nullptr;
  std::array<hs_stream_t*, kConnections> streams_{};
};

void compare(std::string_view title, const std::string& rules, std::uint16_t port) {
  fmt::print("ids, {}, port {} (measured)\n", title, port);
  for (const std::size_t payload : {64, 512, 1460}) {
    const std::unique_ptr<Worker> with_ids = worker_with_ids(rules);
    Worker without(one_chain({}));
    Bare bare(rules);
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
}

}  // namespace flowshift::benchmarks
