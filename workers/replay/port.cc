#include "workers/replay/port.h"

#include <pthread.h>

#include <algorithm>
#include <ranges>

namespace flowshift {
namespace {

// Twice the queue, so that an overflow can be seen.
constexpr std::size_t kPacedReadAhead = 2 * ReplayPort::kQueueSize;
constexpr std::size_t kUnpacedReadAhead = 4096;
constexpr std::size_t kRecordsPerTurn = 256;
// Between looks at something that does not ring a doorbell.
constexpr Nanos kCoreNap = 50 * kMicrosecond;
constexpr Nanos kPortNap = kMillisecond;

}  // namespace

ReplayPort::ReplayPort(ReplayFiles& files, FrameStore& frames, ReplayClock& clock,
                       std::size_t cores, std::optional<std::size_t> window, Metadata metadata)
    : files_(&files),
      frames_(&frames),
      clock_(&clock),
      window_(window),
      metadata_(metadata),
      arrivals_(window ? kUnpacedReadAhead : kPacedReadAhead) {
  for (std::size_t core = 0; core < cores; ++core) {
    exits_.emplace_back(new Exit{.departures = Ring<Departure>(frames.capacity())});
  }
}

ReplayPort::~ReplayPort() {
  if (thread_.joinable()) {
    thread_.request_stop();
    stop_input();
    doorbell_.ring();
    thread_.join();
  }
  while (collect_departures()) {
  }
  arrivals_.drain([&](const Packet& unread) { frames_->give_back(unread.buffer); });
}

void ReplayPort::prime() {
  while (read_ahead()) {
  }
}

void ReplayPort::start(SharedState& shared_state, Nanos now) {
  shared_state_ = &shared_state;
  clock_->start(shared_state);
  started_ = now;
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  pthread_setname_np(thread_.native_handle(), "replay");
}

void ReplayPort::stop_input() {
  stopped_.store(true, std::memory_order_relaxed);
  files_->interrupt();
}

InputStatus ReplayPort::status() const {
  return {.ended = ended_.load(std::memory_order_acquire),
          .back_pressure = window_.has_value(),
          .queues = {
              {.delivered = delivered_.get(), .missed = missed_.get(), .backlog = backlog_.get()}}};
}

std::size_t ReplayPort::receive(CoreId core, std::span<Packet> packets, Nanos now) {
  if (metadata_ == Metadata::kExchange) {
    return deliver(core, packets.size(), now,
                   [&](std::size_t i, const Packet& next) -> Packet& { return packets[i] = next; });
  }
  return deliver(core, packets.size(), now, [&](std::size_t i, const Packet& next) -> Packet& {
    return packets[i] = described(next);
  });
}

// An arrival with its frame, wherever the descriptor of that is.
Packet ReplayPort::described(const Packet& arrival) const {
  if (metadata_ == Metadata::kExchange) return arrival;
  const BufferDescriptor& descriptor = *frames_->descriptor_of(arrival.buffer);
  if (metadata_ == Metadata::kOverlay) return descriptor.overlay;
  return {.buffer = arrival.buffer,
          .data = descriptor.driver.data,
          .sequence = descriptor.driver.sequence,
          .length = descriptor.driver.length,
          .wire_length = descriptor.driver.wire_length};
}

std::size_t ReplayPort::receive_in_place(CoreId core, std::span<Packet*> packets, Nanos now) {
  return deliver(core, packets.size(), now, [&](std::size_t i, const Packet& next) -> Packet& {
    return *(packets[i] = &frames_->descriptor_of(next.buffer)->overlay);
  });
}

// `each` turns an arrival into the core's descriptor.
template <typename Deliver>
std::size_t ReplayPort::deliver(CoreId core, std::size_t most, Nanos now, Deliver each) {
  const bool is_stopped = stopped_.load(std::memory_order_relaxed);
  if (is_stopped || (all_read_.load(std::memory_order_acquire) && arrivals_.available() == 0)) {
    backlog_.set(0);
    if (!is_stopped) clock_->finish(delivered_.get());
    if (is_stopped || clock_->has_finished()) ended_.store(true, std::memory_order_release);
    return 0;
  }
  const std::size_t waiting = window_ ? admissible() : due(core, now);
  const std::size_t count = count_before_sweep(std::min(waiting, most));
  if (!window_) backlog_.set(waiting - count);
  if (count == 0) {
    if (!window_ && arrivals_.available() != 0) {
      clock_->wait_for(time_of(arrivals_.peek(0)), elapsed(started_, now));
    }
    return 0;
  }
  if (reader_.load(std::memory_order_relaxed) != core)
    reader_.store(core, std::memory_order_relaxed);
  for (std::size_t i = 0; i < count; ++i) {
    const Packet& next = arrivals_.peek(i);
    each(i, next).arrival = window_ ? now : started_ + next.arrival;
  }
  arrivals_.finish(count);
  delivered_.add(count);
  if (window_ && arrivals_.available() < arrivals_.capacity() / 2) doorbell_.ring();
  return count;
}

// Of so many packets that could be delivered now. It sets the clock by the last of them.
std::size_t ReplayPort::count_before_sweep(std::size_t count) {
  const auto time_at = [&](std::size_t i) { return time_of(arrivals_.peek(i)); };
  const auto is_admitted = [&](std::size_t i) { return clock_->admits(time_at(i).flow_time); };
  if (count == 0 || clock_->is_sweeping()) return 0;
  if (!is_admitted(count - 1)) {
    count = *std::ranges::partition_point(std::views::iota(std::size_t{0}, count), is_admitted);
  }
  count == 0 ? clock_->sweep_before(time_at(0), delivered_.get())
             : clock_->note_delivered(time_at(count - 1));
  return count;
}

// A label is on a cache line of its own, and most batches lie within one millisecond.
void ReplayPort::flow_times(Batch packets, Millis* times) const {
  if (packets.empty()) return;
  const auto time = [&](const Packet* packet) { return to_millis(time_of(*packet).flow_time); };
  const Packet* first = packets.front();
  const Packet* last = first;
  for (const Packet* packet : packets) {
    if (packet->sequence < first->sequence) first = packet;
    if (packet->sequence > last->sequence) last = packet;
  }
  if (const Millis common = time(first); common == time(last)) {
    std::fill_n(times, packets.size(), common);
  } else {
    std::ranges::transform(packets, times, time);
  }
}

std::size_t ReplayPort::admissible() {
  if (delivered_.get() - known_departed_ + kBatch > window_.value_or(0)) {
    known_departed_ = 0;
    for (const auto& exit : exits_) known_departed_ += exit->departures.published();
  }
  return std::min(arrivals_.available(),
                  window_.value_or(0) - (delivered_.get() - known_departed_));
}

// Counts the packets whose time has come, after dropping the oldest of any that overflow the queue.
std::size_t ReplayPort::due(CoreId core, Nanos now) {
  const auto has_arrived = [&](std::size_t i) {
    return started_ + arrivals_.peek(i).arrival <= now;
  };
  const std::size_t available = arrivals_.available();
  std::size_t bound = 0;
  while (bound < available && has_arrived(bound)) bound = 2 * bound + 1;
  const auto candidates = std::views::iota(bound / 2, std::min(bound, available));
  std::size_t count =
      bound / 2 + static_cast<std::size_t>(std::ranges::partition_point(candidates, has_arrived) -
                                           candidates.begin());
  for (; count > kQueueSize; --count) {
    const Packet& missed = arrivals_.peek(0);
    shared_state_->count_for_likely_class(core, described(missed), Verdict::kReceiveFull,
                                          is_marked(missed));
    discard(core, missed);
    arrivals_.finish(1);
    missed_.add();
  }
  return count;
}

Nanos ReplayPort::next_arrival(Nanos now) {
  if (ended_.load(std::memory_order_relaxed)) return kNever;
  if (window_ || arrivals_.available() == 0) return now + kCoreNap;
  return started_ + arrivals_.peek(0).arrival;
}

void ReplayPort::transmit(CoreId core, Batch packets) {
  Ring<Departure>& departures = exits_[core]->departures;
  for (const Packet* packet : packets) {
    departures.push({.buffer = packet->buffer,
                     .data = packet->data,
                     .length = packet->length,
                     .wire_length = packet->wire_length});
  }
  publish(departures);
}

void ReplayPort::discard(CoreId core, const Packet& packet) {
  Ring<Departure>& departures = exits_[core]->departures;
  departures.push({.buffer = packet.buffer, .data = nullptr});
  publish(departures);
}

// The engine may read a descriptor until its poll ends, so a buffer that has one inside must wait.
void ReplayPort::publish(Ring<Departure>& departures) const {
  if (metadata_ != Metadata::kOverlay) departures.publish();
}

void ReplayPort::end_poll(CoreId core) {
  if (metadata_ == Metadata::kOverlay) exits_[core]->departures.publish();
}

// The output file is this port's wire.
bool ReplayPort::is_on_wire(CoreId core, std::uint64_t count) {
  if (!files_->writes_packets() || exits_[core]->written.load(std::memory_order_acquire) >= count) {
    return true;
  }
  doorbell_.ring();
  return false;
}

void ReplayPort::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const bool collected = collect_departures();
    if (read_ahead() || collected) continue;
    doorbell_.arm();
    doorbell_.sleep(awaiting_frame_ && window_ ? kCoreNap : kPortNap);
  }
}

bool ReplayPort::read_ahead() {
  if (all_read_.load(std::memory_order_relaxed) || stopped_.load(std::memory_order_relaxed) ||
      !arrivals_.has_room(arrivals_.capacity(), kRecordsPerTurn)) {
    return false;
  }
  frames_->place_for(reader_.load(std::memory_order_relaxed));
  std::size_t count = 0;
  for (; count < kRecordsPerTurn; ++count) {
    if (!awaiting_frame_) awaiting_frame_ = files_->read();
    if (!awaiting_frame_) break;
    const Record& record = awaiting_frame_->record;
    const auto frame = frames_->take(record.frame.size());
    if (!frame) break;
    std::ranges::copy(record.frame, frame->data);
    *frame->label = {.time = awaiting_frame_->time(), .is_marked = awaiting_frame_->is_marked};
    announce({.buffer = frame->buffer,
              .data = frame->data,
              .arrival = awaiting_frame_->due,
              .sequence = sequence_number(0, arrivals_.pushed()),
              .length = static_cast<std::uint32_t>(record.frame.size()),
              .wire_length = record.wire_length});
    awaiting_frame_.reset();
  }
  arrivals_.publish();
  if (count < kRecordsPerTurn && !awaiting_frame_) all_read_.store(true, std::memory_order_release);
  return count != 0;
}

void ReplayPort::announce(const Packet& packet) {
  if (metadata_ == Metadata::kExchange) {
    arrivals_.push(packet);
    return;
  }
  BufferDescriptor& descriptor = *frames_->descriptor_of(packet.buffer);
  if (metadata_ == Metadata::kOverlay) {
    descriptor.overlay = packet;
  } else {
    descriptor.driver = {.data = packet.data,
                         .length = packet.length,
                         .wire_length = packet.wire_length,
                         .sequence = packet.sequence};
  }
  arrivals_.push({.buffer = packet.buffer, .arrival = packet.arrival});
}

bool ReplayPort::collect_departures() {
  bool any = false;
  for (const auto& exit : exits_) {
    const std::size_t count = std::min(exit->departures.available(), kRecordsPerTurn);
    if (count == 0) continue;
    for (std::size_t i = 0; i < count; ++i) __builtin_prefetch(exit->departures.peek(i).buffer);
    std::uint64_t written = exit->written.load(std::memory_order_relaxed);
    for (std::size_t i = 0; i < count; ++i) {
      const Departure& departure = exit->departures.peek(i);
      if (departure.data != nullptr && files_->writes_packets()) {
        files_->write({.frame = {departure.data, departure.length},
                       .wire_length = departure.wire_length,
                       .timestamp_ns = frames_->label_of(departure.buffer).time.timestamp});
        ++written;
      }
      frames_->give_back(departure.buffer);
    }
    exit->departures.finish(count);
    exit->written.store(written, std::memory_order_release);
    any = true;
  }
  return any;
}

}  // namespace flowshift
