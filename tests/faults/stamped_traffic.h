#pragma once

#include <utility>

#include "tests/faults/frames.h"
#include "tests/faults/scenario.h"
#include "workers/replay/traffic.h"

namespace flowshift::faults {

constexpr std::uint16_t kExperimentalEtherType = 0x88b5;

inline Ledger ledger_for(const Scenario& scenario) {
  const auto& reta = scenario.machine.nic.reta;
  return {.checks_order = !scenario.config.scheduling().shared().unordered() &&
                          (!reta || reta->flip != RetaModel::Flip::kLate),
          .expects_drops = !scenario.is_roomy,
          .flows = std::vector<Ledger::FlowRecord>(scenario.flows),
          .was_sent = std::vector<bool>(scenario.packets + 1),
          .runs = std::vector<std::uint64_t>(scenario.packets + 1)};
}

// Bursts in both directions of a few flows, with pauses in which flows expire.
class StampedTraffic final : public Traffic {
 public:
  StampedTraffic(const Scenario& scenario, Ledger& ledger)
      : scenario_(scenario), ledger_(ledger), random_(scenario.seed) {}

  std::optional<Scheduled> read() override {
    if (ledger_.offered == scenario_.packets) {
      // One more packet that never comes keeps the worker up until the trial stops it.
      if (!scenario_.machine.paced) return std::nullopt;
      return Scheduled{.due = kHour};
    }
    if (random_.chance(0.25)) time_ += random_.below(8 * scenario_.mean_gap);
    if (random_.chance(0.004)) time_ += random_.below(scenario_.longest_pause);
    Stamp stamp{
        .flow = static_cast<std::uint32_t>(random_.below(1 + random_.below(scenario_.flows))),
        .direction = random_.chance(0.3) ? 1U : 0U,
        .serial = ++ledger_.offered};
    stamp.number = ++ledger_.flows[stamp.flow].offered[stamp.direction];
    const Tuple4 tuple = outbound_tuple(stamp.flow, scenario_.seed);
    frame_ = StampedFrame(stamp.direction == 0 ? tuple : tuple.reversed(), stamp);
    // Frames that are not IP skip the chain, and leave from the core that reads them.
    if (stamp.flow == 2) frame_.ethernet.type = Be16{kExperimentalEtherType};
    // This checksum sends a packet down the slow path, between others of its flow.
    if (scenario_.kind == Scenario::Kind::kCached && random_.chance(0.1))
      frame_.udp.checksum = Be16{0xffff};
    bytes_.assign(frame_.bytes().begin(), frame_.bytes().end());
    if (scenario_.kind == Scenario::Kind::kShaped) {
      bytes_.insert(bytes_.begin() + offsetof(EthernetHeader, type),
                    {0x88, 0xa8, 0, 1, 0x81, 0, 0, static_cast<std::uint8_t>(1 + stamp.flow)});
    }
    return Scheduled{
        .record = {.frame = bytes_, .wire_length = static_cast<std::uint32_t>(bytes_.size())},
        .due = scenario_.machine.paced ? time_ : 0};
  }

  void write(const Record& record) override {
    const Stamp stamp = Stamp::of(record.frame);
    require(!ledger_.was_sent[stamp.serial], "a packet was sent twice");
    ledger_.was_sent[stamp.serial] = true;
    auto& last = ledger_.flows[stamp.flow].last_sent[stamp.direction];
    require(std::exchange(last, stamp.serial) < stamp.serial || !ledger_.checks_order,
            "a flow was out of order on the wire");
    ++ledger_.sent;
    ledger_.digest = mix(ledger_.digest ^ stamp.serial, 0x9e3779b97f4a7c15);
  }

  Nanos last_arrival() const { return time_; }

 private:
  const Scenario& scenario_;
  Ledger& ledger_;
  Random random_;
  Nanos time_ = 0;
  StampedFrame frame_;
  std::vector<std::uint8_t> bytes_;
};

}  // namespace flowshift::faults
