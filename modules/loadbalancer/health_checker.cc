#include "modules/loadbalancer/health_checker.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <mutex>

#include "workers/base/file_descriptor.h"

namespace flowshift::loadbalancer {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kCheckKeys =
    std::to_array<std::string_view>({"interval", "timeout", "fall", "rise", "port", "path"});
// Many processes may have only 1,024 descriptors.
constexpr std::size_t kProbesAtOnce = 256;

Be16 port_of(const AnyEndpoint& endpoint) {
  return std::visit([](const auto& each) { return each.port; }, endpoint);
}

int connect_to(int socket, const Endpoint4& endpoint) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = endpoint.port.raw()};
  address.sin_addr.s_addr = endpoint.address.raw();
  return connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof(address));
}

int connect_to(int socket, const Endpoint6& endpoint) {
  sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = endpoint.port.raw()};
  std::memcpy(&address.sin6_addr, &endpoint.address, sizeof(endpoint.address));
  return connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof(address));
}

// One connection to one backend, and perhaps one HTTP request on it.
class Probe {
 public:
  Probe(FileDescriptor socket, const AnyEndpoint& backend, const std::string& path)
      : socket_(std::move(socket)) {
    if (!path.empty()) {
      request_ = fmt::format(
          "GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: flowshift\r\nConnection: close\r\n\r\n", path,
          name_of(backend));
    }
    const int result =
        std::visit([&](const auto& each) { return connect_to(socket_.get(), each); }, backend);
    is_over_ = result != 0 && errno != EINPROGRESS;
  }

  // A lack of sockets says nothing about the backend.
  std::optional<bool> has_passed() const {
    return socket_.get() < 0 ? std::nullopt : std::optional(has_passed_);
  }
  bool is_over() const { return is_over_; }
  pollfd poll_entry() const {
    return {.fd = is_over_ ? -1 : socket_.get(),
            .events = static_cast<short>(is_connected_ ? POLLIN : POLLOUT)};
  }

  void advance() { is_connected_ ? read_status() : finish_connecting(); }

 private:
  void finish_connecting() {
    int error = 0;
    socklen_t size = sizeof(error);
    getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    is_connected_ = error == 0;
    has_passed_ = is_connected_ && request_.empty();
    is_over_ = !is_connected_ || has_passed_ ||
               send(socket_.get(), request_.data(), request_.size(), MSG_NOSIGNAL) < 0;
  }

  // As in "HTTP/1.1 204".
  void read_status() {
    constexpr std::size_t kFirstDigit = 9;
    std::array<char, 4096> bytes{};
    const ssize_t count = recv(socket_.get(), bytes.data(), bytes.size(), 0);
    answer_.append(bytes.data(), std::max<ssize_t>(count, 0));
    is_over_ = count <= 0 || answer_.size() > kFirstDigit;
    has_passed_ = answer_.size() > kFirstDigit && answer_.starts_with("HTTP/1.") &&
                  (answer_[kFirstDigit] == '2' || answer_[kFirstDigit] == '3');
  }

  FileDescriptor socket_;
  std::string request_;
  std::string answer_;
  bool is_connected_ = false;
  bool is_over_ = false;
  bool has_passed_ = false;
};

void run_probes(std::vector<Probe>& probes, Nanos timeout, const std::stop_token& stop) {
  constexpr int kLongestWaitMs = 10;
  const Clock::time_point deadline = Clock::now() + std::chrono::nanoseconds(timeout);
  std::vector<pollfd> poll_entries(probes.size());
  for (bool is_late = false; !is_late && !std::ranges::all_of(probes, &Probe::is_over);) {
    // A thread that has lost its CPU looks once more before it blames a backend.
    is_late = Clock::now() >= deadline || stop.stop_requested();
    std::ranges::transform(probes, poll_entries.begin(), &Probe::poll_entry);
    poll(poll_entries.data(), poll_entries.size(), is_late ? 0 : kLongestWaitMs);
    for (std::size_t i = 0; i < probes.size(); ++i) {
      if (poll_entries[i].revents != 0) probes[i].advance();
    }
  }
}

}  // namespace

// On a wire the worker has no address of its own, so only the operator knows whether its machine
// can reach the backends.
std::optional<HealthCheck> HealthCheck::from(const Setup& setup, const Service& service) {
  HealthCheck check;
  const bool has_port = service.carries(protocol::kTcp) && port_of(service.front()) != Be16{0};
  const auto given = setup.arguments().optional("health_check");
  if (!given) {
    const bool is_routed = std::ranges::any_of(setup.config().ports, &PortTraits::is_routed);
    return has_port && is_routed ? std::optional(check) : std::nullopt;
  }
  if (given->is_mapping()) {
    given->allow_only(kCheckKeys);
  } else if (!given->flag()) {
    return std::nullopt;
  }
  const auto at = [&](std::string_view key) {
    return given->is_mapping() ? given->optional(key) : std::nullopt;
  };
  if (const auto interval = at("interval"))
    check.interval = interval->duration(50 * kMillisecond, kHour);
  const auto timeout = at("timeout");
  check.timeout =
      timeout ? timeout->duration(kMillisecond, kMinute) : std::min(check.timeout, check.interval);
  if (const auto fall = at("fall")) check.fall = fall->integer(1, 100);
  if (const auto rise = at("rise")) check.rise = rise->integer(1, 100);
  if (const auto port = at("port"))
    check.port = Be16{static_cast<std::uint16_t>(port->integer(1, UINT16_MAX))};
  if (!has_port && !check.port)
    given->refuse("needs a 'port' to probe, because the VIP has no TCP port");
  if (const auto path = at("path")) {
    check.path = path->text();
    const auto is_plain = [](char c) { return c > ' ' && c < 0x7f; };
    if (!check.path.starts_with('/') || check.path.size() > 1000 ||
        !std::ranges::all_of(check.path, is_plain)) {
      path->refuse("must be like /healthz: at most 1000 ASCII characters, and no spaces");
    }
  }
  return check;
}

HealthChecker::HealthChecker(HealthCheck check, const Config& config, const Service& service)
    : check_(std::move(check)),
      open_socket_(config.open_socket),
      service_(&service),
      thread_([this](const std::stop_token& stop) { run(stop); }) {
  pthread_setname_np(thread_.native_handle(), "health");
}

void HealthChecker::run(const std::stop_token& stop) {
  const std::chrono::nanoseconds interval(check_.interval);
  std::vector<unsigned> contrary_results(service_->backend_count());
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  for (Clock::time_point due = Clock::now() + interval;
       !stopped.wait_until(lock, stop, due, [&] { return stop.stop_requested(); });
       due = std::max(due + interval, Clock::now())) {
    const std::vector<std::optional<bool>> results = probe_all(stop);
    std::vector<BackendId> changed;
    for (BackendId id = 0; id < results.size() && !stop.stop_requested(); ++id) {
      const bool is_healthy = service_->is_healthy(id);
      contrary_results[id] = results[id] == !is_healthy ? contrary_results[id] + 1 : 0;
      if (contrary_results[id] < (is_healthy ? check_.fall : check_.rise)) continue;
      contrary_results[id] = 0;
      changed.push_back(id);
    }
    if (!changed.empty()) service_->change_health_of(changed);
  }
}

std::vector<std::optional<bool>> HealthChecker::probe_all(const std::stop_token& stop) const {
  std::vector<std::optional<bool>> results;
  while (results.size() < service_->backend_count()) {
    std::vector<Probe> probes;
    for (std::size_t id = results.size();
         id < service_->backend_count() && probes.size() < kProbesAtOnce; ++id) {
      AnyEndpoint backend = service_->backend(id).endpoint;
      std::visit([&](auto& each) { each.port = check_.port.value_or(each.port); }, backend);
      const int family = std::holds_alternative<Endpoint4>(backend) ? AF_INET : AF_INET6;
      probes.emplace_back(FileDescriptor(open_socket_(family, SOCK_STREAM)), backend, check_.path);
    }
    run_probes(probes, check_.timeout, stop);
    std::ranges::transform(probes, std::back_inserter(results), &Probe::has_passed);
  }
  return results;
}

}  // namespace flowshift::loadbalancer
