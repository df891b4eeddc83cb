// The frames by which hosts keep in step during a move, and fence one that was declared dead. They
// take the links of the redirected packets, so that they come behind those.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "flowshift/v1/cluster.pb.h"
#include "workers/agent/cluster/options.h"
#include "workers/host/cluster_links.h"

namespace flowshift {

class Hellos {
 public:
  // Each is an epoch, and never goes down.
  struct Progress {
    friend bool operator==(const Progress&, const Progress&) = default;

    std::uint64_t map = 0;
    // For the moves of that epoch, it holds what others redirect to it.
    std::uint64_t ready = 0;
    // It redirects to the new owners, and all that it sent to the former ones has left.
    std::uint64_t switched = 0;
  };

  Hellos(ClusterLinks& links, const ClusterOptions& options)
      : links_(&links), run_(options.run), key_(options.key) {
    links.listen_as(run_);
  }

  void follow(const v1::ClusterMap& map);
  void receive(Nanos now);
  // True if any were due.
  bool send(Nanos now, const Progress& progress);

  // Of the other live hosts.
  bool are_all_ready(std::uint64_t epoch) const;
  bool have_all_switched(std::uint64_t epoch) const;

  std::vector<HostRun> heard(Nanos now) const;
  // The epoch of the latest map that is said to have fenced this host, and those who say so now.
  std::uint64_t fenced_at() const { return fenced_at_; }
  std::vector<HostRun> fencers(Nanos now) const;

 private:
  struct Link {
    Nanos heard = kNever;
    std::uint64_t serial = 0;
    std::uint64_t switched = 0;
  };
  struct Peer {
    v1::ClusterMap::Host host;
    std::array<Link, kMaxPorts> links;
    std::uint32_t ports_up = ~0U;
    std::uint64_t ready = 0;
    bool fences = false;
  };

  bool holds_on_shared_links(const Peer& peer, auto condition) const;
  bool is_heard(const Peer& peer, Nanos now) const;

  ClusterLinks* links_;
  HostRun run_;
  std::string key_;
  std::map<HostRun, Peer> peers_;
  std::uint32_t ports_up_ = 0;
  std::uint64_t fenced_at_ = 0;
  Progress sent_;
  std::uint64_t serial_ = 0;
  Nanos due_ = 0;
  Nanos wait_ = 0;
};

}  // namespace flowshift
