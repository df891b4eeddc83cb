#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "workers/live/port.h"

namespace flowshift {

// Probes the ports on a thread of its own, since a device may take seconds to answer or to reset.
class PortMonitor {
 public:
  struct Finding {
    LinkStatus link;
    std::uint64_t changes = 0;
  };

  using OnChange = std::function<void(PortId port, bool is_up)>;

  // `on_change` is called on that thread, and at once for a port that does not start up.
  PortMonitor(std::span<Port* const> ports, OnChange on_change);

  // Returns once it no longer uses the ports. Its findings stay.
  void stop() { thread_ = {}; }
  Finding finding(PortId port) const;

 private:
  void run(const std::stop_token& stop);
  void probe(PortId port);

  std::vector<Port*> ports_;
  OnChange on_change_;
  mutable std::mutex mutex_;
  std::vector<Finding> findings_;
  std::jthread thread_;
};

}  // namespace flowshift
