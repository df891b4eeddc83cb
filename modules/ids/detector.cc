#include "modules/ids/detector.h"

#include <random>

#include "modules/ids/rule_loader.h"
#include "modules/ids/rules/syntax.h"
#include "workers/base/random.h"

namespace flowshift::ids {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
constexpr std::size_t kGiB = 1024 * kMiB;

struct SizeKey {
  std::string_view key;
  std::size_t fallback;
  std::size_t most;
};

constexpr std::size_t kLeastSize = 4 * kKiB;
constexpr SizeKey kWindow{.key = "reassembly_window", .fallback = kMiB, .most = 16 * kMiB};
constexpr SizeKey kMemory{.key = "reassembly_memory", .fallback = 256 * kMiB, .most = 64 * kGiB};
constexpr SizeKey kInspectionMemory{
    .key = "inspection_memory", .fallback = kGiB, .most = 64 * kGiB};
constexpr SizeKey kBodyLimit{.key = "body_limit", .fallback = 100 * kKiB, .most = kGiB};

std::size_t size_of(const Setup& setup, const SizeKey& size) {
  const auto argument = setup.arguments().optional(size.key);
  if (!argument) return size.fallback;
  const double bytes = argument->quantity(kByteUnits).value_or(0);
  if (bytes >= kLeastSize && bytes <= static_cast<double>(size.most)) {
    return static_cast<std::size_t>(bytes);
  }
  argument->refuse(fmt::format("must be a size with its unit, from 4KiB to {}MiB, not {}",
                               size.most / kMiB, shown(argument->text())));
}

bool is_strict(const Setup& setup) {
  const auto strict = setup.arguments().optional("strict");
  return strict && strict->flag();
}

}  // namespace

Counters::Counters(Setup& setup)
    : alerts(setup.counter("alerts")),
      passed(setup.counter("passed")),
      bytes(setup.counter("payload_bytes")),
      truncated(setup.counter("truncated")),
      fragments(setup.counter("fragments")),
      datagrams(setup.counter("datagrams_reassembled")),
      fragment_conflicts(setup.counter("fragment_conflicts")),
      fragments_not_held(setup.counter("fragments_not_held")),
      datagrams_abandoned(setup.counter("datagrams_abandoned")),
      handshakes(setup.counter("tcp_handshakes")),
      midstream(setup.counter("tcp_midstream")),
      out_of_order(setup.counter("tcp_out_of_order")),
      retransmitted(setup.counter("tcp_retransmitted")),
      conflicts(setup.counter("tcp_conflicts")),
      no_room(setup.counter("tcp_no_room")),
      unplaced(setup.counter("tcp_unplaced")),
      gaps(setup.counter("tcp_gaps")),
      gap_bytes(setup.counter("tcp_gap_bytes")),
      abandoned(setup.counter("tcp_abandoned")),
      suppressed(setup.counter("alerts_suppressed")),
      overflowed(setup.counter("alerts_overflowed")),
      thresholds_full(setup.counter("thresholds_full")),
      pcre_limit(setup.counter("pcre_limit")),
      encrypted_bytes(setup.counter("encrypted_bytes")),
      tunnelled(setup.counter("tunnel_packets")),
      tunnels_not_opened(setup.counter("tunnel_packets_not_opened")),
      flows_by_app{setup.counter("http_flows"), setup.counter("tls_flows"),
                   setup.counter("dns_flows")},
      by_skip_reason{setup.counter("inspection_no_memory"), setup.counter("messages_oversized"),
                     setup.counter("messages_malformed"),   setup.counter("bodies_not_decoded"),
                     setup.counter("body_bytes_skipped"),   setup.counter("work_limit")} {}

Drops::Drops(Setup& setup)
    : rule(setup.drop_reason("ids_rule")),
      blocked_flow(setup.drop_reason("ids_blocked_flow")),
      no_room(setup.drop_reason("ids_no_room")),
      conflict(setup.drop_reason("ids_conflict")),
      uninspected(setup.drop_reason("ids_uninspected")) {}

Workspace::Workspace(const RuleSet& rules, BufferPool& pool)
    : buffers(pool),
      scan_scratch(rules.make_scratch()),
      of_payload(rules.rules.size()),
      of_other(rules.rules.size()),
      summaries(kMiB),
      frames((kDeepestTunnel + 1) * sizeof(Defragmenter::Frame)) {
  stream_notes.reserve(rules.rules.size());
  message_notes.reserve(rules.rules.size());
  matches.reserve(kMostMatches);
}

Pools::Pools(Setup& setup)
    : reassembly{.pool = PagePool(size_of(setup, kMemory)),
                 .window = static_cast<std::uint32_t>(size_of(setup, kWindow)),
                 .is_strict = is_strict(setup)},
      defragmenter(reassembly.pool, size_of(setup, kMemory)),
      buffers(size_of(setup, kInspectionMemory)) {}

Detector::Detector(Setup& setup)
    : pools(std::make_unique<Pools>(setup)),
      thresholds(std::make_shared<Thresholds>()),
      inside(&setup.inside()),
      timeouts(setup),
      body_limit(size_of(setup, kBodyLimit)),
      secret(Random(std::random_device()()).next()),
      rules(load_rules(setup)),
      counters(setup),
      drops(setup) {
  while (pools->workspaces.size() < setup.config().cores)
    pools->workspaces.emplace_back(*rules, pools->buffers);
  for (const Rule& rule : rules->rules) {
    counters.by_rule.push_back(setup.sparse_counter(fmt::format("rule_{}:{}", rule.gid, rule.sid)));
  }
  if (const auto destination = setup.arguments().optional("log")) {
    log = setup.log(*destination, AlertEncoder(rules));
  }
  setup.follow_connections();
  setup.count_at_shutdown();
}

}  // namespace flowshift::ids
