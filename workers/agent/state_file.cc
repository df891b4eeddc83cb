#include "workers/agent/state_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <system_error>

#include "flowshift/v1/config.pb.h"
#include "workers/agent/user.h"
#include "workers/base/draft_file.h"

namespace flowshift {
namespace {

using StateBytes = std::span<const std::byte>;

static_assert(std::endian::native == std::endian::little, "as the format is");

constexpr std::string_view kStateMagic = "flowshift state\n";
constexpr std::uint32_t kStateFormat = 2;

// The functions' state follows it.
struct FlowRecord {
  static constexpr unsigned kIsIpv6 = 1;
  static constexpr unsigned kHasPriority = 2;
  static constexpr unsigned kWasAnswered = 4;
  static constexpr unsigned kBeganInside = 8;
  static constexpr std::size_t kBytesInVersion1 = 44;

  std::array<std::byte, sizeof(Tuple6)> key;  // For IPv4, with the alias behind it.
  std::uint8_t protocol;
  std::uint8_t chain;
  std::uint16_t flags;
  std::uint32_t idle_ms;
  AddressSpace space = AddressSpace::unknown();
  std::uint16_t unused = 0;
};
static_assert(sizeof(FlowRecord) == 52);

std::size_t state_bytes(const ChainShape& chain) {
  std::size_t end = 0;
  for (const StateShape& each : chain.functions) end = std::max(end, each.offset + each.size);
  return end;
}

std::uint32_t with_crc(std::uint32_t crc, StateBytes bytes) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

v1::SavedState head_of(const SharedState& shared_state, std::span<const ChainShape> shapes) {
  v1::SavedState head;
  head.set_time_ns(shared_state.core_context(0).io->time_of_day());
  for (const ChainShape& shape : shapes) {
    v1::SavedState::Chain& chain = *head.add_chains();
    chain.set_name(shape.name);
    for (const StateShape& state : shape.functions) {
      v1::SavedState::Function& function = *chain.add_functions();
      function.set_name(state.name);
      function.set_arguments(state.arguments);
      function.set_version(state.version);
      function.set_offset(state.offset);
      function.set_size(state.size);
    }
  }
  for (const auto& [name, is_outside] : ports_of(shared_state)) {
    v1::SavedState::Port& port = *head.add_ports();
    port.set_name(name);
    port.set_is_outside(is_outside);
  }
  // A function's counts go with its flows, so that those opened still match those closed.
  const auto& entries = shared_state.chains.counter_registry().entries();
  const std::vector<std::uint64_t> totals = shared_state.counter_totals();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const std::uint64_t sum = totals[i];
    if (sum == 0 || entries[i].function.empty()) continue;
    v1::SavedState::Counter& counter = *head.add_counters();
    counter.set_function(entries[i].function);
    counter.set_name(entries[i].name);
    counter.set_value(sum);
  }
  return head;
}

FlowRecord record_of(Flow& flow, Millis now) {
  FlowRecord record{.protocol = flow.protocol,
                    .chain = flow.chain,
                    .flags = static_cast<std::uint16_t>(
                        (flow.network == Network::kIpv6 ? FlowRecord::kIsIpv6 : 0) |
                        (flow.priority ? FlowRecord::kHasPriority : 0) |
                        (flow.was_answered() ? FlowRecord::kWasAnswered : 0) |
                        (flow.began_inside ? FlowRecord::kBeganInside : 0)),
                    .idle_ms = to_millis(flow.idle_time(now)),
                    .space = flow.space};
  const std::size_t size = flow.network == Network::kIpv4 ? sizeof(flow.ipv4) : sizeof(Tuple6);
  std::memcpy(record.key.data(), flow.at(0), size);
  return record;
}

Flow flow_of(const FlowRecord& record, Millis now, Nanos downtime) {
  Flow flow{};
  std::memcpy(flow.at(0), record.key.data(), record.key.size());
  flow.protocol = record.protocol;
  flow.network = (record.flags & FlowRecord::kIsIpv6) != 0 ? Network::kIpv6 : Network::kIpv4;
  flow.chain = record.chain;
  flow.priority = (record.flags & FlowRecord::kHasPriority) != 0;
  flow.space = record.space;
  flow.began_inside = (record.flags & FlowRecord::kBeganInside) != 0;
  flow.has_reply = (record.flags & FlowRecord::kWasAnswered) != 0;
  const Nanos idle = record.idle_ms * kMillisecond + downtime;
  flow.last_seen = now - to_millis(std::min(idle, kMaxFlowTimeout + kMinute));
  // From a source that no port is, so that no packet seems to have been overtaken.
  if (flow.has_reply) flow.last_sequence[1] = sequence_number(255, 0);
  return flow;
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
    const StateBytes bytes = take(format_ == 1 ? FlowRecord::kBytesInVersion1 : sizeof(record));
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

std::vector<ChainShape> shapes_in(const v1::SavedState& head, const StateReader& reader) {
  std::vector<ChainShape> shapes;
  for (const v1::SavedState::Chain& chain : head.chains()) {
    if (std::cmp_greater(chain.functions_size(), kMaxFunctions)) reader.refuse_as_damaged();
    ChainShape& shape = shapes.emplace_back(ChainShape{.name = chain.name()});
    for (const v1::SavedState::Function& function : chain.functions()) {
      shape.functions.push_back({.name = function.name(),
                                 .arguments = function.arguments(),
                                 .version = function.version(),
                                 .offset = function.offset(),
                                 .size = function.size()});
    }
  }
  return shapes;
}

}  // namespace

std::uint64_t save_state(const SharedState& shared_state, const std::string& path) {
  DraftFile file(path);
  std::uint32_t crc = 0;
  const auto write = [&](auto items) {
    file.write(std::as_bytes(items));
    crc = with_crc(crc, std::as_bytes(items));
  };
  const std::vector<ChainShape> shapes = shapes_of(shared_state.chains);
  const std::string head = head_of(shared_state, shapes).SerializeAsString();
  const std::array sizes{kStateFormat, static_cast<std::uint32_t>(head.size())};
  write(std::span(kStateMagic));
  write(std::span(sizes));
  write(std::span(head));

  const Millis now = to_millis(shared_state.core_context(0).io->flow_time());
  std::uint64_t flows = 0;
  for (std::size_t shard = 0; shard < shared_state.config.shards; ++shard) {
    shared_state.shard(shard).table.for_each([&](Flow& flow) {
      const FlowRecord record = record_of(flow, now);
      write(std::span(&record, 1));
      write(std::span(flow.at(Flow::kStateOffset), state_bytes(shapes[flow.chain])));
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
  const std::vector<ChainShape> shapes = shapes_in(head, reader);
  const ChainMap chain_map(shapes, shared_state.chains);
  CoreContext& core_context = shared_state.core_context(0);
  for (const v1::SavedState::Counter& counter : head.counters()) {
    const auto number = chain_map.of_counter(counter.function(), counter.name());
    if (number && !counter.function().empty())
      core_context.stats.named[*number].add(counter.value());
  }

  const Millis now = to_millis(core_context.io->flow_time());
  const Nanos downtime = elapsed(head.time_ns(), core_context.io->time_of_day());
  std::vector<FormerPort> ports;
  for (const v1::SavedState::Port& port : head.ports()) {
    ports.push_back({.name = port.name(), .is_outside = port.is_outside()});
  }
  FlowImporter importer(shared_state, logs, chain_map, ports);
  while (!reader.is_done()) {
    const auto record = reader.read_flow();
    if (record.chain >= shapes.size()) reader.refuse_as_damaged();
    importer.adopt(flow_of(record, now, downtime), {},
                   reader.take(state_bytes(shapes[record.chain])).data());
  }
  return importer.tally();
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
    warnings.push_back(fmt::format("{}: flows have lost the state of {}, which changed or went",
                                   path, fmt::join(restored->lost_state, ", ")));
  }
  return warnings;
}

std::optional<std::string> retire_state(const std::string& path) {
  if (std::rename(path.c_str(), (path + ".used").c_str()) != 0 && errno != ENOENT) {
    return fmt::format("cannot rename {0} to {0}.used: {1}; a crash would bring its flows back",
                       path, std::generic_category().message(errno));
  }
  sync_folder_of(path);
  return std::nullopt;
}

}  // namespace flowshift
