#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "smartnic/key_hash.h"
#include "workers/host/smart_nic.h"

struct rte_flow;

namespace flowshift {

// DPDK devices that tag packets with rte_flow's MARK action. They run no chains.
class MarkingNic final : public SmartNic {
 public:
  // The devices have started, and `queues` is how many each receives on. Throws
  // std::runtime_error if one cannot mark. DPDK forbids other control calls beside those of
  // rte_flow, so it makes its own under `control`.
  MarkingNic(const std::vector<std::uint16_t>& devices, std::size_t queues, std::mutex& control);
  MarkingNic(const MarkingNic&) = delete;
  MarkingNic& operator=(const MarkingNic&) = delete;
  ~MarkingNic() override;

  // Before a reset, under `control`. The flows that lose their marks are looked up in full.
  void forget_rules_of(std::uint16_t device);

  std::string_view backend() const override { return "rte_flow"; }
  std::string obstacle_to_running() const override {
    return "on a DPDK port, the NIC can only tag packets";
  }
  std::error_code write(const NicRule& rule) override;
  std::error_code erase(const NicKey& key) override;
  std::optional<NicCount> read(std::uint32_t /*counter*/) override { return NicCount{}; }

 private:
  struct Device {
    std::uint16_t id;
    bool passes_through;  // Otherwise its rules name its only queue.
  };

  struct Mark {
    std::uint32_t tag;
    std::vector<rte_flow*> flows;  // By device.
  };

  std::error_code replace(const NicKey& key, std::uint32_t tag);
  std::error_code destroy(const NicKey& key);

  std::mutex* control_;
  std::vector<Device> devices_;
  std::unordered_map<NicKey, Mark, NicKeyHash> marks_;
};

}  // namespace flowshift
