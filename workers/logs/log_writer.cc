#include "workers/logs/log_writer.h"

#include <fmt/core.h>
#include <pthread.h>

#include <chrono>
#include <system_error>
#include <utility>

namespace flowshift {
namespace {

// Cores do not wake the writer: that would be a system call on the packet path.
constexpr std::chrono::milliseconds kNap{2};

[[noreturn]] void refuse_log(const LogStream& stream, const std::system_error& error) {
  throw ConfigError(stream.path(),
                    fmt::format("cannot open {}: {}", stream.destination().name, error.what()));
}

}  // namespace

LogWriter::LogWriter(SharedState& shared_state, bool discards) : shared_state_(&shared_state) {
  const Destination nowhere{.name = "/dev/null"};
  for (const auto& stream : shared_state.chains.logs()) {
    try {
      outputs_.push_back({.stream = stream.get(),
                          .outlet = Outlet::open(discards ? nowhere : stream->destination(),
                                                 !stream->is_binary())});
    } catch (const std::system_error& error) {
      refuse_log(*stream, error);
    }
  }
}

void LogWriter::check(const ChainSet& chains) {
  for (const auto& stream : chains.logs()) {
    try {
      Outlet::check(stream->destination());
    } catch (const std::system_error& error) {
      refuse_log(*stream, error);
    }
  }
}

void LogWriter::note_restart(Nanos time) {
  for (Output& output : outputs_) output.stream->restart(time, *output.outlet);
  flush();
}

void LogWriter::start() {
  if (outputs_.empty()) return;
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (!drain()) std::this_thread::sleep_for(kNap);
    }
  });
  pthread_setname_np(thread_.native_handle(), "logs");
}

bool LogWriter::drain() {
  if (!encode_waiting()) return false;
  flush();
  return true;
}

void LogWriter::stop(Nanos time) {
  thread_ = {};
  encode_waiting();
  CoreContext& core_context = shared_state_->core_context(0);
  const Millis now = to_millis(core_context.io->flow_time());
  for (std::size_t shard = 0; shard < shared_state_->config.shards; ++shard) {
    FlowTable& table = shared_state_->shard(shard).table;
    table.end_tentative_flows(now);
    table.close_ended([&](Flow& flow, Ending ending) {
      Closing closing(shared_state_->context_for(0, flow), static_cast<ShardId>(shard), flow,
                      ending, elapsed(flow.idle_time(now), time), table.leaves_alias(flow));
      shared_state_->chains[flow.chain].close(closing, flow);
      encode_waiting();
      return true;
    });
  }
  flush(true);
}

bool LogWriter::encode_waiting() {
  bool has_encoded = false;
  std::string text;
  for (const CoreId core : core_ids(shared_state_->config.cores)) {
    Ring<LogEntry>& ring = shared_state_->core_context(core).log;
    for (std::size_t waiting = ring.available(); waiting != 0; has_encoded = true) {
      const LogEntry entry = ring.peek(0);
      std::size_t taken = 1;
      for (text.clear(); text.size() < entry.text_size; ++taken) {
        text.append(reinterpret_cast<const char*>(ring.peek(taken).record.data()),
                    std::min(kMaxRecord, entry.text_size - text.size()));
      }
      ring.finish(taken);
      waiting -= taken;
      const Output& output = outputs_[entry.stream];
      output.outlet->note_record();
      output.stream->encode(entry, text, *output.outlet);
    }
  }
  return has_encoded;
}

void LogWriter::flush(bool is_last) {
  for (Output& output : outputs_) {
    output.stream->flush(*output.outlet);
    const int error = is_last ? output.outlet->finish() : output.outlet->flush();
    output.stream->unwritten.add(output.outlet->take_lost_records());
    if (error == 0 || std::exchange(output.has_failed, true)) continue;
    const std::scoped_lock lock(mutex_);
    failures_.push_back(fmt::format("{}: records were lost: {}", output.stream->destination().name,
                                    std::generic_category().message(error)));
  }
}

void LogWriter::finish(Nanos time) {
  stop(time);
  const std::vector<std::string>& counting = shared_state_->chains.counting_at_shutdown();
  if (outputs_.empty() && counting.empty()) return;

  // The report says what happened while traffic ran, so these closings count apart.
  const auto& entries = shared_state_->chains.counter_registry().entries();
  std::vector<Counter> unreported(entries.size());
  CoreContext& core_context = shared_state_->core_context(0);
  const Context context(0, *core_context.io, unreported.data(), core_context.log);
  for (std::size_t shard = 0; shard < shared_state_->config.shards; ++shard) {
    shared_state_->shard(shard).table.for_each([&](Flow& flow) {
      if (shared_state_->store->is_passive(flow)) return;
      Closing closing(context, static_cast<ShardId>(shard), flow, Ending::kShutdown, time);
      shared_state_->chains[flow.chain].close(closing, flow);
      encode_waiting();
    });
  }
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (std::ranges::count(counting, entries[i].function) != 0)
      core_context.stats.named[i].add(unreported[i].get());
  }
  flush(true);
}

std::vector<std::string> LogWriter::failures() const {
  const std::scoped_lock lock(mutex_);
  return failures_;
}

}  // namespace flowshift
