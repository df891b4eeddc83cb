#include "workers/agent/nic_manager.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

#include "workers/agent/requests.h"
#include "workers/base/text.h"
#include "workers/engine/stages/nic_requests.h"

namespace flowshift {
namespace {

constexpr Nanos kAtOnce = 0;  // Before any visit that is overdue.
constexpr Nanos kBetweenVisits = 500 * kMillisecond;
constexpr Nanos kTryAgainAfter = kMillisecond;
constexpr unsigned kMostTries = 16;
// Until packets that met a rule have been counted, and those with its tag have been looked up.
constexpr Nanos kRuleDrainTime = 10 * kMillisecond;
// A flow cannot expire on the NIC, so it leaves by itself, whether or not there is a controller.
constexpr Nanos kLongestIdle = 5 * kSecond;
constexpr Nanos kAssumeFullFor = kMinute;
constexpr Nanos kBetweenLists = 50 * kMillisecond;
constexpr double kLargestBurst = 1024;
constexpr int kLongestPlan = 4096;

constexpr std::array kFallbackNames{"bad_tag",          "table_full", "update_failed",
                                    "too_many_updates", "cannot_run", "unavailable"};

bool means_full(std::error_code error) {
  return error == std::errc::argument_list_too_long || error == std::errc::no_space_on_device;
}

double share_run_in(const v1::Telemetry& telemetry) {
  double come = 0;
  double run = 0;
  for (const v1::ShardLoad& shard : telemetry.shards())
    come += static_cast<double>(shard.packets());
  for (const v1::CoreLoad& core : telemetry.cores()) run += static_cast<double>(core.packets());
  return telemetry.congested() && come != 0 ? std::clamp(run / come, 0.01, 1.0) : 1;
}

}  // namespace

bool NicManager::Slot::is_running() const {
  return std::ranges::any_of(rules, [](const auto& rule) { return rule && rule->action; });
}

NicManager::NicManager(Host& host, SharedState& shared_state, const SmartNicConfig& settings)
    : host_(&host),
      nic_(host.smart_nic()),
      shared_state_(&shared_state),
      settings_(settings),
      ranking_(settings.table, settings.mode == SmartNicConfig::Mode::kHybrid),
      slots_(shared_state.config.nic_slots),
      tags_seen_(shared_state.config.cores) {
  for (const char* name : kFallbackNames) (*totals_.mutable_fallbacks())[name] = 0;
  if (nic_ == nullptr) {
    fall_back(Fallback::kUnavailable, host.why_no_smart_nic() + "; the cores do all the work");
    return;
  }
  totals_.set_backend(std::string(nic_->backend()));
  for (std::size_t i = 0; i < slots_.size(); ++i) slots_[i].tag.slot = free_.emplace_back(i);
  look_for_obstacles();
}

// Rules that the NIC has already lose their actions at their flows' next visits.
void NicManager::look_for_obstacles() {
  if (settings_.mode == SmartNicConfig::Mode::kSoftware) return;
  if (const std::string obstacle = nic_->obstacle_to_running(); !obstacle.empty()) {
    fall_back(Fallback::kCannotRun,
              obstacle + "; the NIC only looks up flows, and the cores run their chains");
    settings_.mode = SmartNicConfig::Mode::kSoftware;
  }
}

void NicManager::check(const v1::NicPlan& plan) const {
  if (plan.changes_size() > kLongestPlan) {
    throw std::invalid_argument(fmt::format("nic: more than {} changes", kLongestPlan));
  }
  for (const v1::NicChange& change : plan.changes()) {
    if (change.shard() >= shared_state_->config.shards || !v1::NicPlace_IsValid(change.place())) {
      throw std::invalid_argument(fmt::format(
          "nic: flow {:#x} names a shard or a place that does not exist", change.flow()));
    }
  }
}

void NicManager::follow(const v1::NicPlan& plan) {
  if (nic_ == nullptr) return;
  for (const v1::NicChange& each : plan.changes()) {
    if (changes_allowed_ < 1) {
      fall_back(Fallback::kTooManyUpdates,
                "a plan changed the NIC's table faster than `updates` allows, so its last changes "
                "were skipped");
      continue;
    }
    --changes_allowed_;
    change(each);
  }
}

void NicManager::change(const v1::NicChange& change) {
  if (!slot_of_.contains(change.flow())) {
    if (change.place() == v1::NIC_PLACE_OUTSIDE) return;
    if (free_.empty()) {
      fall_back(Fallback::kTableFull,
                "the table is full; the cores look up the flows that do not fit");
      return;
    }
    Slot& slot = slots_[slot_of_[change.flow()] = free_.front()];
    free_.pop_front();
    slot.tag.generation = slot.tag.generation % NicTag::kLastGeneration + 1;
    slot.flow = change.flow();
    slot.shard = change.shard();
    schedule(slot, kAtOnce);
    totals_.set_insertions(totals_.insertions() + 1);
  }
  Slot& slot = slots_[slot_of_[change.flow()]];
  slot.wish = change.place();
  slot.priority = ranking_.place(slot.flow, slot.shard, slot.wish);
  visit_soon(slot);
}

void NicManager::visit_soon(Slot& slot) {
  slot.has_news = !slot.due;
  if (slot.due) schedule(slot, kAtOnce);
}

void NicManager::step(Nanos now, const Placement& placement) {
  if (nic_ == nullptr) return;
  ranking_.advance_to(now);
  const auto rate = static_cast<double>(settings_.updates);
  const Nanos passed = last_step_ == 0 ? 0 : elapsed(last_step_, now);
  last_step_ = now;
  changes_allowed_ = std::min(changes_allowed_ + rate * static_cast<double>(passed) / kSecond,
                              std::clamp(rate / 4, 2.0, kLargestBurst));
  look_for_obstacles();
  take_answers(now);
  for (std::size_t left = NicTable::kMostRequests - requests_out_;
       left != 0 && !visit_queue_.empty() && visit_queue_.begin()->first <= now; --left) {
    Slot& slot = slots_[visit_queue_.extract(visit_queue_.begin()).value().second];
    slot.due.reset();
    visit(slot, now, placement);
  }
}

void NicManager::visit(Slot& slot, Nanos now, const Placement& placement) {
  if (slot.wish == v1::NIC_PLACE_OUTSIDE && slot.has_rules() && set_rules(slot, {})) {
    schedule(slot, now + kRuleDrainTime);
    return;
  }
  read_counters(slot);
  const CoreId owner = placement.routes[slot.shard].owner;
  require_room(shared_state_->nic->channel(owner).asked.try_send(request_for(slot)));
  shared_state_->wake(owner);
  ++requests_out_;
}

// A flow whose rules could not be erased stays, since the NIC may still be using its state.
NicRequest NicManager::request_for(const Slot& slot) {
  return {.flow = slot.flow,
          .shard = slot.shard,
          .tag = slot.tag,
          .stays = slot.wish != v1::NIC_PLACE_OUTSIDE || slot.has_rules(),
          .insists = slot.tries >= kMostTries,
          .traffic = slot.owed};
}

void NicManager::take_answers(Nanos now) {
  for (const CoreId core : core_ids(shared_state_->config.cores)) {
    shared_state_->nic->channel(core).resets.drain([&](std::uint16_t number) {
      if (slots_[number].is_running()) visit_soon(slots_[number]);
    });
    requests_out_ -= shared_state_->nic->channel(core).answered.drain(
        [&](const NicRequest& request) { take_answer(request, now); });
  }
}

void NicManager::take_answer(const NicRequest& request, Nanos now) {
  Slot& slot = slots_[request.tag.slot];
  const bool has_news = std::exchange(slot.has_news, false);
  if (request.outcome == NicRequest::Outcome::kTryAgain) {
    ++slot.tries;
    schedule(slot, now + kTryAgainAfter);
    return;
  }
  slot.tries = 0;
  if (request.outcome != NicRequest::Outcome::kDone) {
    free_slot(slot);
    request.outcome == NicRequest::Outcome::kUnfit ? ranking_.disqualify(slot.flow)
                                                   : ranking_.forget(slot.flow);
    return;
  }
  for (std::size_t way = 0; way < 2; ++way) slot.owed[way] = slot.owed[way] - request.traffic[way];
  if (!request.stays) {
    slot.wish == v1::NIC_PLACE_OUTSIDE ? free_slot(slot) : schedule(slot, kAtOnce);
    return;
  }
  if (slot.wish != v1::NIC_PLACE_OUTSIDE &&
      (request.idle > std::min(request.idle_limit, kLongestIdle) ||
       !set_rules(slot, {rule_for(slot, request, 0), rule_for(slot, request, 1)}))) {
    evict(slot);
    schedule(slot, kAtOnce);
    return;
  }
  schedule(slot, has_news ? kAtOnce : now + kBetweenVisits);
}

std::optional<NicRule> NicManager::rule_for(const Slot& slot, const NicRequest& request,
                                            std::size_t way) {
  const auto& [tuple, rewritten] = request.ways[way];
  if (way == 1 && tuple == request.ways[0].tuple) return std::nullopt;
  NicRule rule{.key = {.tuple = tuple, .protocol = request.protocol}, .tag = slot.tag.bits()};
  if (slot.wish != v1::NIC_PLACE_RUN || settings_.mode == SmartNicConfig::Mode::kSoftware ||
      !rewritten)
    return rule;
  if (const auto hop = host_->hop_for(tuple, *rewritten); hop && nic_->can_make(*hop)) {
    rule.action = {.rewritten = *rewritten,
                   .hop = *hop,
                   .counter = static_cast<std::uint32_t>(2U * slot.tag.slot + way),
                   .chain = request.chain,
                   .priority = slot.priority};
  }
  return rule;
}

bool NicManager::set_rules(Slot& slot, const std::array<std::optional<NicRule>, 2>& wanted) {
  const bool was_running = slot.is_running();
  if (slot.has_rules()) --slots_with_rules_;
  for (std::size_t way = 0; way < 2; ++way) {
    const std::optional<NicRule>& next = wanted[way];
    std::optional<NicRule>& rule = slot.rules[way];
    std::error_code error;
    if (next && next != rule) error = nic_->write(*next);
    if (!next && rule) error = nic_->erase(rule->key);
    if (!error) {
      rule = next;
    } else if (means_full(error)) {
      room_ = slots_with_rules_;
      full_until_ = last_step_ + kAssumeFullFor;
      fall_back(
          Fallback::kTableFull,
          "the NIC holds fewer flows than `table`; the cores look up the flows that do not fit");
    } else {
      fall_back(
          Fallback::kUpdateFailed,
          fmt::format("cannot update the table: {}; new flows stay on the cores", error.message()));
    }
  }
  if (slot.has_rules()) ++slots_with_rules_;
  if (const bool is_running = slot.is_running(); is_running != was_running) {
    slot.has_counted = true;
    ranking_.note_running(slot.flow, is_running);
    is_running ? totals_.set_moves_to_nic(totals_.moves_to_nic() + 1)
               : totals_.set_moves_from_nic(totals_.moves_from_nic() + 1);
  }
  return slot.rules == wanted;
}

void NicManager::read_counters(Slot& slot) {
  if (!slot.has_counted) return;
  for (std::size_t way = 0; way < 2; ++way) {
    const NicCount total = nic_->read(2U * slot.tag.slot + way).value_or(slot.read[way]);
    const NicCount news = total - std::exchange(slot.read[way], total);
    slot.owed[way] += news;
    forwarded_ += news;
    ranking_.add_exactly(slot.flow, news.packets);
  }
}

// The flow's rate is measured afresh before it can return to the NIC.
void NicManager::evict(Slot& slot) {
  slot.wish = v1::NIC_PLACE_OUTSIDE;
  ranking_.forget(slot.flow);
}

void NicManager::free_slot(Slot& slot) {
  ranking_.place(slot.flow, slot.shard, v1::NIC_PLACE_OUTSIDE);
  slot_of_.erase(slot.flow);
  slot.has_counted = slot.has_news = false;
  slot.owed = {};
  free_.push_back(slot.tag.slot);
  totals_.set_removals(totals_.removals() + 1);
}

void NicManager::schedule(Slot& slot, Nanos due) {
  if (slot.due) visit_queue_.erase({*slot.due, slot.tag.slot});
  visit_queue_.emplace(slot.due.emplace(due), slot.tag.slot);
}

bool NicManager::withdraw_rules() {
  bool has_all = true;
  for (const auto& [flow, number] : slot_of_) {
    Slot& slot = slots_[number];
    slot.wish = v1::NIC_PLACE_OUTSIDE;
    ranking_.place(flow, slot.shard, slot.wish);
    if (!set_rules(slot, {}) && slot.is_running()) has_all = false;
  }
  if (!slot_of_.empty() && !host_->is_simulated())
    std::this_thread::sleep_for(std::chrono::nanoseconds(kRuleDrainTime));
  for (const auto& [flow, number] : slot_of_) read_counters(slots_[number]);
  return has_all;
}

void NicManager::collect_final_counts() {
  if (nic_ == nullptr) return;
  for (const CoreId core : core_ids(shared_state_->config.cores)) {
    shared_state_->nic->channel(core).asked.drain([](const NicRequest& /*unread*/) {});
  }
  take_answers(last_step_);
  while (!slot_of_.empty()) {
    Slot& slot = slots_[slot_of_.begin()->second];
    slot.rules = {};
    slot.due.reset();
    NicRequest request = request_for(slot);
    run_nic_request(*shared_state_, 0, request);
    free_slot(slot);
  }
  visit_queue_.clear();
  requests_out_ = slots_with_rules_ = 0;
  count_tags();
}

// The cores' counts are read as they grow, so that they can begin again in another engine.
void NicManager::count_tags() {
  for (const CoreId core : core_ids(shared_state_->config.cores)) {
    const NicTable::Channel& channel = shared_state_->nic->channel(core);
    const std::pair now(channel.good_tags.get(), channel.bad_tags.get());
    const auto [good, bad] = std::exchange(tags_seen_[core], now);
    totals_.set_tagged_packets(totals_.tagged_packets() + now.first - good);
    fall_back(Fallback::kBadTag,
              "the NIC gave some packets stale or wrong tags, so the cores looked up their flows",
              now.second - bad);
  }
}

void NicManager::fall_back(Fallback cause, const std::string& line, std::uint64_t times) {
  if (times == 0) return;
  (*totals_.mutable_fallbacks())[kFallbackNames[static_cast<std::size_t>(cause)]] += times;
  warnings_.try_emplace(cause, "smartnic: " + line);
}

void NicManager::report(Nanos now, v1::Telemetry& telemetry) {
  if (nic_ != nullptr) {
    count_tags();
    share_run_ = share_run_in(telemetry);
    v1::NicLoad& load = *telemetry.mutable_nic();
    *load.mutable_settings() = message_of(settings_);
    const std::size_t room = now < full_until_ ? room_ : slots_.size();
    load.set_free_slots(room - std::min(room, slot_of_.size()));
    load.set_changes_allowed(static_cast<std::uint32_t>(changes_allowed_));
    if (elapsed(last_listed_, now) >= kBetweenLists) {
      ranking_.list(load.changes_allowed(), load);
      load.set_leaving(std::ranges::count_if(slot_of_, [&](const auto& each) {
        return slots_[each.second].wish == v1::NIC_PLACE_OUTSIDE;
      }));
      last_listed_ = now;
      run_pps_ = load.run_pps();
    }
    load.set_run_pps(run_pps_);
  }
  totals_.set_flows(slot_of_.size());
  totals_.set_flows_run(totals_.moves_to_nic() - totals_.moves_from_nic());
  totals_.set_forwarded_packets(forwarded_.packets);
  v1::Totals& totals = *telemetry.mutable_totals();
  *totals.mutable_nic() = totals_;
  totals.set_packets_in(totals.packets_in() + forwarded_.packets);
  totals.set_packets_out(totals.packets_out() + forwarded_.packets);
  totals.set_bytes_out(totals.bytes_out() + forwarded_.bytes);
  for (const auto& [cause, line] : warnings_) telemetry.add_warnings(valid_utf8(line));
}

}  // namespace flowshift
