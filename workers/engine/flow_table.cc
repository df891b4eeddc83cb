#include "workers/engine/flow_table.h"

namespace flowshift {

bool FlowTable::insert(std::uint32_t number) {
  const Flow& flow = index_.memory().flow(number);
  if (!index_.insert(FlowIndex::tag_of(flow.id), number)) return false;
  if (flow.has_alias && !index_.insert(alias_tag(flow), number | kAlias)) {
    index_.erase(FlowIndex::tag_of(flow.id), number);
    return false;
  }
  size_.add();
  return true;
}

void FlowTable::remove(std::uint32_t number) {
  const Flow& flow = index_.memory().flow(number);
  index_.erase(FlowIndex::tag_of(flow.id), number);
  if (flow.has_alias) index_.erase(alias_tag(flow), number | kAlias);
  size_.subtract();
  index_.memory().give_back(number);
}

FlowIndex::Tag FlowTable::alias_tag(const Flow& flow) const {
  return FlowIndex::tag_of((*hasher_)(flow.ipv4.alias, flow.protocol));
}

}  // namespace flowshift
