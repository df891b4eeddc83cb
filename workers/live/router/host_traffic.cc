#include "workers/live/router/host_traffic.h"

#include <cstring>

namespace flowshift {
namespace {

constexpr std::size_t kSenders = 4;
constexpr std::size_t kStationLimits = 1021;
constexpr std::size_t kPacketsPerSecond = 10'000;  // From one station. All may send twice that.
constexpr std::size_t kBurst = 1000;
// Each look costs a system call.
constexpr Nanos kLookPeriod = 500 * kMicrosecond;
constexpr std::size_t kFramesAtOnce = 8;
constexpr std::size_t kLongestFrame = 1U << 16U;

}  // namespace

HostTraffic::HostTraffic(ControlPlane& control_plane, ProxyArp& proxy_arp, SharedAddresses& shared,
                         std::size_t ports)
    : control_plane_(&control_plane),
      proxy_arp_(&proxy_arp),
      shared_(&shared),
      frame_(kLongestFrame) {
  while (limits_.size() < ports * kSenders) limits_.emplace_back(2 * kPacketsPerSecond, 2 * kBurst);
  while (station_limits_.size() < kStationLimits)
    station_limits_.emplace_back(kPacketsPerSecond, kBurst);
}

Drop HostTraffic::deliver(const Packet& packet, Sender sender, Drop kind, Nanos now) {
  const std::size_t number = packet.port * kSenders + static_cast<std::size_t>(sender);
  std::uint64_t station = 0;
  std::memcpy(&station, &header_at<EthernetHeader>(packet.data).source, sizeof(MacAddress));
  if (!station_limits_[(station + number) % kStationLimits].allows(now) ||
      !limits_[number].allows(now))
    return Drop::kHostRateLimit;
  if (!control_plane_->deliver(packet.port, packet.frame())) return Drop::kForRouter;
  // The kernel has mostly answered by now.
  due_.store(0, std::memory_order_relaxed);
  return kind;
}

void HostTraffic::send_frames(TxPorts& tx_ports, Nanos now) {
  if (is_served_.exchange(true, std::memory_order_acquire)) return;
  due_.store(now + kLookPeriod, std::memory_order_relaxed);
  std::size_t count = 0;
  for (; count < kFramesAtOnce; ++count) {
    const std::optional<ControlPlane::Frame> sent = control_plane_->receive(frame_);
    if (!sent) break;
    const std::span frame = std::span(frame_).first(sent->size);
    shared_->note_host_frame(frame, now);
    tx_ports.originate(sent->port, frame);
  }
  if (count == kFramesAtOnce) due_.store(0, std::memory_order_relaxed);
  proxy_arp_->announce(control_plane_->table(), tx_ports);
  is_served_.store(false, std::memory_order_release);
}

}  // namespace flowshift
