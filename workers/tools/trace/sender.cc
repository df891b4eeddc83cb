#include "workers/tools/trace/sender.h"

#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "workers/base/histogram.h"
#include "workers/base/periodic.h"
#include "workers/replay/files.h"
#include "workers/tools/trace/device.h"

namespace flowshift {
namespace {

// A sleep may overrun by about this much, so the end of each wait is spun.
constexpr Nanos kSpin = 200 * kMicrosecond;
// How long a signal or a warning may go unnoticed.
constexpr Nanos kCheckPeriod = 50 * kMillisecond;

// An unpaced sender offers a frame again while the device's queue is full, but not for ever: a
// veth whose peer has a smaller MTU gives the same answer.
constexpr Nanos kBusyPause = 100 * kMicrosecond;
constexpr int kMostBusyPauses = 200;

std::atomic<bool> stop_requested;  // NOLINT(*-non-const-global-variables): a handler sets it.

void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { stop_requested = true; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

Nanos percentile(const Histogram& times, std::uint64_t count, unsigned percent) {
  std::size_t bucket = 0;
  for (std::uint64_t seen = times.count(0); 100 * seen < percent * count;)
    seen += times.count(++bucket);
  return std::min(Histogram::bound_of(bucket), times.max());
}

// Holds each packet until it is due. Those that are due already go in batches, so that a sender
// that has fallen behind catches up.
class Pacer {
 public:
  Pacer(SendingDevice& device, bool is_paced, SendReport& report)
      : device_(device), is_paced_(is_paced), report_(report) {}

  void offer(const Traffic::Scheduled& packet) {
    if (!std::exchange(has_started_, true)) start_ = Clock::now();

    const bool is_early = is_paced_ && now() < packet.due;
    if (is_early) flush();
    frames_[held_].assign(packet.record.frame.begin(), packet.record.frame.end());
    due_[held_] = packet.due;
    if (is_early && !wait_until(packet.due)) return;
    if (++held_ == frames_.size() || is_early) flush();
  }

  void flush() {
    int pauses = 0;
    for (std::size_t first = 0, end = std::exchange(held_, 0); first < end;) {
      const auto [sent, refusal] = device_.send(std::span(frames_).subspan(first, end - first));
      if (refusal == Refusal::kBusy && !is_paced_ && pauses++ < kMostBusyPauses &&
          !stop_requested) {
        std::this_thread::sleep_for(std::chrono::nanoseconds(kBusyPause));
        continue;
      }
      pauses = 0;
      report_.duration = now();
      for (const std::size_t last = first + sent; first < last; ++first) count_sent(first);
      if (refusal != Refusal::kNone) {
        count_refused(refusal);
        ++first;
      }
    }
  }

  std::optional<Lateness> lateness() const {
    if (!is_paced_ || report_.packets == 0) return std::nullopt;
    return Lateness{
        .mean = static_cast<Nanos>(lateness_sum_ / report_.packets),
        .p50 = percentile(lateness_, report_.packets, 50),
        .p99 = percentile(lateness_, report_.packets, 99),
        .max = lateness_.max(),
    };
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Refusal = SendingDevice::Refusal;

  Nanos now() const { return std::chrono::nanoseconds(Clock::now() - start_).count(); }

  // False if a signal came first.
  bool wait_until(Nanos due) const {
    while (!stop_requested) {
      const Nanos left = elapsed(now(), due);
      if (left == 0) return true;
      if (left > kSpin)
        std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(left - kSpin, kCheckPeriod)));
    }
    return false;
  }

  void count_sent(std::size_t index) {
    ++report_.packets;
    report_.bytes += frames_[index].size();
    const Nanos late = elapsed(due_[index], report_.duration);
    lateness_.record(late);
    lateness_sum_ += late;
  }

  void count_refused(Refusal refusal) {
    if (refusal == Refusal::kTooLong) ++report_.too_long;
    if (refusal == Refusal::kTooShort) ++report_.too_short;
    if (refusal == Refusal::kBusy) ++report_.dropped;
  }

  SendingDevice& device_;
  bool is_paced_;
  SendReport& report_;
  bool has_started_ = false;
  Clock::time_point start_;
  std::array<SendingDevice::Frame, SendingDevice::kMostFrames> frames_;
  std::array<Nanos, SendingDevice::kMostFrames> due_{};
  std::size_t held_ = 0;
  Histogram lateness_;
  __uint128_t lateness_sum_ = 0;  // An hour at a rate out of reach overflows the histogram's.
};

// Does what must not hold up the packets: passes warnings on, and ends a wait for a pipe.
void watch_input(const std::stop_token& done, ReplayFiles& files,
                 const std::function<void(const std::string&)>& warn) {
  std::size_t warned = 0;
  for (bool is_last = false; !is_last;) {
    is_last = !sleep_unless_stopped(done, std::chrono::nanoseconds(kCheckPeriod));
    if (stop_requested) files.interrupt();
    InputStatus status;
    files.describe(status);
    for (; warned < status.warnings.size(); ++warned) warn(status.warnings[warned]);
  }
}

void pace(ReplayFiles& files, Pacer& pacer) {
  while (!stop_requested) {
    const auto packet = files.read();
    if (!packet) break;
    pacer.offer(*packet);
    if (files.reads_pipe()) pacer.flush();  // The next packet may be long in coming.
  }
  pacer.flush();
}

}  // namespace

SendReport send_traces(ReplayOptions options, const std::string& device,
                       const std::function<void(const std::string&)>& warn) {
  prctl(PR_SET_PDEATHSIG, SIGTERM);  // Nothing goes on sending once its command is killed.
  SendingDevice output(device);
  options.pad = true;
  ReplayFiles files(options);
  stop_on_signals();
  const std::jthread watcher(watch_input, std::ref(files), std::cref(warn));

  SendReport report{.mtu = output.mtu()};
  Pacer pacer(output, options.is_paced(), report);
  try {
    pace(files, pacer);
  } catch (const std::system_error& error) {
    report.failure = error.what();
  }
  InputStatus status;
  files.describe(status);
  if (status.failure) {
    report.failure = status.failure->message;
    report.is_bad_input = status.failure->bad_input;
  }
  report.lateness = pacer.lateness();
  report.is_complete = !stop_requested && !report.failure;
  return report;
}

}  // namespace flowshift
