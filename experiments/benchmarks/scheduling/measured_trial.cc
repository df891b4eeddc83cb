#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <deque>
#include <thread>

#include "experiments/benchmarks/scheduling/trial.h"
#include "workers/sched/core_thread.h"
#include "workers/sched/topology.h"

namespace flowshift::benchmarks {
namespace {

constexpr std::size_t kPortSlots = 4096;

void nap(Nanos duration) { std::this_thread::sleep_for(std::chrono::nanoseconds(duration)); }

// The chains change no frame, so all packets of a flow share one.
class RingPort {
 public:
  RingPort(const Load& load, Bench::Source source) : arrivals_(load), source_(source) {}

  void start(Nanos now) {
    started_ = now;
    next_ = arrivals_.next();
  }

  // For the source. Returns when the next packet is due.
  Nanos fill(Nanos now) {
    const bool is_preloaded = source_ == Bench::Source::kPreloaded;
    for (; next_ && (is_preloaded || started_ + next_->time <= now); next_ = arrivals_.next()) {
      if (!ring_.has_room(kPortSlots)) {
        if (is_preloaded) break;
        ++missed_;
        continue;
      }
      const SmallFrame& frame = Arrivals::frame_of(next_->flow);
      ring_.push({.data = const_cast<std::uint8_t*>(frame.data()),  // NOLINT
                  .arrival = is_preloaded ? now : started_ + next_->time,
                  .sequence = arrivals_.admit(next_->flow),
                  .length = sizeof(frame),
                  .wire_length = sizeof(frame)});
    }
    ring_.publish();
    if (!next_) has_ended_ = true;
    return next_ ? started_ + next_->time : kNever;
  }

  bool fills_itself() const { return source_ >= Bench::Source::kClock; }

  std::size_t receive(std::span<Packet> packets, Nanos now) {
    if (fills_itself() && !has_ended_) fill(now);
    const std::size_t count = std::min(packets.size(), ring_.available());
    for (std::size_t i = 0; i < count; ++i) packets[i] = ring_.peek(i);
    if (count == 0) return 0;
    ring_.finish(count);
    last_arrival_ = now;
    return count;
  }

  // As a live port does.
  Nanos next_arrival(Nanos now) const {
    return now + std::clamp(elapsed(last_arrival_, now) / 8, 20 * kMicrosecond, kMillisecond);
  }

  // The others may be called once this is true.
  bool has_ended() const { return has_ended_; }
  const Arrivals& arrivals() const { return arrivals_; }
  std::uint64_t missed() const { return missed_; }

 private:
  Ring<Packet> ring_{kPortSlots};
  Nanos last_arrival_ = 0;
  alignas(kCacheLine) Arrivals arrivals_;
  Bench::Source source_;
  std::optional<Arrivals::Arrival> next_;
  Nanos started_ = 0;
  std::uint64_t missed_ = 0;
  alignas(kCacheLine) std::atomic<bool> has_ended_{false};
};

class RingIo final : public ThreadIo {
 public:
  explicit RingIo(RingPort& port) : port_(&port) {}

  std::size_t receive(QueueId /*queue*/, std::span<Packet> packets) override {
    return port_->receive(packets, latest());
  }
  Nanos next_arrival(QueueId /*queue*/) override { return port_->next_arrival(now()); }
  std::size_t transmit(const TxBatch& packets) override { return packets.size(); }
  void discard(const Packet& /*packet*/) override {}

 private:
  RingPort* port_;
};

// A thread on one CPU, whose own time is known afterwards.
class Helper {
 public:
  Helper(unsigned cpu, std::function<void(const std::stop_token&)> work)
      : thread_([this, cpu, work = std::move(work)](const std::stop_token& stop) {
          pin_this_thread(cpu);
          work(stop);
          cpu_time_ = thread_cpu_time();
        }) {}

  Nanos finish() {
    thread_.request_stop();
    thread_.join();
    return cpu_time_;
  }

 private:
  Nanos cpu_time_ = 0;
  std::jthread thread_;
};

// A batch job at nice 19. `rate` gets its steps in a nanosecond.
auto hog(double& rate) {
  return [&rate](const std::stop_token& stop) {
    setpriority(PRIO_PROCESS, gettid(), 19);
    const Nanos start = CycleClock::calibrated().now();
    std::uint64_t steps = 0;
    for (std::uint64_t state = 0; !stop.stop_requested(); ++steps) {
      state = Random(state).next();
      asm volatile("" : : "r"(state));
    }
    rate = static_cast<double>(steps) / static_cast<double>(CycleClock::calibrated().now() - start);
  };
}

auto generator(RingPort& port, Bench::Source source) {
  return [&port, source](const std::stop_token& /*stop*/) {
    sharpen_timers();
    const CycleClock& clock = CycleClock::calibrated();
    for (Nanos due = 0; (due = port.fill(clock.now())) != kNever;) {
      if (source == Bench::Source::kSleepingThread)
        nap(std::max(elapsed(clock.now(), due), 20 * kMicrosecond));
    }
  };
}

}  // namespace

Outcome measure(const Trial& trial, const Bench& bench) {
  const bool is_preloaded = bench.source == Bench::Source::kPreloaded;
  Config config = trial.config();
  config.backpressure = is_preloaded;
  RingPort port(trial.load, bench.source);
  std::deque<RingIo> ring_ios;
  std::vector<ThreadIo*> ios;
  while (ios.size() < config.cores) ios.push_back(&ring_ios.emplace_back(port));
  Umpire umpire(trial, config, {ios.begin(), ios.end()}, 1);
  Arrivals::frame_of(0);

  const CycleClock& clock = CycleClock::calibrated();
  const Nanos cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID) - thread_cpu_time();
  const Nanos start = clock.now();
  port.start(start + 2 * kMillisecond);
  double hog_rate = 0;
  std::deque<Helper> helpers;
  if (bench.hog_cpu) helpers.emplace_back(*bench.hog_cpu, hog(hog_rate));
  if (!port.fills_itself()) helpers.emplace_back(bench.source_cpu, generator(port, bench.source));
  OwnThreads thread_group(bench.cpus);
  thread_group.start(umpire.engine(), ios);
  const Nanos end = is_preloaded ? 0 : start + trial.load.duration;
  while (clock.now() < end || !port.has_ended() || !umpire.is_rid_of(port.arrivals().admitted())) {
    nap(kMillisecond);
    umpire.step(clock.now());
  }
  const auto took = static_cast<double>(clock.now() - start);
  thread_group.halt();
  Nanos others = cpu_before;
  for (Helper& helper : helpers) others += helper.finish();
  others += thread_cpu_time();
  const Nanos workers = elapsed(others, read_clock(CLOCK_PROCESS_CPUTIME_ID));

  Outcome outcome = umpire.judge(port.arrivals(), port.missed());
  outcome.seconds = took / kSecond;
  outcome.cpus_used = static_cast<double>(workers) / took;
  outcome.hog_rate = hog_rate;
  return outcome;
}

double measure_hog_alone(unsigned cpu, Nanos duration) {
  double rate = 0;
  Helper helper(cpu, hog(rate));
  nap(duration);
  helper.finish();
  return rate;
}

}  // namespace flowshift::benchmarks
