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
  index_.memory().note_insertion(number);
  if (changes_ != nullptr) changes_->note_insertion(number);
  return true;
}

bool FlowTable::place(Flow& flow, AddressSpace space, Millis now) {
  const std::uint32_t number = index_.memory().number_of(flow);
  remove(number);
  flow.space = space;
  flow.id = flow_id_of(
      flow.visit_key([&](const auto& key) { return (*hasher_)(key, flow.protocol, space); }));
  return insert_again(number, now);
}

bool FlowTable::overwrite(Flow& flow, const Flow& image, std::size_t bytes, Millis now) {
  const bool has_same_keys = flow.id == image.id && flow.has_alias == image.has_alias &&
                             (!flow.has_alias || flow.shares_alias_with(image));
  const std::uint32_t number = index_.memory().number_of(flow);
  if (!has_same_keys) remove(number);
  std::memcpy(flow.at(0), image.at(0), bytes);
  return has_same_keys || insert_again(number, now);
}

void FlowTable::erase(const Flow& flow) {
  const std::uint32_t number = index_.memory().number_of(flow);
  remove(number);
  index_.memory().give_back(number);
}

void FlowTable::swap_flows_with(FlowTable& other) {
  std::swap(index_, other.index_);
  std::swap(changes_, other.changes_);
  const std::size_t own_size = size();
  size_.set(other.size());
  other.size_.set(own_size);
  for (const auto member : {&FlowTable::first_ended_, &FlowTable::ended_, &FlowTable::unplaced_,
                            &FlowTable::rivalries_, &FlowTable::openings_}) {
    std::swap(this->*member, other.*member);
  }
}

bool FlowTable::insert_again(std::uint32_t number, Millis now) {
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

void FlowTable::end_closed(Flow& flow, Millis now) {
  end(flow, Ending::kShutdown, now);
  annex_of(flow).is_closed = true;
}

void FlowTable::queue_for_closing(std::uint32_t number, Ending ending, Millis now) {
  ++ended_;
  FlowAnnex& annex = index_.memory().annex(number);
  annex.ending = ending;
  annex.is_closed = false;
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
  if (changes_ != nullptr) changes_->note_removal(number);
  if (flow.phase == FlowPhase::kActive) return;
  rival_of(flow).phase = FlowPhase::kActive;
  note_change(rival_of(flow));
  --rivalries_;
}

FlowIndex::Tag FlowTable::alias_tag(const Flow& flow) const {
  return FlowIndex::tag_of((*hasher_)(flow.ipv4.alias, flow.protocol, flow.space));
}

}  // namespace flowshift
