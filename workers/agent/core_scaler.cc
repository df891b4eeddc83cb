#include "workers/agent/core_scaler.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace flowshift {
namespace {

// Threads go back to sleep after two such windows in which the load would have fitted fewer.
constexpr Nanos kWindow = 2 * kMillisecond;
// One more is woken after so many in a row in which they were too full. Noise seldom lasts so long.
constexpr std::size_t kWindowsTooFull = 10;
constexpr double kLowering = 0.85;
constexpr Nanos kLoweredFor = kSecond;

std::uint64_t busy_time(const SharedState& shared_state) {
  std::uint64_t total = 0;
  for (const CoreId core : core_ids(shared_state.config.cores)) {
    total += shared_state.core_context(core).stats.busy_ns.get();
  }
  return total;
}

}  // namespace

void CoreScaler::follow(const v1::Plan& plan) {
  settings_ = plan.has_reflex() ? std::optional(plan.reflex()) : std::nullopt;
}

void CoreScaler::step(SharedState& shared_state, Nanos now) {
  Reflex& reflex = shared_state.reflex;
  reflex.set_limits(settings_ ? Reflex::Limits{.input = settings_->input_delay_ns(),
                                               .regular = settings_->regular_delay_ns()}
                              : Reflex::Limits{});
  const std::size_t least = settings_ ? settings_->cores() : reflex.size();
  if (const std::size_t before = std::exchange(awake_, reflex.awake()); before < awake_) {
    // What came before a recruitment says nothing of the load that caused it.
    begin_window(shared_state, now);
    load_before_.reset();
    too_few_ = before;
  }
  if (awake_ < least) {
    set_awake(shared_state, least);
  } else if (settings_ && elapsed(window_began_, now) >= kWindow) {
    end_window(shared_state, settings_->utilisation(), least, now);
  }
}

void CoreScaler::end_window(SharedState& shared_state, double utilisation, std::size_t least,
                            Nanos now) {
  const double load = measure_load(shared_state, now);
  const std::optional<double> before = std::exchange(load_before_, load);
  if (!before) return;
  const double higher = std::max(load, *before);
  if (too_few_ != 0) learn_from_recruitment(std::min(load, *before), utilisation, now);
  if (now < lowered_until_) utilisation = std::min(utilisation, lowered_utilisation_);

  const auto threads_for = [&](double cores) {
    return std::max(least, static_cast<std::size_t>(std::ceil(cores / utilisation)));
  };
  too_full_ = threads_for(load) > awake_ && awake_ < shared_state.reflex.size() ? too_full_ + 1 : 0;
  if (threads_for(higher) < awake_) {
    set_awake(shared_state, threads_for(higher));
  } else if (too_full_ >= kWindowsTooFull) {
    set_awake(shared_state, awake_ + 1);
  }
}

// Polling many cores costs a thread more than the load shows. So if threads fell behind on a load
// that should have fitted them, they are given less for a while, and the same does not happen again
// at once. A far lower load means that a short burst was the cause, or that they lost their CPUs.
void CoreScaler::learn_from_recruitment(double load, double utilisation, Nanos now) {
  const double each = load / static_cast<double>(std::exchange(too_few_, 0));
  if (each > utilisation || each < utilisation / 2) return;
  lowered_utilisation_ = kLowering * each;
  lowered_until_ = now + kLoweredFor;
}

void CoreScaler::begin_window(const SharedState& shared_state, Nanos now) {
  polls_.read(shared_state);
  window_began_ = now;
  busy_before_ = busy_time(shared_state);
}

// Fewer threads would read larger batches, so what small ones cost is left out of the load.
double CoreScaler::measure_load(const SharedState& shared_state, Nanos now) {
  const PollFit polls = polls_.read(shared_state);
  const std::uint64_t before = std::exchange(busy_before_, busy_time(shared_state));
  const auto busy = static_cast<double>(busy_before_ - before);
  const auto window = static_cast<double>(elapsed(std::exchange(window_began_, now), now));
  return std::max(busy - polls.spare_ns(polls.full_batch()), 0.0) / window;
}

// Every thread has to see the new number, to deal its cores anew.
void CoreScaler::set_awake(SharedState& shared_state, std::size_t awake) {
  if (!shared_state.reflex.change_awake(awake_, awake)) return;
  for (const CoreId thread : core_ids(std::max(std::exchange(awake_, awake), awake))) {
    shared_state.core_context(thread).io->wake();
  }
}

}  // namespace flowshift
