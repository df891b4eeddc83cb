#include "workers/flow/flow_table.h"

namespace flowshift {

std::optional<std::uint32_t> FlowTable::find(FlowId id) const {
  for (std::uint32_t each = first_ended_; each != kNoFlow;
       each = index_.memory().annex(each).link) {
    if (flow_of(each).is_on_nic && flow_of(each).id == id) return each;
  }
  std::optional<std::uint32_t> number;
  index_.find(FlowIndex::tag_of(id), [&](std::uint32_t value) {
    const Flow& flow = flow_of(value);
    if (flow.id == id) number = value & ~kAlias;
    return flow.id == id && (flow.phase == FlowPhase::kActive || flow.is_on_nic);
  });
  return number;
}

bool FlowTable::insert(std::uint32_t number) {
  const Flow& flow = index_.memory().flow(number);
  if (!index_.insert(FlowIndex::tag_of(flow.id), number)) return false;
  if (flow.has_alias && !index_.insert(alias_tag(flow), number | kAlias)) {
    index_.erase(FlowIndex::tag_of(flow.id), number);
    return false;
  }
  size_.add();
  unplaced_ += flow.space.is_unknown;
  return true;
}

bool FlowTable::place(Flow& flow, AddressSpace space, Millis now) {
  const std::uint32_t number = index_.memory().number_of(flow);
  remove(number);
  flow.space = space;
  flow.id = flow_id_of(
      flow.visit_key([&](const auto& key) { return (*hasher_)(key, flow.protocol, space); }));
  if (insert(number)) return true;
  index_.memory().annex(number).leaves_alias = false;
  queue_for_closing(number, Ending::kEvicted, now);
  return false;
}

void FlowTable::make_rivals(Flow& older, Flow& newer) {
  annex_of(older).link = index_.memory().number_of(newer);
  annex_of(newer).link = index_.memory().number_of(older);
  older.phase = FlowPhase::kContested;
  newer.phase = FlowPhase::kTentative;
  older.checked_sides = newer.checked_sides = 0;
  ++rivalries_;
}

bool FlowTable::leaves_alias(const Flow& flow) const {
  if (flow.phase == FlowPhase::kActive) return false;
  if (flow.phase == FlowPhase::kEnded) return annex_of(flow).leaves_alias;
  return flow.shares_alias_with(rival_of(flow));
}

void FlowTable::end(Flow& flow, Ending ending, Millis now) {
  const std::uint32_t number = index_.memory().number_of(flow);
  index_.memory().annex(number).leaves_alias = leaves_alias(flow);
  remove(number);
  queue_for_closing(number, ending, now);
}

void FlowTable::queue_for_closing(std::uint32_t number, Ending ending, Millis now) {
  ++ended_;
  FlowAnnex& annex = index_.memory().annex(number);
  annex.ending = ending;
  annex.link = std::exchange(first_ended_, number);
  Flow& flow = flow_of(number);
  flow.phase = FlowPhase::kEnded;
  flow.checked_sides = 0;
  flow.last_seen = now;
}

void FlowTable::end_tentative_flows(Millis now) {
  if (rivalries_ == 0) return;
  for_each([&](Flow& flow) {
    if (flow.phase == FlowPhase::kTentative) end(flow, Ending::kShutdown, now);
  });
}

void FlowTable::remove(std::uint32_t number) {
  const Flow& flow = index_.memory().flow(number);
  index_.erase(FlowIndex::tag_of(flow.id), number);
  if (flow.has_alias) index_.erase(alias_tag(flow), number | kAlias);
  size_.subtract();
  unplaced_ -= flow.space.is_unknown;
  if (flow.phase == FlowPhase::kActive) return;
  rival_of(flow).phase = FlowPhase::kActive;
  --rivalries_;
}

FlowIndex::Tag FlowTable::alias_tag(const Flow& flow) const {
  return FlowIndex::tag_of((*hasher_)(flow.ipv4.alias, flow.protocol, flow.space));
}

}  // namespace flowshift
