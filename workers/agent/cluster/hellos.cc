#include "workers/agent/cluster/hellos.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>

namespace flowshift {
namespace {

// Packets wait while a hello is lost, so news is repeated soon, and then ever less often.
constexpr Nanos kFirstRepeat = kMillisecond;
constexpr Nanos kHelloPeriod = 50 * kMillisecond;
constexpr Nanos kHeardFor = 8 * kHelloPeriod;
// One from each port of each host. A flood must not hold the agent up.
constexpr std::size_t kMostInOneStep = 1024;

// Little-endian.
struct Hello {
  static constexpr std::uint8_t kVersion = 1;
  using Tag = std::array<std::uint8_t, 16>;

  // Any station on the link can send frames, so each has an HMAC under its receiver's key.
  Tag tag_for(const std::string& key) const {
    std::array<std::uint8_t, EVP_MAX_MD_SIZE> digest{};
    HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
         reinterpret_cast<const std::uint8_t*>(this), offsetof(Hello, tag), digest.data(), nullptr);
    Tag start{};
    std::memcpy(start.data(), digest.data(), start.size());
    return start;
  }

  std::uint8_t version;
  PortId port;
  std::uint16_t fences;  // The sender's map has the receiver as fenced.
  std::uint32_t ports_up;
  HostRun run;
  std::uint64_t serial;
  std::uint64_t map;
  std::uint64_t ready;
  std::uint64_t switched;
  Tag tag;
};

}  // namespace

void Hellos::follow(const v1::ClusterMap& map) {
  std::map<HostRun, Peer> peers;
  for (const v1::ClusterMap::Host& host : map.hosts()) {
    if (host.run() == run_) continue;
    Peer& peer = peers[host.run()] = peers_[host.run()];
    peer.host = host;
  }
  peers_ = std::move(peers);
}

void Hellos::receive(Nanos now) {
  for (std::size_t count = 0; count < kMostInOneStep; ++count) {
    const std::optional<HelloFrame> frame = links_->receive();
    if (!frame) break;
    const auto hello = std::bit_cast<Hello>(frame->payload);
    if (hello.version != Hello::kVersion || hello.port != frame->port ||
        CRYPTO_memcmp(hello.tag_for(key_).data(), hello.tag.data(), hello.tag.size()) != 0) {
      continue;
    }
    if (hello.fences != 0) fenced_at_ = std::max(fenced_at_, hello.map);
    const auto found = peers_.find(hello.run);
    if (found == peers_.end() || hello.serial <= found->second.links[hello.port].serial) continue;
    Peer& peer = found->second;
    peer.links[hello.port] = {.heard = now, .serial = hello.serial, .switched = hello.switched};
    peer.ports_up = hello.ports_up;
    peer.ready = std::max(peer.ready, hello.ready);
    peer.fences = hello.fences != 0;
  }
}

bool Hellos::send(Nanos now, const Progress& progress) {
  const bool has_news = std::exchange(sent_, progress) != progress;
  if (!has_news && now < due_) return false;
  wait_ = has_news ? kFirstRepeat : std::clamp(2 * wait_, kFirstRepeat, kHelloPeriod);
  due_ = now + wait_;
  const std::vector<ClusterLinks::Link> links = links_->links();
  ports_up_ = 0;
  for (std::size_t port = 0; port < links.size(); ++port)
    ports_up_ |= std::uint32_t{links[port].is_up} << port;

  Hello hello{.version = Hello::kVersion,
              .ports_up = ports_up_,
              .run = run_,
              .serial = ++serial_,
              .map = progress.map,
              .ready = progress.ready,
              .switched = progress.switched};
  for (const auto& [run, peer] : peers_) {
    hello.fences = std::uint16_t{peer.host.state() == v1::ClusterMap::Host::STATE_FENCED};
    for (std::size_t port = 0; port < links.size(); ++port) {
      hello.port = static_cast<PortId>(port);
      hello.tag = hello.tag_for(peer.host.key());
      HelloFrame frame{.port = hello.port,
                       .addressee = run,
                       .payload = std::bit_cast<decltype(HelloFrame::payload)>(hello)};
      std::ranges::copy(peer.host.macs(hello.port), frame.to.begin());
      links_->send(frame);
    }
  }
  return !peers_.empty();
}

// A port that is down at either end carries nothing between the two.
bool Hellos::holds_on_shared_links(const Peer& peer, auto condition) const {
  for (std::size_t port = 0; port < peer.links.size(); ++port) {
    if (((ports_up_ & peer.ports_up) >> port & 1U) != 0 && !condition(peer.links[port]))
      return false;
  }
  return true;
}

bool Hellos::are_all_ready(std::uint64_t epoch) const {
  return std::ranges::all_of(peers_ | std::views::values, [&](const Peer& peer) {
    return peer.host.state() != v1::ClusterMap::Host::STATE_LIVE || peer.ready >= epoch;
  });
}

bool Hellos::have_all_switched(std::uint64_t epoch) const {
  return std::ranges::all_of(peers_ | std::views::values, [&](const Peer& peer) {
    return peer.host.state() != v1::ClusterMap::Host::STATE_LIVE ||
           holds_on_shared_links(peer, [&](const Link& link) { return link.switched >= epoch; });
  });
}

bool Hellos::is_heard(const Peer& peer, Nanos now) const {
  return (ports_up_ & peer.ports_up) != 0 && holds_on_shared_links(peer, [&](const Link& link) {
           return link.heard != kNever && elapsed(link.heard, now) < kHeardFor;
         });
}

std::vector<HostRun> Hellos::heard(Nanos now) const {
  std::vector<HostRun> runs;
  for (const auto& [run, peer] : peers_) {
    if (is_heard(peer, now)) runs.push_back(run);
  }
  return runs;
}

std::vector<HostRun> Hellos::fencers(Nanos now) const {
  std::vector<HostRun> runs = heard(now);
  std::erase_if(runs, [&](HostRun run) { return !peers_.at(run).fences; });
  return runs;
}

}  // namespace flowshift
