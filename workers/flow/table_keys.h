#pragma once

#include "workers/flow/flow_table.h"
#include "workers/nf/context.h"

namespace flowshift {

// Shows a table to functions, so that they need not be built again when the table changes.
class TableKeys final : public ShardKeys {
 public:
  // It does not see `hidden`.
  explicit TableKeys(const FlowTable& table, const Flow* hidden = nullptr)
      : table_(&table), hidden_(hidden) {}

  bool is_taken(const Tuple4& tuple, const Flow& flow, const Flow* except) const override {
    const auto is_taken_in = [&](AddressSpace space) {
      const Flow* holder = table_->find(tuple, flow.protocol, space).flow;
      return holder != nullptr && holder != except && holder != hidden_;
    };
    return is_taken_in(flow.space) ||
           (table_->has_unplaced_flows() && is_taken_in(AddressSpace::unknown()));
  }

  void prefetch(const Tuple4& tuple, KeyScope scope) const override {
    const FlowIndex::Tag tag = FlowIndex::tag_of(table_->hasher().for_lookup(tuple, scope));
    prefetch_for_later(&table_->index_view().bucket_of(tag));
  }

  std::uint64_t random_for(std::uint64_t hash) const override {
    const std::uint64_t draw =
        std::uint64_t{table_->openings()} << 32U | static_cast<std::uint32_t>(hash);
    return mix(draw ^ table_->hasher().secret(), 0x9e37'79b9'7f4a'7c15);
  }

 private:
  const FlowTable* table_;
  const Flow* hidden_;
};

}  // namespace flowshift
