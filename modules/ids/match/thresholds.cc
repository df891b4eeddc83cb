#include "modules/ids/match/thresholds.h"

#include <atomic>
#include <random>

#include "workers/base/random.h"

namespace flowshift::ids {

struct ThresholdPeriod {
  std::uint64_t end_ms : 42;  // Since the Unix epoch.
  std::uint64_t matches : 22;
};
static_assert(Threshold::kMaxCount < (1U << 22U) - 1);

namespace {

constexpr std::size_t kSlots = std::size_t{1} << 20U;
constexpr std::size_t kSlotsTried = 16;

// Advances a period by one match.
Thresholds::Outcome step(const Threshold& threshold, ThresholdPeriod& period,
                         std::uint64_t now_ms) {
  using enum Thresholds::Outcome;
  if (now_ms > period.end_ms || period.end_ms == 0) {
    period = {.end_ms = now_ms + std::uint64_t{threshold.seconds} * 1000, .matches = 0};
  }
  if (period.matches <= threshold.count) ++period.matches;
  const std::uint32_t matches = period.matches;
  switch (threshold.type) {
    case Threshold::Type::kLimit:
      return matches <= threshold.count ? kAlert : kActSilently;
    case Threshold::Type::kThreshold:
      if (matches < threshold.count) return kIgnore;
      period.matches = 0;
      return kAlert;
    case Threshold::Type::kBoth:
      if (matches < threshold.count) return kIgnore;
      return matches == threshold.count ? kAlert : kActSilently;
    case Threshold::Type::kDetectionFilter:
      return matches > threshold.count ? kAlert : kIgnore;
  }
  return kAlert;
}

std::uint64_t mixed(std::uint64_t hash, Point value) {
  hash = Random(hash ^ static_cast<std::uint64_t>(value >> 64U)).next();
  return Random(hash ^ static_cast<std::uint64_t>(value)).next();
}

}  // namespace

struct Thresholds::Slot {
  std::atomic<std::uint64_t> key;
  std::atomic<ThresholdPeriod> period;
};

Thresholds::Thresholds()
    : slots_((kSlots + kSlotsTried) * sizeof(Slot)),
      secret_(std::uint64_t{std::random_device()()} << 32U | std::random_device()()) {}

Thresholds::Counted Thresholds::count(const Rule& rule, const Threshold& threshold,
                                      const Heading& heading, std::uint64_t flow_id, Nanos now) {
  using enum Threshold::Track;
  const Point source = heading.source.address;
  const Point destination = heading.destination.address;
  std::uint64_t key = mixed(secret_, Point{rule.gid} << 64U | rule.sid);
  if (threshold.track == kSource) key = mixed(key, source);
  if (threshold.track == kDestination) key = mixed(key, destination);
  if (threshold.track == kPair) key = mixed(key, source) + mixed(key, destination);
  if (threshold.track == kFlow) key = mixed(key, flow_id);

  const std::uint64_t now_ms = now / kMillisecond;
  ThresholdPeriod next{};
  Slot* const slot = slot_for(key, now_ms);
  if (slot == nullptr) return {.outcome = step(threshold, next, now_ms), .had_room = false};
  for (ThresholdPeriod period = slot->period.load(std::memory_order_relaxed);;) {
    next = period;
    const Outcome outcome = step(threshold, next, now_ms);
    if (slot->period.compare_exchange_weak(period, next, std::memory_order_relaxed)) {
      return {.outcome = outcome, .had_room = true};
    }
  }
}

// A slot whose period is over is free. If two keys race for one, a single match is miscounted.
Thresholds::Slot* Thresholds::slot_for(std::uint64_t key, std::uint64_t now_ms) {
  const std::span slots(slots_.data<Slot>() + key % kSlots, kSlotsTried);
  for (Slot& slot : slots) {
    if (slot.key.load(std::memory_order_relaxed) == key) return &slot;
  }
  for (Slot& slot : slots) {
    std::uint64_t owner = slot.key.load(std::memory_order_relaxed);
    const std::uint64_t end_ms = slot.period.load(std::memory_order_relaxed).end_ms;
    const bool is_free = owner == 0 || (end_ms != 0 && now_ms > end_ms);
    if ((is_free && slot.key.compare_exchange_strong(owner, key, std::memory_order_relaxed)) ||
        owner == key) {
      return &slot;
    }
  }
  return nullptr;
}

}  // namespace flowshift::ids
