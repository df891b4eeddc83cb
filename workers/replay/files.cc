#include "workers/replay/files.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "workers/replay/flow_listing.h"
#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

constexpr std::uint64_t kRecordsPerProgress = 256;
constexpr std::uint64_t kEndless = 0xffff'ffff;
constexpr Nanos kLongPause = kMinute;
constexpr std::size_t kMostWarnings = 1000;

}  // namespace

ReplayFiles::ReplayFiles(const ReplayOptions& options)
    : traces_(options.traces, options.load.empty() ? options.loops : kEndless,
              [this](std::string warning) { warn(std::move(warning)); }),
      writes_packets_(!options.packets_file.empty()),
      flows_path_(options.flows_file) {
  if (options.rate.is_paced()) schedule_.emplace(options.rate);
  try {
    if (!options.load.empty()) arrivals_.emplace(parse_load(options.load), options.seed);
  } catch (const std::invalid_argument& error) {
    throw TraceError(error.what());
  }
  if (writes_packets_) packets_.emplace(options.packets_file);
  if (flows_path_.empty()) return;
  flows_.open(flows_path_);
  if (!flows_) {
    throw TraceError(
        fmt::format("{}: cannot write: {}", flows_path_, std::generic_category().message(errno)));
  }
}

template <typename Action>
void ReplayFiles::attempt(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    has_failed_ = true;
    const bool bad_input = dynamic_cast<const TraceError*>(&error) != nullptr;
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = {.message = error.what(), .bad_input = bad_input};
  }
}

std::optional<ReplayFiles::Scheduled> ReplayFiles::read_for(Arrivals& arrivals) {
  const std::uint64_t wanted = arrivals.packets_per_pass();
  std::optional<Record> record;
  if (!has_failed_ && records_read_ < wanted) attempt([&] { record = traces_.next(); });
  if (!record || records_read_++ % kRecordsPerProgress == 0) {
    progress_.store(static_cast<double>(records_read_) / static_cast<double>(wanted),
                    std::memory_order_relaxed);
  }
  if (!record) return std::nullopt;
  return Scheduled{.record = *record, .due = arrivals.next_ns()};
}

std::optional<ReplayFiles::Scheduled> ReplayFiles::read() {
  if (arrivals_) return read_for(*arrivals_);
  std::optional<Record> record;
  if (!has_failed_) attempt([&] { record = traces_.next(); });
  if (!record || records_read_++ % kRecordsPerProgress == 0) {
    progress_.store(traces_.progress().value_or(-1), std::memory_order_relaxed);
  }
  if (!record) return std::nullopt;
  if (!schedule_) return Scheduled{.record = *record, .due = 0};
  const Nanos due = schedule_->next(traces_.offset_ns(), record->wire_length);
  if (const Nanos pause = due - std::exchange(last_due_, due); pause > kLongPause && !has_paused_) {
    has_paused_ = true;
    warn(fmt::format("at this rate the replay waits {} s before packet {}; a rate in pps does not",
                     pause / kSecond, records_read_));
  }
  return Scheduled{.record = *record, .due = due};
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

void ReplayFiles::close(const Fabric& fabric) {
  attempt([&] {
    if (packets_) packets_->close();
  });
  if (!flows_.is_open()) return;
  attempt([&] {
    list_flows(fabric, flows_);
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
