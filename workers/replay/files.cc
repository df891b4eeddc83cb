#include "workers/replay/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "workers/replay/flow_listing.h"
#include "workers/trace/preloaded.h"
#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

constexpr std::uint64_t kRecordsPerProgress = 256;
constexpr std::uint64_t kEndless = 0xffff'ffff;
constexpr Nanos kLongPause = kMinute;
constexpr std::size_t kMostWarnings = 1000;
constexpr const char* kMatchesNothing = "len = 0";

}  // namespace

ReplayFiles::ReplayFiles(const ReplayOptions& options)
    : traces_(
          options.traces, options.load.empty() ? options.loops : kEndless,
          [this](std::string warning) { warn(std::move(warning)); },
          options.preload ? std::optional(Preloaded::default_limit()) : std::nullopt),
      pads_(options.pad),
      speed_(options.rate.unit == Rate::Unit::kSpeed ? options.rate.value : 1),
      is_retimed_(options.is_paced() && options.rate.unit != Rate::Unit::kSpeed),
      writes_packets_(!options.packets_file.empty()),
      flows_path_(options.flows_file) {
  if (options.rate.is_paced()) schedule_.emplace(options.rate);
  try {
    if (!options.load.empty()) load_.emplace(parse_load(options.load), options.seed);
  } catch (const std::invalid_argument& error) {
    throw TraceError(error.what());
  }
  if (options.fresh_flows) renewer_.emplace();
  if ((options.priority_short != 0 || options.priority_share > 0) &&
      !marker_.emplace(options, traces_).is_exact()) {
    warn("--priority-short: too many flows to count exactly, so some longer ones get priority too");
  }
  if (writes_packets_) packets_.emplace(options.packets_file);
  if (flows_path_.empty()) return;
  flows_.open(flows_path_);
  if (!flows_) {
    throw TraceError(
        fmt::format("{}: cannot write: {}", flows_path_, std::generic_category().message(errno)));
  }
}

void ReplayFiles::fail(const std::exception& error) {
  has_ended_ = true;
  const bool bad_input = dynamic_cast<const TraceError*>(&error) != nullptr;
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = {.message = error.what(), .bad_input = bad_input};
}

template <typename Action>
void ReplayFiles::attempt(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    fail(error);
  }
}

void ReplayFiles::configure(Config& config) const {
  config.replay_speed = speed_;
  // The engine serves one class first only if there is a filter for it.
  if (marker_ && config.priority_match.empty()) config.priority_match = kMatchesNothing;
}

// Not through attempt(): GCC 12 can lose a variable's first value if a call assigned to it throws.
std::optional<ReplayFiles::Scheduled> ReplayFiles::read() {
  try {
    if (!has_ended_) return read_or_throw();
  } catch (const std::exception& error) {
    fail(error);
  }
  return std::nullopt;
}

std::optional<ReplayFiles::Scheduled> ReplayFiles::read_or_throw() {
  std::optional<Record> record = traces_.next();
  const std::optional<Nanos> due = record ? due_time(*record) : std::nullopt;
  if (!record || !due) {
    progress_.store(1, std::memory_order_relaxed);
    has_ended_ = true;
    return std::nullopt;
  }
  last_due_ = *due;
  if (records_read_++ % kRecordsPerProgress == 0) note_progress();

  const std::uint64_t generation = renewer_ ? traces_.loop() : 0;
  const bool is_marked = marker_ && marker_->marks(*record, generation);
  edit(*record, generation);
  return Scheduled{
      .record = *record, .due = *due, .is_marked = is_marked, .flow_time = flow_time(*due)};
}

// Nothing once the load's last step is full.
std::optional<Nanos> ReplayFiles::due_time(const Record& record) {
  if (load_) return load_->next_ns(record.wire_length);
  if (!schedule_) return 0;
  const Nanos due = schedule_->next(traces_.offset_ns(), record.wire_length);
  if (const Nanos pause = due - last_due_; pause > kLongPause && !has_paused_) {
    has_paused_ = true;
    warn(
        fmt::format("at this rate the replay waits {} s before packet {}; give a rate in pps to "
                    "skip such pauses",
                    pause / kSecond, records_read_ + 1));
  }
  return due;
}

// Every flow has ended after the longest gap that counts, and a longer one would wrap their clock.
Nanos ReplayFiles::flow_time(Nanos due) {
  const Nanos offset = is_retimed_ ? due : traces_.offset_ns();
  const Nanos gap = elapsed(std::exchange(last_offset_, offset), offset);
  return flow_time_ += std::min(gap, kMaxFlowTimeout + kHour);
}

void ReplayFiles::note_progress() {
  progress_.store(load_ ? static_cast<double>(last_due_) / static_cast<double>(load_->pass_ns())
                        : traces_.progress().value_or(-1),
                  std::memory_order_relaxed);
}

void ReplayFiles::edit(Record& record, std::uint64_t generation) {
  const std::size_t captured = record.frame.size();
  const std::size_t length =
      pads_ ? std::max(captured, std::min<std::size_t>(record.wire_length, kMaxCapturedBytes))
            : captured;
  if (generation == 0 && length == captured) return;
  edited_frame_.assign(record.frame.begin(), record.frame.end());
  // Before the padding, which would pass for headers that the capture cut off.
  if (renewer_) renewer_->renew(edited_frame_, record, generation);
  edited_frame_.resize(length);
  record.frame = edited_frame_;
}

void ReplayFiles::warn(std::string warning) {
  const std::scoped_lock lock(mutex_);
  if (warnings_.size() < kMostWarnings) warnings_.push_back(std::move(warning));
}

void ReplayFiles::write(const Record& record) {
  if (!packets_) return;
  bool written = false;
  attempt([&] {
    packets_->write(record);
    written = true;
  });
  if (!written) packets_.reset();  // A full disk would refuse every later packet too.
}

void ReplayFiles::close(const SharedState& shared_state) {
  attempt([&] {
    if (packets_) packets_->close();
  });
  if (!flows_.is_open()) return;
  attempt([&] {
    list_flows(shared_state, flows_);
    flows_.close();
    if (!flows_) throw std::system_error(errno, std::generic_category(), flows_path_);
  });
}

void ReplayFiles::describe(InputStatus& status) const {
  if (const double progress = progress_.load(std::memory_order_relaxed); progress >= 0) {
    status.progress = progress;
  }
  const std::scoped_lock lock(mutex_);
  status.warnings = warnings_;
  status.failure = failure_;
}

}  // namespace flowshift
