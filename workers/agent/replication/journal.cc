#include "workers/agent/replication/journal.h"

#include <fmt/core.h>
#include <pthread.h>
#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <unordered_map>

#include "workers/agent/saved_layout.h"
#include "workers/state/record_reader.h"

namespace flowshift {
namespace {

constexpr std::string_view kJournalMagic = "flowshift journal\n";
constexpr std::size_t kLeastReplaced = std::size_t{64} << 20U;
constexpr std::uint32_t kLargestFrame = 1U << 28U;
constexpr Nanos kRetryAfterFailure = 10 * kSecond;

// It comes before each message.
struct JournalFrame {
  std::uint32_t size;
  std::uint32_t crc;
};

std::uint32_t crc_of(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// Drafts that a crash has left.
void remove_drafts(const std::filesystem::path& path) {
  const std::string prefix = path.filename().string() + '.';
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix) && name.size() == prefix.size() + 6)
      std::filesystem::remove(entry, ignored);
  }
}

// The latest record of each flow that has not ended.
class JournalReader {
 public:
  struct Entry {
    std::size_t head;
    Nanos time;
    std::string bytes;
  };

  explicit JournalReader(const std::string& path) : path_(path), file_(path, std::ios::binary) {
    if (!file_) refuse(std::generic_category().message(errno));
  }

  // Returns what was wrong with the rest, if anything. A crash may cut the last message short.
  std::optional<std::string> read() {
    if (take(kJournalMagic.size()) != kJournalMagic) return "it is not a journal";
    for (std::string header;
         (header = take(sizeof(JournalFrame))).size() == sizeof(JournalFrame);) {
      JournalFrame frame{};
      std::memcpy(&frame, header.data(), sizeof(frame));
      if (frame.size > kLargestFrame) return "it is damaged";
      const std::string bytes = take(frame.size);
      if (bytes.size() != frame.size) break;
      v1::FlowChanges message;
      if (crc_of(bytes) != frame.crc || !message.ParseFromString(bytes)) return "it is damaged";
      if (message.version() > kStateFormat) {
        refuse(fmt::format("it has version {}, and this release reads {}", message.version(),
                           kStateFormat));
      }
      try {
        add(message);
      } catch (const std::invalid_argument& error) {
        return error.what();
      }
    }
    return std::nullopt;
  }

  std::vector<v1::SavedState> heads;
  std::vector<FormerLayout> layouts;
  std::unordered_map<std::string, Entry> flows;
  Nanos last_time = 0;
  bool prefers_upper_ports = false;

 private:
  std::string take(std::size_t count) {
    std::string bytes(count, '\0');
    bytes.resize(file_.read(bytes.data(), std::ssize(bytes)).gcount());
    return bytes;
  }

  void add(const v1::FlowChanges& message) {
    if (message.has_head()) {
      layouts.push_back(layout_in(message.head()));
      heads.push_back(message.head());
    }
    if (layouts.empty())
      throw std::invalid_argument("it does not describe the chains of its flows");
    for_each_record(message.records(), layouts.back(), [&](RecordView view) {
      const FlowRecord record = view.record();
      if (record.has(FlowRecord::kHasEnded)) {
        flows.erase(key_of(record));
        return;
      }
      const std::size_t size = sizeof(record) + layouts.back().state_bytes(record.chain);
      flows[key_of(record)] = {.head = heads.size() - 1,
                               .time = message.time_ns(),
                               .bytes = {reinterpret_cast<const char*>(view.start), size}};
    });
    last_time = message.time_ns();
    prefers_upper_ports = message.prefers_upper_ports();
  }

  static std::string key_of(const FlowRecord& record) {
    const std::size_t size = record.has(FlowRecord::kIsIpv6) ? sizeof(Tuple6) : sizeof(Tuple4);
    const KeyScope scope = scope_of(record.protocol, record.space);
    return std::string(reinterpret_cast<const char*>(record.key.data()), size)
        .append(reinterpret_cast<const char*>(&scope), sizeof(scope));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw std::invalid_argument(fmt::format(
        "{}: cannot restore the flows: {}; move it away to start without them", path_, cause));
  }

  std::string path_;
  std::ifstream file_;
};

}  // namespace

void JournalWriter::File::append(const v1::FlowChanges& message) {
  if (bytes == 0) draft.write(std::as_bytes(std::span(kJournalMagic)));
  const std::string text = message.SerializeAsString();
  const JournalFrame frame{.size = static_cast<std::uint32_t>(text.size()), .crc = crc_of(text)};
  draft.write(std::as_bytes(std::span(&frame, 1)));
  draft.write(std::as_bytes(std::span(text)));
  bytes += sizeof(frame) + text.size();
}

JournalWriter::JournalWriter(std::string path, std::shared_ptr<FlowFeed> feed)
    : path_(std::move(path)), feed_(std::move(feed)) {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    remove_drafts(path_);
    while (!stop.stop_requested()) {
      const FlowMessage message = feed_->queue.pop(std::chrono::milliseconds(20));
      try {
        if (message) write(*message);
      } catch (const std::system_error& error) {
        // What follows a torn message would never be read.
        current_.reset();
        next_.reset();
        failed_ = message->time_ns();
        note_failure(error.what());
      }
    }
  });
  pthread_setname_np(thread_.native_handle(), "journal");
}

void JournalWriter::write(const v1::FlowChanges& message) {
  const Nanos time = message.time_ns();
  if (failed_ && elapsed(*failed_, time) > kRetryAfterFailure) {
    failed_.reset();
    feed_->wants_copy = true;
  }
  if (message.mark() == v1::FlowChanges::MARK_COPY_BEGINS) next_ = std::make_unique<File>(path_);
  if (next_) next_->append(message);
  if (next_ && message.mark() == v1::FlowChanges::MARK_COPY_ENDS) {
    next_->draft.commit();
    current_ = std::move(next_);
    largest_ = std::max(3 * current_->bytes, kLeastReplaced);
    note_failure(std::nullopt);
    return;
  }
  // An idle worker writes only the time, and that once a second.
  const bool is_sync_due = elapsed(synced_, time) >= kSecond || time < synced_;
  if (!current_ || (message.records().empty() && !message.has_head() && !is_sync_due)) return;
  current_->append(message);
  current_->draft.flush();
  if (is_sync_due) {
    synced_ = time;
    current_->draft.sync();
  }
  if (current_->bytes > largest_ && !next_) {
    largest_ = std::numeric_limits<std::size_t>::max();
    feed_->wants_copy = true;
  }
}

void JournalWriter::note_failure(std::optional<std::string> failure) {
  const std::scoped_lock lock(mutex_);
  failure_ = std::move(failure);
  has_begun_ = true;
}

std::optional<std::string> JournalWriter::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

Recovery recover_journal(SharedState& shared_state, LogWriter& logs, const std::string& path) {
  JournalReader reader(path);
  Recovery recovery{.damage = reader.read()};
  *shared_state.config.prefers_upper_ports = !reader.prefers_upper_ports;

  // A head comes with each change of chains, and most have no flow left.
  std::map<std::size_t, FlowImporter> importers;
  const auto importer_for = [&](std::size_t head) -> FlowImporter& {
    return importers.try_emplace(head, shared_state, logs, reader.layouts[head]).first->second;
  };
  if (!reader.heads.empty()) {
    restore_counts(reader.heads.back(), importer_for(reader.heads.size() - 1).resumer().chain_map(),
                   shared_state);
  }
  Io& io = *shared_state.core_context(0).io;
  const Millis now = to_millis(io.flow_time());
  // A flow may have had packets for that long without a new record.
  const Nanos unrecorded = FlowPublisher::refresh_time(reader.flows.size());
  for (const auto& [key, entry] : reader.flows) {
    const Nanos downtime =
        elapsed(std::min(entry.time + unrecorded, reader.last_time), io.time_of_day());
    const RecordView view{reinterpret_cast<const std::byte*>(entry.bytes.data())};
    FunctionSet taken;
    importer_for(entry.head)
        .adopt({.flow = view.record().to_flow(now, downtime),
                .states = view.states(),
                .source = Resumption::Source::kCopy},
               taken);
  }
  for (const auto& [head, importer] : importers) importer.add_to(recovery.flows);
  return recovery;
}

}  // namespace flowshift
