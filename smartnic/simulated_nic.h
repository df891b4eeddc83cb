#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "smartnic/key_hash.h"
#include "workers/host/smart_nic.h"

namespace flowshift {

// The simulator's SmartNIC, on a wire. It is also the model that the XDP program is tested against.
class SimulatedSmartNic final : public SmartNic {
 public:
  struct Treatment {
    std::uint32_t tag = 0;
    const NicAction* action = nullptr;  // If the frame is not for the cores.
  };

  explicit SimulatedSmartNic(std::size_t table) : counters_(2 * table) {}

  std::string_view backend() const override { return "simulated"; }
  std::error_code write(const NicRule& rule) override;
  std::error_code erase(const NicKey& key) override;
  std::optional<NicCount> read(std::uint32_t counter) override { return counters_[counter]; }

  Treatment look_up(std::span<const std::uint8_t> frame) const;
  void carry_out(const NicAction& action, std::span<std::uint8_t> frame, std::uint32_t wire_length);

 private:
  std::unordered_map<NicKey, NicRule, NicKeyHash> rules_;
  std::vector<NicCount> counters_;
};

}  // namespace flowshift
