#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "experiments/verify/packet.h"

namespace flowshift::verify {

// The packets of IN that no packet of OUT has claimed yet, counted by flow and content.
class Stock {
 public:
  struct Item {
    Digest content;
    std::uint32_t left;
    bool later_fragment;
  };

  Stock(Packets in, const PositionsByFlow& positions, FlowId flows) {
    items_.reserve(in.size());
    std::vector<Packet> packets;
    for (FlowId flow = 0; flow < flows; ++flow) {
      packets.clear();
      for (const Position at : positions[flow]) packets.push_back(in[at]);
      std::ranges::sort(packets, {}, &Packet::content);
      for (const Packet& packet : packets) {
        if (items_.size() == starts_.back() || items_.back().content != packet.content)
          items_.push_back({.content = packet.content, .later_fragment = packet.later_fragment});
        ++items_.back().left;
      }
      starts_.push_back(items_.size());
    }
  }

  std::span<Item> of(FlowId flow) {
    return std::span(items_).subspan(starts_[flow], starts_[flow + 1] - starts_[flow]);
  }

  // Null if the flow never had such a packet.
  Item* find(FlowId flow, Digest content) {
    const auto items = of(flow);
    const auto item = std::ranges::lower_bound(items, content, {}, &Item::content);
    return item != items.end() && item->content == content ? &*item : nullptr;
  }

  std::uint32_t left(FlowId flow, Digest content) {
    const Item* item = find(flow, content);
    return item == nullptr ? 0 : item->left;
  }

  // False if none is left.
  bool take(FlowId flow, Digest content) {
    Item* item = find(flow, content);
    if (item == nullptr || item->left == 0) return false;
    --item->left;
    return true;
  }

 private:
  std::vector<Item> items_;
  std::vector<std::uint32_t> starts_{0};
};

}  // namespace flowshift::verify
