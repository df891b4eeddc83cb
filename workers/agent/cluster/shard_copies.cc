#include "workers/agent/cluster/shard_copies.h"

#include <fmt/core.h>

#include "workers/agent/saved_layout.h"

namespace flowshift {
namespace {

constexpr Nanos kReviewPeriod = 20 * kMillisecond;
constexpr Nanos kLongestWaitForMap = 100 * kMillisecond;
// A host that has missed a map may not know that a copy is needed. A new call gets all anew.
constexpr Nanos kLongestWaitForCopy = 10 * kSecond;

}  // namespace

ShardCopies::ShardCopies(SharedState& shared_state, const ClusterOptions& options,
                         ShardTable& table, Events& events)
    : shared_state_(&shared_state),
      options_(&options),
      table_(&table),
      events_(&events),
      sweeper_(flows_for(FormerLayout::of(shared_state))) {}

std::unique_ptr<PassiveFlows> ShardCopies::flows_for(FormerLayout layout) {
  return std::make_unique<PassiveFlows>(*shared_state_, std::move(layout), [this](ShardId shard) {
    return (*table_)[shard].copy_number;
  });
}

void ShardCopies::follow(const v1::ClusterMap& map) {
  epoch_ = map.epoch();
  has_sweeps_ = true;
  std::map<HostRun, std::shared_ptr<Source>> sources;
  for (const v1::ClusterMap::Host& host : map.hosts()) {
    if (host.run() == options_->run || host.state() != v1::ClusterMap::Host::STATE_LIVE) continue;
    std::shared_ptr<Source>& source = sources[host.run()] = sources_[host.run()];
    if (!source) {
      v1::WatchFlowsRequest request;
      request.set_caller_run(options_->run);
      request.set_called_run(host.run());
      source =
          std::make_shared<Source>(Source{.run = host.run(),
                                          .name = host.name(),
                                          .stream = options_->follow(host.address(), request)});
    }
    source->copying &= taken_from(*source, source->copy_epoch);
  }
  sources_ = std::move(sources);
}

void ShardCopies::switch_to(SharedState& shared_state) {
  finish_job();
  shared_state_ = &shared_state;
  sweeper_ = flows_for(FormerLayout::of(shared_state));
  for (const auto& [run, source] : sources_) {
    if (source->flows) source->flows = flows_for(source->layout);
    if (source->has_refused)
      source->stream->hang_up("reconnecting, since the new chains need a full copy");
  }
}

ShardSet ShardCopies::taken_from(const Source& source, std::uint64_t epoch) const {
  return shards_where(*table_, [&](const ClusterShard& shard) {
    return shard.takes_flows_from(source.run, epoch);
  });
}

ShardSet ShardCopies::named_in(const v1::FlowChanges& message, const Source& source) const {
  ShardSet named;
  for (const std::uint32_t shard : message.shards()) {
    if (shard >= table_->size()) throw std::invalid_argument("it has more shards than this host");
    named[shard] = (*table_)[shard].takes_flows_from(source.run, message.epoch());
  }
  return named;
}

// The hosts take turns.
bool ShardCopies::post() {
  finish_job();
  if (has_sweeps_ && post_sweep()) return true;
  auto turn = sources_.upper_bound(last_turn_);
  for (std::size_t left = sources_.size(); left != 0; --left, ++turn) {
    if (turn == sources_.end()) turn = sources_.begin();
    Source& source = *(working_ = turn->second);
    last_turn_ = source.run;
    try {
      if (post_from(source)) return true;
    } catch (const std::invalid_argument& error) {
      source.flows.reset();
      source.next.reset();
      note_break(source);
      source.stream->hang_up(fmt::format("what it sent cannot be used: {}", error.what()));
    }
    finish_job();
  }
  return false;
}

void ShardCopies::finish_job() {
  for (std::size_t shard = 0; swept_.any() && shard < table_->size(); ++shard) {
    ClusterShard::Sweep& sweep = (*table_)[shard].sweep;
    if (swept_[shard] && sweep == sweep_) sweep = ClusterShard::Sweep::kNone;
    has_news_ = true;
  }
  swept_.reset();
  if (const std::shared_ptr<Source> source = std::exchange(working_, nullptr)) {
    source->posted.clear();
    if (source->flows && source->flows->take_refused() != 0) source->has_refused = true;
    if (std::exchange(source->is_ending_copy, false)) end_copy(*source);
  }
}

bool ShardCopies::post_sweep() {
  using enum ClusterShard::Sweep;
  using Leftovers = PassiveFlows::Leftovers;
  for (const auto& [sweep, leftovers] :
       {std::pair(kAdoptAsFresh, Leftovers::kAdoptAsFresh), std::pair(kAdopt, Leftovers::kAdopt),
        std::pair(kPurge, Leftovers::kEnd)}) {
    sweep_ = sweep;
    swept_ = shards_where(*table_, [&](const ClusterShard& each) { return each.sweep == sweep_; });
    // No flow is of a copy that has only now begun.
    for (ClusterShard& shard : *table_) {
      if (sweep == kPurge && shard.sweep == kPurge) ++shard.copy_number;
    }
    if (sweeper_->post_sweep(leftovers, swept_)) return true;
    finish_job();
  }
  has_sweeps_ = false;
  return false;
}

// A message from under a later map may be about shards that this host does not yet know it needs.
// But that map never comes if the controller has died, and packets may be waiting for a grant.
bool ShardCopies::awaits_map(Source& source) const {
  const bool is_early = source.next->epoch() > epoch_;
  source.awaits_map_since = is_early ? std::min(source.awaits_map_since, now_) : kNever;
  const auto is_arriving = [&](const ClusterShard& shard) {
    return shard.phase == ClusterShard::Phase::kArriving && shard.former == source.run;
  };
  return is_early && (elapsed(source.awaits_map_since, now_) < kLongestWaitForMap ||
                      std::ranges::none_of(*table_, is_arriving));
}

// A head or a mark holds for all that follows it, so it begins a job.
bool ShardCopies::post_from(Source& source) {
  constexpr std::size_t kBytesPerJob = std::size_t{1} << 20U;
  std::size_t bytes = 0;
  while (bytes < kBytesPerJob) {
    if (!source.next) source.next = source.stream->messages().pop();
    if (!source.next || awaits_map(source)) break;
    const v1::FlowChanges::Mark mark = source.next->mark();
    if (bytes != 0 && (source.next->has_head() || mark != v1::FlowChanges::MARK_UNSPECIFIED)) break;
    const v1::FlowChanges& message = *source.posted.emplace_back(std::move(source.next));
    if (message.has_head()) source.flows = flows_for(source.layout = layout_in(message));
    if (!source.flows) continue;

    if (mark == v1::FlowChanges::MARK_COPY_BEGINS) begin_copy(source, message);
    if (mark == v1::FlowChanges::MARK_GRANT) take_grant(source, message);
    if (mark == v1::FlowChanges::MARK_COPY_ENDS) {
      source.copying &= named_in(message, source);
      source.is_ending_copy = true;
      return source.flows->post_sweep(PassiveFlows::Leftovers::kEnd, source.copying);
    }
    if (message.records().empty()) continue;
    source.flows->add(message.records(), false, taken_from(source, message.epoch()));
    bytes += message.records().size();
  }
  return bytes != 0 && source.flows->post_records();
}

void ShardCopies::begin_copy(Source& source, const v1::FlowChanges& message) {
  source.copying = named_in(message, source);
  source.copy_epoch = message.epoch();
  for (std::size_t number = 0; number < table_->size(); ++number) {
    if (!source.copying[number]) continue;
    ClusterShard& shard = (*table_)[number];
    ++shard.copy_number;
    shard.copied_from = 0;
    if (source.run != shard.owner) continue;
    shard.has_heard_owner = true;
    shard.phase = ClusterShard::Phase::kElsewhere;
  }
  has_news_ = true;
}

void ShardCopies::end_copy(Source& source) {
  const ShardSet whole = std::exchange(source.copying, {}) & taken_from(source, source.copy_epoch);
  for (std::size_t number = 0; number < table_->size(); ++number) {
    if (!whole[number]) continue;
    ClusterShard& shard = (*table_)[number];
    shard.has_copy = true;
    const bool lacks_flows = source.has_refused && shard.phase != ClusterShard::Phase::kArriving;
    if (source.copy_epoch >= shard.since && !lacks_flows) shard.copied_from = source.run;
  }
  has_news_ = true;
}

// The records before it have been applied, since a mark begins a job.
void ShardCopies::take_grant(const Source& source, const v1::FlowChanges& message) {
  const ShardSet named = named_in(message, source);
  for (std::size_t number = 0; number < table_->size(); ++number) {
    ClusterShard& shard = (*table_)[number];
    if (!named[number] || shard.phase != ClusterShard::Phase::kArriving ||
        message.epoch() < shard.since) {
      continue;
    }
    shard.phase = ClusterShard::Phase::kServed;
    shard.sweep = ClusterShard::Sweep::kAdopt;
    shard.has_copy = has_sweeps_ = has_news_ = true;
  }
}

void ShardCopies::note_break(Source& source) {
  for (ClusterShard& shard : *table_) {
    if (shard.copied_from != source.run) continue;
    shard.copied_from = 0;
    has_news_ = true;
  }
}

void ShardCopies::watch_streams(Nanos now) {
  now_ = now;
  if (now < review_due_) return;
  review_due_ = now + kReviewPeriod;
  for (const auto& entry : sources_) {
    Source& source = *entry.second;
    const PeerStream::Status status = source.stream->status();
    if (status.is_down) {
      note_break(source);
      source.has_refused = false;
    }
    const std::string cause = status.is_down && status.was_tried ? status.cause : "";
    if (std::exchange(source.cause, cause) != cause && !cause.empty())
      events_->push_back(peer_down_event(source.name, cause));

    const bool lacks_copy = std::ranges::any_of(*table_, [&](const ClusterShard& shard) {
      return shard.source() == source.run && shard.copied_from != source.run;
    });
    const bool is_well =
        status.is_down || source.copying.any() || !(lacks_copy || source.has_refused);
    if (is_well || source.well_at == kNever) source.well_at = now;
    if (elapsed(source.well_at, now) > kLongestWaitForCopy)
      source.stream->hang_up("reconnecting, since some shards need a full copy");
  }
}

std::vector<std::string> ShardCopies::warnings() const {
  std::vector<std::string> warnings;
  for (const auto& [run, source] : sources_) {
    if (!source->has_refused) continue;
    warnings.push_back(
        fmt::format("this host cannot keep copies of some flows of {}; raise worker.max_flows, "
                    "which must also have room for copies",
                    source->name));
  }
  return warnings;
}

}  // namespace flowshift
