#pragma once

#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "modules/loadbalancer/service.h"

namespace flowshift::loadbalancer {

struct HealthCheck {
  // Reads the argument `health_check`. Nothing if the backends are not to be checked.
  static std::optional<HealthCheck> from(const Setup& setup, const Service& service);

  // How long after the start a dead backend is sure to be marked down, with a margin for a slow
  // thread.
  Nanos time_to_notice() const { return fall * std::max(interval, timeout) + 2 * timeout; }

  Nanos interval = kSecond;
  Nanos timeout = 500 * kMillisecond;
  unsigned fall = 2;
  unsigned rise = 2;
  std::optional<Be16> port;
  std::string path;  // Empty if a TCP handshake is enough.
};

// Probes all backends at once, on a thread of its own, and tells the service what has changed.
class HealthChecker {
 public:
  HealthChecker(HealthCheck check, const Config& config, const Service& service);

 private:
  void run(const std::stop_token& stop);
  std::vector<std::optional<bool>> probe_all(const std::stop_token& stop) const;

  HealthCheck check_;
  std::function<int(int, int)> open_socket_;
  const Service* service_;
  std::jthread thread_;
};

}  // namespace flowshift::loadbalancer
