#include "experiments/traces/generator.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace flowshift {
namespace {

constexpr std::uint64_t kDefaultPackets = 100'000;
constexpr LoadStep kDefaultLoad = {.packets_per_second = 1e6, .duration_ns = 1'000'000'000};
constexpr std::uint64_t kMaxFlows = 100'000'000;

// Traces start on 1 January 2024, and must end before pcap's seconds do.
constexpr std::uint64_t kStartNs = 1'704'067'200 * kTraceTicksPerSecond;
constexpr std::uint64_t kMaxDurationNs = (kTraceTicksPerSecond << 32U) - kStartNs;

// The number of inside hosts is a prime, so any stride visits each once before it repeats.
constexpr std::uint32_t kFirstInsideHost = 0x0a000001;
constexpr std::uint64_t kInsideHosts = (1U << 24U) - 3;
constexpr std::uint64_t kHostStride = 10'368'889;

// Flows that share a host draw their source ports from different ranges.
constexpr std::uint64_t kFirstSourcePort = 1024;
constexpr std::uint64_t kPortsPerRange =
    (65536 - kFirstSourcePort) / (kMaxFlows / kInsideHosts + 1);

// 11.0.0.0 to 99.255.255.255, where no block has a special purpose.
constexpr std::uint32_t kFirstOutsideHost = 11U << 24U;
constexpr std::uint32_t kOutsideHosts = (100U << 24U) - kFirstOutsideHost;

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
  const std::uint64_t packets = options.packets.value_or(
      options.load.empty() ? kDefaultPackets : arrivals.packets_per_pass());
  if (packets / arrivals.packets_per_pass() >= kMaxDurationNs / arrivals.pass_ns())
    throw std::invalid_argument(
        fmt::format("--packets: at this load, {} packets outlast pcap's timestamps", packets));
  return packets;
}

Zipf popularity(const GeneratorOptions& options) {
  if (options.flows == 0 || options.flows > kMaxFlows)
    throw std::invalid_argument(
        fmt::format("--flows: {} is not between 1 and {}", options.flows, kMaxFlows));
  if (!std::isfinite(options.zipf) || options.zipf < 0)
    throw std::invalid_argument(
        fmt::format("--zipf: {} is not a finite number of 0 or more", options.zipf));
  return {static_cast<std::uint32_t>(options.flows), options.zipf};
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
      owed_(packets_left_ >= options.flows ? options.flows : 0) {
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
      .timestamp_ns = kStartNs + arrivals_.next_ns(),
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

// Recomputed for each packet, which is cheaper than a cache miss. No two ranks share both source
// address and source port.
SyntheticFlow Generator::flow_at(std::uint32_t rank) const {
  Random random(flow_seed_ + rank);
  const std::uint32_t source =
      kFirstInsideHost + (flow_seed_ % kInsideHosts + rank * kHostStride) % kInsideHosts;
  const std::uint16_t source_port =
      kFirstSourcePort + rank / kInsideHosts * kPortsPerRange + random.below(kPortsPerRange);
  const std::uint32_t destination = kFirstOutsideHost + random.below(kOutsideHosts);
  const Service service = service_at(rank);
  const Ports ports{.source = Be16{source_port}, .destination = Be16{service.port}};
  return {
      .tuple = {.source = Be32{source}, .destination = Be32{destination}, .ports = ports},
      .protocol = service.protocol,
      .first_sequence = static_cast<std::uint32_t>(random.next()),
  };
}

}  // namespace flowshift
