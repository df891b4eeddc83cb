#include "workers/agent/state_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include "workers/agent/saved_layout.h"
#include "workers/agent/user.h"
#include "workers/base/draft_file.h"

namespace flowshift {
namespace {

using StateBytes = std::span<const std::byte>;

constexpr std::string_view kStateMagic = "flowshift state\n";
constexpr std::size_t kRecordBytesInVersion1 = 44;

std::uint32_t with_crc(std::uint32_t crc, StateBytes bytes) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

class StateReader {
 public:
  explicit StateReader(std::string path) : path_(std::move(path)) {
    const int file = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) refuse_as_closed(errno);
    struct stat facts{};
    const bool has_bytes = fstat(file, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > 0;
    void* start =
        has_bytes ? mmap(nullptr, facts.st_size, PROT_READ, MAP_PRIVATE, file, 0) : MAP_FAILED;
    close(file);
    if (start == MAP_FAILED) refuse("it is empty, or not a regular file");
    left_ = all_ = {static_cast<const std::byte*>(start), static_cast<std::size_t>(facts.st_size)};
  }
  StateReader(const StateReader&) = delete;
  StateReader& operator=(const StateReader&) = delete;
  ~StateReader() { munmap(const_cast<std::byte*>(all_.data()), all_.size()); }

  // Checks the whole file.
  v1::SavedState read_head() {
    if (!std::ranges::equal(take(kStateMagic.size()), std::as_bytes(std::span(kStateMagic)))) {
      refuse("it is not a state file");
    }
    format_ = read<std::uint32_t>();
    if (format_ == 0 || format_ > kStateFormat) {
      refuse(fmt::format("it has version {}, and this release reads versions 1 to {}", format_,
                         kStateFormat));
    }
    const auto head_size = read<std::uint32_t>();
    std::uint32_t crc = 0;
    if (left_.size() < sizeof(crc)) refuse_as_damaged();
    std::memcpy(&crc, all_.last(sizeof(crc)).data(), sizeof(crc));
    if (crc != with_crc(0, all_.first(all_.size() - sizeof(crc)))) refuse_as_damaged();
    left_ = left_.first(left_.size() - sizeof(crc));

    v1::SavedState head;
    const StateBytes bytes = take(head_size);
    if (!head.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) refuse_as_damaged();
    return head;
  }

  FlowRecord read_flow() {
    FlowRecord record{};
    const StateBytes bytes = take(format_ == 1 ? kRecordBytesInVersion1 : sizeof(record));
    std::memcpy(static_cast<void*>(&record), bytes.data(), bytes.size());
    return record;
  }

  bool is_done() const { return left_.empty(); }
  StateBytes take(std::size_t count) {
    if (count > left_.size()) refuse_as_damaged();
    return std::exchange(left_, left_.subspan(count)).first(count);
  }
  template <typename T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  [[noreturn]] void refuse_as_damaged() const { refuse("it is cut short or damaged"); }

 private:
  [[noreturn]] void refuse_as_closed(int error) const {
    const std::string cause = std::generic_category().message(error);
    if (error != EACCES) refuse(cause);
    refuse(cause, fmt::format("give it to the worker's user: chown {} {}", user_name(), path_));
  }
  [[noreturn]] void refuse(const std::string& cause,
                           std::string_view advice = "move it away to start without them") const {
    throw std::invalid_argument(
        fmt::format("{}: cannot restore the flows: {}; {}", path_, cause, advice));
  }

  std::string path_;
  std::uint32_t format_ = 0;
  StateBytes all_;
  StateBytes left_;
};

FormerLayout checked_layout_in(const v1::SavedState& head, const StateReader& reader) try {
  return layout_in(head);
} catch (const std::invalid_argument&) {
  reader.refuse_as_damaged();
}

}  // namespace

std::uint64_t save_state(const SharedState& shared_state, const std::string& path,
                         bool with_passive_flows) {
  DraftFile file(path);
  std::uint32_t crc = 0;
  const auto write = [&](auto items) {
    file.write(std::as_bytes(items));
    crc = with_crc(crc, std::as_bytes(items));
  };
  const FormerLayout layout = FormerLayout::of(shared_state);
  const std::string head = head_of(shared_state).SerializeAsString();
  const std::array sizes{kStateFormat, static_cast<std::uint32_t>(head.size())};
  write(std::span(kStateMagic));
  write(std::span(sizes));
  write(std::span(head));

  const Millis now = to_millis(shared_state.core_context(0).io->flow_time());
  std::uint64_t flows = 0;
  for (std::size_t shard = 0; shard < shared_state.config.shards; ++shard) {
    shared_state.shard(shard).table.for_each([&](Flow& flow) {
      if (!with_passive_flows && shared_state.store->is_passive(flow)) return;
      shared_state.store->keep_if_passive(flow, now);
      const FlowRecord record = FlowRecord::of(flow, now);
      write(std::span(&record, 1));
      write(std::span(flow.at(Flow::kStateOffset), layout.state_bytes(flow.chain)));
      ++flows;
    });
  }
  file.write(std::as_bytes(std::span(&crc, 1)));
  file.commit();
  return flows;
}

std::optional<Inheritance> restore_state(SharedState& shared_state, LogWriter& logs,
                                         const std::string& path) {
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
  StateReader reader(path);
  const v1::SavedState head = reader.read_head();
  FlowImporter importer(shared_state, logs, checked_layout_in(head, reader));
  const FormerLayout& layout = importer.resumer().layout();
  restore_counts(head, importer.resumer().chain_map(), shared_state);

  Io& io = *shared_state.core_context(0).io;
  const Millis now = to_millis(io.flow_time());
  const Nanos downtime = elapsed(head.time_ns(), io.time_of_day());
  while (!reader.is_done()) {
    const auto record = reader.read_flow();
    if (record.chain >= layout.chains.size()) reader.refuse_as_damaged();
    FunctionSet taken;
    importer.adopt({.flow = record.to_flow(now, downtime),
                    .states = reader.take(layout.state_bytes(record.chain)).data()},
                   taken);
  }
  Inheritance tally;
  importer.add_to(tally);
  return tally;
}

std::vector<std::string> losses_at_start(const std::optional<Inheritance>& restored,
                                         const std::string& path) {
  std::vector<std::string> warnings;
  if (!restored) {
    if (access((path + ".used").c_str(), F_OK) == 0) {
      warnings.push_back(
          fmt::format("{}: the last run saved no flows, so its connections are lost", path));
    }
    return warnings;
  }
  if (restored->ended != 0) {
    warnings.push_back(fmt::format("{}: {} of {} flows did not fit the chains, and are lost", path,
                                   restored->ended, restored->ended + restored->kept));
  }
  if (!restored->lost_state.empty()) {
    warnings.push_back(
        fmt::format("{}: flows have lost their state in {}, which was changed or removed", path,
                    fmt::join(restored->lost_state, ", ")));
  }
  return warnings;
}

std::optional<std::string> retire_state(const std::string& path) {
  if (std::rename(path.c_str(), (path + ".used").c_str()) != 0 && errno != ENOENT) {
    return fmt::format(
        "cannot rename {0} to {0}.used: {1}; after a crash, the worker would restore these old "
        "flows again",
        path, std::generic_category().message(errno));
  }
  sync_folder_of(path);
  return std::nullopt;
}

}  // namespace flowshift
