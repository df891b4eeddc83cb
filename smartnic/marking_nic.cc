#include "smartnic/marking_nic.h"

#include <fmt/core.h>
#include <rte_errno.h>
#include <rte_flow.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>
#include <tuple>

#include "workers/engine/stages/nic_table.h"

namespace flowshift {
namespace {

struct Items {
  explicit Items(const Tuple4& tuple) {
    ip.hdr.src_addr = tuple.source.raw();
    ip.hdr.dst_addr = tuple.destination.raw();
    tcp.hdr.src_port = udp.hdr.src_port = tuple.ports.source.raw();
    tcp.hdr.dst_port = udp.hdr.dst_port = tuple.ports.destination.raw();
  }

  rte_flow_item_ipv4 ip{};
  rte_flow_item_tcp tcp{};
  rte_flow_item_udp udp{};
};

// Calls `use` with the attributes, pattern and actions of a rule.
template <typename Use>
auto with_marking(const NicKey& key, std::uint32_t tag, bool passes_through, Use use) {
  constexpr Tuple4 kAllOnes{.source = Be32{~0U},
                            .destination = Be32{~0U},
                            .ports = {.source = Be16{0xffff}, .destination = Be16{0xffff}}};
  const Items spec(key.tuple);
  const Items mask(kAllOnes);
  const auto transport =
      key.protocol == protocol::kTcp
          ? rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_TCP, .spec = &spec.tcp, .mask = &mask.tcp}
          : rte_flow_item{.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &spec.udp, .mask = &mask.udp};
  const std::array<rte_flow_item, 4> pattern{{
      {.type = RTE_FLOW_ITEM_TYPE_ETH},
      {.type = RTE_FLOW_ITEM_TYPE_IPV4, .spec = &spec.ip, .mask = &mask.ip},
      transport,
      {.type = RTE_FLOW_ITEM_TYPE_END},
  }};
  const rte_flow_action_mark mark{.id = tag};
  const rte_flow_action_queue only_queue{.index = 0};
  const std::array<rte_flow_action, 3> actions{{
      passes_through ? rte_flow_action{.type = RTE_FLOW_ACTION_TYPE_PASSTHRU}
                     : rte_flow_action{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &only_queue},
      {.type = RTE_FLOW_ACTION_TYPE_MARK, .conf = &mark},
      {.type = RTE_FLOW_ACTION_TYPE_END},
  }};
  const rte_flow_attr attributes{.ingress = 1};
  return use(&attributes, pattern.data(), actions.data());
}

// Empty if the device takes such rules. Devices differ in their largest mark, so this tries the
// largest tag.
std::string why_cannot_mark(std::uint16_t device, bool passes_through) {
  constexpr std::uint32_t kLargestTag =
      std::uint32_t{NicTag::kLastGeneration} << 16U | std::uint32_t{0xffff};
  constexpr Tuple4 kExample{.source = Be32{0xc000'0201},
                            .destination = Be32{0xc000'0202},
                            .ports = {.source = Be16{1}, .destination = Be16{2}}};
  rte_flow_error error{};
  const auto validate = [&](auto... rule) { return rte_flow_validate(device, rule..., &error); };
  for (const std::uint32_t transport : {protocol::kTcp, protocol::kUdp}) {
    const NicKey key{.tuple = kExample, .protocol = transport};
    if (with_marking(key, kLargestTag, passes_through, validate) != 0) {
      return error.message != nullptr ? error.message : "its driver gives no reason";
    }
  }
  return {};
}

// Drivers differ in the sign of their codes, and in what they call a full table.
std::error_code error_from(int code) {
  code = std::abs(code);
  if (code == ENOBUFS || code == ENOMEM) code = ENOSPC;
  return {code != 0 ? code : EIO, std::generic_category()};
}

}  // namespace

// A rule must leave the choice of queue to the RETA, if there is a choice. The RSS action would
// not do that, since it has a table of its own.
MarkingNic::MarkingNic(const std::vector<std::uint16_t>& devices, std::size_t queues,
                       std::mutex& control)
    : control_(&control) {
  for (const std::uint16_t id : devices) {
    const bool passes_through = why_cannot_mark(id, true).empty();
    if (const std::string why = passes_through ? "" : why_cannot_mark(id, false); !why.empty()) {
      throw std::runtime_error(fmt::format("DPDK's device {} cannot mark flows: {}", id, why));
    }
    if (!passes_through && queues > 1) {
      throw std::runtime_error(
          fmt::format("DPDK's device {} lacks rte_flow's PASSTHRU action, so it can mark flows "
                      "only if it has one receive queue",
                      id));
    }
    devices_.push_back({.id = id, .passes_through = passes_through});
  }
}

MarkingNic::~MarkingNic() {
  const std::scoped_lock lock(*control_);
  rte_flow_error error{};
  for (const Device& device : devices_) rte_flow_flush(device.id, &error);
}

void MarkingNic::forget_rules_of(std::uint16_t device) {
  rte_flow_error error{};
  rte_flow_flush(device, &error);
  const std::size_t index = std::ranges::find(devices_, device, &Device::id) - devices_.begin();
  for (auto& [key, mark] : marks_) {
    if (index < mark.flows.size()) mark.flows[index] = nullptr;
  }
}

// Drivers refuse a second rule for one pattern, so the old one goes first. Packets that meet
// neither are looked up in full.
std::error_code MarkingNic::write(const NicRule& rule) {
  const std::scoped_lock lock(*control_);
  const auto found = marks_.find(rule.key);
  const auto before = found != marks_.end() ? std::optional(found->second.tag) : std::nullopt;
  const std::error_code failure = replace(rule.key, rule.tag);
  // If the old rule cannot be restored, remove the key. A rule that cannot be removed either only
  // gives stale tags, until the flush.
  if (failure && (!before || replace(rule.key, *before))) std::ignore = destroy(rule.key);
  return failure;
}

std::error_code MarkingNic::replace(const NicKey& key, std::uint32_t tag) {
  if (const std::error_code failure = destroy(key)) return failure;
  Mark& mark = marks_[key] = {.tag = tag};
  for (const Device& device : devices_) {
    rte_flow_error error{};
    rte_errno = 0;
    rte_flow* flow = with_marking(key, tag, device.passes_through, [&](auto... parts) {
      return rte_flow_create(device.id, parts..., &error);
    });
    if (flow == nullptr) return error_from(rte_errno);
    mark.flows.push_back(flow);
  }
  return {};
}

std::error_code MarkingNic::erase(const NicKey& key) {
  const std::scoped_lock lock(*control_);
  return destroy(key);
}

std::error_code MarkingNic::destroy(const NicKey& key) {
  for (std::vector<rte_flow*>& flows = marks_[key].flows; !flows.empty(); flows.pop_back()) {
    if (flows.back() == nullptr) continue;
    rte_flow_error error{};
    if (const int result = rte_flow_destroy(devices_[flows.size() - 1].id, flows.back(), &error)) {
      return error_from(result);
    }
  }
  marks_.erase(key);
  return {};
}

}  // namespace flowshift
