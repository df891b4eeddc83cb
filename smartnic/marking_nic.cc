#include "smartnic/marking_nic.h"

#include <fmt/core.h>
#include <rte_errno.h>
#include <rte_flow.h>

#include <array>
#include <stdexcept>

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
  constexpr Tuple4 kAllOnes{Be32{~0U}, Be32{~0U}, {Be16{0xffff}, Be16{0xffff}}};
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

}  // namespace

// A rule must leave the choice of queue to the RETA, if there is a choice.
MarkingNic::MarkingNic(const std::vector<std::uint16_t>& devices, std::size_t queues) {
  constexpr std::uint32_t kLargestTag = 0xfe'ffff;
  constexpr NicKey kExample{.tuple = {Be32{0xc000'0201}, Be32{0xc000'0202}, {Be16{1}, Be16{2}}},
                            .protocol = protocol::kUdp};
  for (const std::uint16_t id : devices) {
    rte_flow_error error{};
    const auto validate = [&](auto... rule) { return rte_flow_validate(id, rule..., &error) == 0; };
    const bool passes_through = with_marking(kExample, kLargestTag, true, validate);
    if (!passes_through && (queues > 1 || !with_marking(kExample, kLargestTag, false, validate))) {
      throw std::runtime_error(
          fmt::format("DPDK's device {} cannot mark flows: {}", id,
                      error.message != nullptr ? error.message : "it gives no reason"));
    }
    devices_.push_back({.id = id, .passes_through = passes_through});
  }
}

MarkingNic::~MarkingNic() {
  rte_flow_error error{};
  for (const Device& device : devices_) rte_flow_flush(device.id, &error);
}

std::error_code MarkingNic::write(const NicRule& rule) {
  if (const std::error_code failure = erase(rule.key)) return failure;
  for (const Device& device : devices_) {
    rte_flow_error error{};
    rte_flow* flow = with_marking(rule.key, rule.tag, device.passes_through, [&](auto... parts) {
      return rte_flow_create(device.id, parts..., &error);
    });
    if (flow == nullptr) {
      const std::error_code failure(rte_errno != 0 ? rte_errno : EIO, std::generic_category());
      erase(rule.key);
      return failure;
    }
    flows_[rule.key].push_back(flow);
  }
  return {};
}

std::error_code MarkingNic::erase(const NicKey& key) {
  for (std::vector<rte_flow*>& flows = flows_[key]; !flows.empty(); flows.pop_back()) {
    rte_flow_error error{};
    if (const int result = rte_flow_destroy(devices_[flows.size() - 1].id, flows.back(), &error)) {
      return {-result, std::generic_category()};
    }
  }
  flows_.erase(key);
  return {};
}

}  // namespace flowshift
