#include "workers/tools/trace/generator.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "workers/tools/trace/synthetic.h"

namespace flowshift {
namespace {

constexpr LoadStep kDefaultLoad = {.packets_per_second = 1e6, .duration_ns = 1'000'000'000};

struct Service {
  std::uint8_t protocol;
  std::uint16_t port;
};

// By rank and not by chance, or one seed in 25 would make the heaviest flow DNS.
Service service_at(std::uint32_t rank) {
  if (rank % 25 == 12) return {.protocol = protocol::kUdp, .port = 53};
  if (rank % 5 == 3) return {.protocol = protocol::kUdp, .port = 443};
  if (rank % 5 == 1) return {.protocol = protocol::kTcp, .port = 80};
  return {.protocol = protocol::kTcp, .port = 443};
}

std::uint64_t packet_count(const GeneratorOptions& options, const Arrivals& arrivals) {
  const std::uint64_t by_default =
      options.load.empty() ? kDefaultSyntheticPackets : arrivals.packets_per_pass();
  return checked_packets(options.packets.value_or(by_default), arrivals);
}

Zipf popularity(const GeneratorOptions& options) {
  const std::uint32_t flows = checked_flows(options.flows);
  if (!std::isfinite(options.zipf) || options.zipf < 0)
    throw std::invalid_argument(
        fmt::format("--zipf: {} is not a finite number of 0 or more", options.zipf));
  return {flows, options.zipf};
}

}  // namespace

Generator::Generator(const GeneratorOptions& options)
    : random_(options.seed),
      flow_seed_(random_.next()),
      arrivals_(options.load.empty() ? std::vector{kDefaultLoad} : options.load, random_.next()),
      packets_left_(packet_count(options, arrivals_)),
      builder_(options.frame_bytes),
      zipf_(popularity(options)),
      packets_sent_(options.flows),
      owed_(!options.pure_zipf && packets_left_ >= options.flows ? options.flows : 0) {
  std::iota(owed_.begin(), owed_.end(), 0);
}

std::optional<Record> Generator::next() {
  if (packets_left_ == 0) return std::nullopt;
  const std::uint32_t rank = draw_flow();
  --packets_left_;
  const std::uint64_t number = packets_sent_[rank]++;
  if (number == 0) ++flows_seen_;
  const auto frame = builder_.build(flow_at(rank), static_cast<std::uint32_t>(number));
  return Record{
      .frame = frame,
      .wire_length = static_cast<std::uint32_t>(frame.size()),
      .timestamp_ns = kSyntheticStartNs + arrivals_.next_ns(),
  };
}

std::uint32_t Generator::draw_flow() {
  // Each packet that is left is as likely as any other to be the one owed to a given flow.
  const std::uint64_t pick = random_.below(packets_left_);
  if (pick >= owed_.size()) return zipf_.draw(random_);
  const std::uint32_t rank = owed_[pick];
  owed_[pick] = owed_.back();
  owed_.pop_back();
  return rank;
}

// Recomputed for each packet, which is cheaper than a cache miss.
SyntheticFlow Generator::flow_at(std::uint32_t rank) const {
  Random random(flow_seed_ + rank);
  const Service service = service_at(rank);
  return {
      .tuple = synthetic_tuple(flow_seed_, rank, service.port, random),
      .protocol = service.protocol,
      .first_sequence = static_cast<std::uint32_t>(random.next()),
  };
}

}  // namespace flowshift
