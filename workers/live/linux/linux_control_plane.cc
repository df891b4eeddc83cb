#include "workers/live/linux/linux_control_plane.h"

#include <fmt/core.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "workers/live/linux/kernel_mirror.h"

namespace flowshift {
namespace {

constexpr int kLongestSleepMs = 100;
constexpr std::size_t kQuestionsAtOnce = 64;
constexpr std::size_t kMostNextHopsShown = 256;

std::vector<NamespaceHelper::Tap> open_taps(NamespaceHelper& helper, std::span<Port* const> ports) {
  std::vector<NamespaceHelper::Tap> taps;
  for (const Port* port : ports) taps.push_back(helper.open_tap(taps.size(), *port));
  return taps;
}

std::vector<int> indexes_of(const std::vector<NamespaceHelper::Tap>& taps) {
  std::vector<int> indexes(taps.size());
  std::ranges::transform(taps, indexes.begin(), &NamespaceHelper::Tap::index);
  return indexes;
}

class LinuxControlPlane final : public ControlPlane {
 public:
  LinuxControlPlane(NamespaceHelper& helper, std::span<Port* const> ports)
      : helper_(&helper),
        taps_(open_taps(helper, ports)),
        mirror_(helper, indexes_of(taps_), own_table(), news()) {
    for (std::uint32_t port = 0; port < taps_.size(); ++port) {
      epoll_event interest{.events = EPOLLIN, .data = {.u32 = port}};
      checked(epoll_ctl(readable_.get(), EPOLL_CTL_ADD, tap(port), &interest),
              "cannot watch a tap");
    }
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
    pthread_setname_np(thread_.native_handle(), "routes");
  }

  bool deliver(PortId port, std::span<const std::uint8_t> frame) override {
    return write(tap(port), frame.data(), frame.size()) >= 0;
  }

  std::optional<Frame> receive(std::span<std::uint8_t> room) override {
    epoll_event event{};
    if (epoll_wait(readable_.get(), &event, 1, 0) != 1) return std::nullopt;
    const auto port = static_cast<PortId>(event.data.u32);
    const ssize_t size = read(tap(port), room.data(), room.size());
    // Somebody has deleted it.
    if (size < 0 && errno == EBADFD) epoll_ctl(readable_.get(), EPOLL_CTL_DEL, tap(port), nullptr);
    if (size <= 0) return std::nullopt;
    return Frame{.port = port, .size = static_cast<std::size_t>(size)};
  }

  // A question that finds no room is asked again.
  void resolve(const Question& question) override {
    if (questions_.post(question)) wake();
  }

  // The control thread waits meanwhile, so a long listing is left to the thread.
  void configure(std::span<const PortTraits> ports) override {
    helper_->configure(ports);
    follow_kernel(std::chrono::milliseconds(100));
  }
  void await_routes() override {
    if (!std::exchange(has_awaited_routes_, true)) follow_kernel(std::chrono::minutes(1));
  }

  void announce(const std::vector<std::string>& prefixes) override {
    const std::scoped_lock lock(summary_mutex_);
    to_announce_ = prefixes;
    wake();
  }

  // Routing daemons see the port's carrier on its tap.
  void set_port_up(PortId port, bool is_up) override {
    int carrier = is_up ? 1 : 0;
    ioctl(tap(port), TUNSETCARRIER, &carrier);
    is_up ? ports_down_ &= ~(1U << port) : ports_down_ |= 1U << port;
    wake();
  }

  std::vector<NextHopStatus> next_hops(PortId port) const override {
    const std::scoped_lock lock(summary_mutex_);
    return summary_.next_hops[port];
  }
  std::vector<Gauge> gauges() const override {
    const std::scoped_lock lock(summary_mutex_);
    return summary_.gauges;
  }
  std::vector<std::string> warnings() const override {
    const std::scoped_lock lock(summary_mutex_);
    return warnings_;
  }
  // So the namespace stays as it is, with all that other programs have put on the taps.
  void offer(std::vector<NamedDescriptor>& offered) const override {
    for (const NamespaceHelper::Tap& each : taps_)
      offered.push_back({.name = each.offered_name, .number = each.descriptor.get()});
  }

 private:
  struct Summary {
    std::array<std::vector<NextHopStatus>, kMaxPorts> next_hops;
    std::vector<Gauge> gauges;
  };

  int tap(std::size_t port) const { return taps_[port].descriptor.get(); }
  void wake() const { eventfd_write(doorbell_.get(), 1); }

  void follow_kernel(std::chrono::milliseconds longest) {
    const std::scoped_lock lock(mirror_mutex_);
    const auto deadline = std::chrono::steady_clock::now() + longest;
    while (mirror_.step() && std::chrono::steady_clock::now() < deadline) {
    }
    summarise();
    wake();
  }

  void run(const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [this] { wake(); });
    std::array<pollfd, 2> watched{{{.fd = doorbell_.get(), .events = POLLIN},
                                   {.fd = mirror_.descriptor(), .events = POLLIN}}};
    for (bool has_more = false; !stop.stop_requested();) {
      poll(watched.data(), watched.size(), has_more ? 0 : kLongestSleepMs);
      eventfd_t rings = 0;
      eventfd_read(doorbell_.get(), &rings);
      try {
        has_more = false;
        has_more = step();
        send_announcement();
      } catch (const std::exception& error) {
        warn(std::string("cannot follow the kernel's routes and neighbours: ") + error.what());
      }
    }
  }

  // An announcement that fails is tried again.
  void send_announcement() {
    std::unique_lock lock(summary_mutex_);
    const auto prefixes = to_announce_;
    if (!prefixes) return;
    lock.unlock();
    helper_->announce(*prefixes);
    lock.lock();
    if (to_announce_ == prefixes) to_announce_.reset();
  }

  bool step() {
    const std::scoped_lock lock(mirror_mutex_);
    if (const std::uint32_t down = ports_down_; std::exchange(ports_known_down_, down) != down) {
      for (std::size_t port = 0; port < taps_.size(); ++port)
        mirror_.set_port_up(port, (down >> port & 1U) == 0);
    }
    const bool has_more = mirror_.step();
    const Nanos now = read_clock(CLOCK_MONOTONIC);
    for (std::size_t count = 0; count < kQuestionsAtOnce; ++count) {
      const std::optional<Question> question = questions_.take();
      if (!question) break;
      mirror_.resolve(*question, now);
    }
    if (now >= summary_due_) {
      summary_due_ = now + kLongestSleepMs / 2 * kMillisecond;
      summarise();
    }
    if (now >= probe_due_) {
      probe_due_ = now + kSecond;
      mirror_.probe_dead_gateways();
    }
    return has_more || !questions_.seems_empty();
  }

  void summarise() {
    const Rib& rib = mirror_.rib();
    Summary summary{
        .gauges = {
            {.name = "routes", .labels = {{"family", "ipv4"}}, .value = rib.route_count(false)},
            {.name = "routes", .labels = {{"family", "ipv6"}}, .value = rib.route_count(true)},
            {.name = "neighbours", .value = mirror_.neighbour_count()}}};
    for (const auto& [gateway, is_dead] : rib.gateways()) {
      std::vector<NextHopStatus>& hops = summary.next_hops[gateway.link.port()];
      const std::uint16_t vlan = gateway.link.vlan();
      if (hops.size() >= kMostNextHopsShown && !is_dead) continue;
      hops.push_back({.address = gateway.text() + (vlan != 0 ? fmt::format("%{}", vlan) : ""),
                      .is_dead = is_dead});
    }
    const std::scoped_lock lock(summary_mutex_);
    summary_ = std::move(summary);
  }

  void warn(std::string warning) {
    const std::scoped_lock lock(summary_mutex_);
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(std::move(warning));
  }

  NamespaceHelper* helper_;
  std::vector<NamespaceHelper::Tap> taps_;
  FileDescriptor readable_{checked(epoll_create1(EPOLL_CLOEXEC), "cannot watch the taps")};
  FileDescriptor doorbell_{
      checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "cannot make an eventfd")};
  Mailbox<Question, 1024> questions_;
  std::atomic<std::uint32_t> ports_down_{0};
  bool has_awaited_routes_ = false;

  std::mutex mirror_mutex_;
  KernelMirror mirror_;
  std::uint32_t ports_known_down_ = 0;
  Nanos summary_due_ = 0;
  Nanos probe_due_ = 0;

  mutable std::mutex summary_mutex_;
  Summary summary_;
  std::vector<std::string> warnings_;
  std::optional<std::vector<std::string>> to_announce_;

  std::jthread thread_;
};

}  // namespace

std::unique_ptr<ControlPlane> linux_control_plane(NamespaceHelper& helper,
                                                  std::span<Port* const> ports) {
  return std::make_unique<LinuxControlPlane>(helper, ports);
}

}  // namespace flowshift
