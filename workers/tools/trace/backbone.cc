#include "workers/tools/trace/backbone.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "workers/tools/trace/synthetic.h"
#include "workers/trace/portable_math.h"

namespace flowshift {
namespace {

constexpr LoadStep kBackboneLoad = {.packets_per_second = 2e5, .duration_ns = kTraceTicksPerSecond};
constexpr double kTypicalPacketsPerFlow = 15;

// A flow lasts as long as its cohort says, give or take this share.
constexpr double kDurationSpread = 0.3;

std::vector<LoadStep> load_for(const BackboneOptions& options) {
  if (!options.load.empty()) return options.load;
  if (options.fitted && !options.fitted->load.empty()) return options.fitted->load;
  return {kBackboneLoad};
}

double packets_per_flow(const BackboneOptions& options) {
  if (!options.fitted) return kTypicalPacketsPerFlow;
  const auto& cohorts = options.fitted->cohorts;
  return static_cast<double>(packets_in(cohorts)) / static_cast<double>(flows_in(cohorts));
}

std::uint64_t packets_for(const BackboneOptions& options, const Arrivals& arrivals) {
  if (options.packets) return *options.packets;
  if (!options.load.empty()) return arrivals.packets_per_pass();
  if (options.flows) return std::llround(checked_flows(*options.flows) * packets_per_flow(options));
  return options.fitted ? packets_in(options.fitted->cohorts) : kDefaultSyntheticPackets;
}

std::vector<Cohort> cohorts_for(const BackboneOptions& options, const Arrivals& arrivals) {
  const std::uint64_t packets = checked_packets(packets_for(options, arrivals), arrivals);
  if (packets == 0 && !options.flows) return {};
  const double in_proportion = std::round(static_cast<double>(packets) / packets_per_flow(options));
  const std::uint64_t flows = checked_flows(options.flows.value_or(
      static_cast<std::uint64_t>(std::clamp<double>(in_proportion, 1, kMaxSyntheticFlows))));
  if (flows > packets)
    throw std::invalid_argument(fmt::format(
        "--flows: {} flows need at least one packet each, but there are only {} packets", flows,
        packets));
  return options.fitted ? resized(options.fitted->cohorts, flows, packets)
                        : typical_cohorts(flows, packets);
}

double control_share(const std::vector<Cohort>& cohorts) {
  std::uint64_t control = 0;
  for (const Cohort& cohort : cohorts) {
    const std::uint64_t size = cohort.packets / cohort.flows;
    const std::uint64_t larger = cohort.packets % cohort.flows;
    control += (cohort.flows - larger) * Conversation::control_packets(cohort.kind, size) +
               larger * Conversation::control_packets(cohort.kind, size + 1);
  }
  return control == 0 ? 0 : static_cast<double>(control) / static_cast<double>(packets_in(cohorts));
}

double seconds_for(std::uint64_t packets, const Arrivals& arrivals) {
  return static_cast<double>(packets) / static_cast<double>(arrivals.packets_per_pass()) *
         static_cast<double>(arrivals.pass_ns()) / kTraceTicksPerSecond;
}

}  // namespace

BackboneGenerator::BackboneGenerator(const BackboneOptions& options)
    : random_(options.seed),
      flow_seed_(random_.next()),
      arrivals_(load_for(options), random_.next()),
      cohorts_(cohorts_for(options, arrivals_)),
      duration_s_(seconds_for(packets_in(cohorts_), arrivals_)),
      sizes_(options.fitted ? options.fitted->sizes : typical_sizes(), control_share(cohorts_),
             options.mean_frame_bytes) {
  for (std::uint32_t cohort = 0; cohort < cohorts_.size(); ++cohort) schedule_opening(cohort, 0);
}

std::optional<Record> BackboneGenerator::next() {
  if (openings_.empty() && packets_.empty()) return std::nullopt;
  const bool opens =
      packets_.empty() || (!openings_.empty() && openings_.top().place < packets_.top().place);
  const Event event = opens ? open_flow() : take_packet();

  OpenFlow& flow = flows_[event.index];
  const auto frame = builder_.build(flow.conversation.next(sizes_, random_));
  if (const std::uint64_t left = flow.conversation.packets_left(); left == 0) {
    vacancies_.push_back(event.index);
  } else {
    const double share = left == 1 ? 1 : 2 * random_.fraction() / static_cast<double>(left);
    packets_.push({.place = event.place + share * (flow.end - event.place), .index = event.index});
  }
  return Record{
      .frame = frame,
      .wire_length = static_cast<std::uint32_t>(frame.size()),
      .timestamp_ns = kSyntheticStartNs + arrivals_.next_ns(),
  };
}

double BackboneGenerator::span_of(const Cohort& cohort) const {
  return std::min(cohort.duration_s / duration_s_, 1.0);
}

// A cohort's flows start anywhere that leaves them time to end. The first of n such places leaves
// U^(1/n) of the room to the others.
void BackboneGenerator::schedule_opening(std::uint32_t cohort, double after) {
  const auto flows = static_cast<double>(cohorts_[cohort].flows);
  const double latest = 1 - span_of(cohorts_[cohort]);
  const double room = (latest - after) * portable_exp(portable_log(random_.fraction()) / flows);
  openings_.push({.place = latest - room, .index = cohort});
}

BackboneGenerator::Event BackboneGenerator::open_flow() {
  const Event opening = openings_.top();
  openings_.pop();
  Cohort& cohort = cohorts_[opening.index];
  const bool is_larger = random_.below(cohort.flows) < cohort.packets % cohort.flows;
  const std::uint64_t packets = cohort.packets / cohort.flows + (is_larger ? 1 : 0);
  cohort.packets -= packets;
  if (--cohort.flows > 0) schedule_opening(opening.index, opening.place);

  const double span = span_of(cohort);
  const double spread = std::min(kDurationSpread * span, 1 - span - opening.place);
  const OpenFlow flow{
      .conversation = {cohort.kind, packets, flow_seed_, flows_seen_++},
      .end = opening.place + span + spread * (2 * random_.fraction() - 1),
  };
  if (vacancies_.empty()) {
    flows_.push_back(flow);
    return {.place = opening.place, .index = static_cast<std::uint32_t>(flows_.size() - 1)};
  }
  const std::uint32_t index = vacancies_.back();
  vacancies_.pop_back();
  flows_[index] = flow;
  return {.place = opening.place, .index = index};
}

BackboneGenerator::Event BackboneGenerator::take_packet() {
  const Event event = packets_.top();
  packets_.pop();
  return event;
}

}  // namespace flowshift
