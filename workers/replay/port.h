#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "workers/base/counter.h"
#include "workers/base/ring.h"
#include "workers/replay/descriptors.h"
#include "workers/replay/files.h"
#include "workers/sched/doorbell.h"

namespace flowshift {

// Where a replay port gets memory for its frames. Only the port's own thread changes it.
class FrameStore {
 public:
  // What stays with a buffer.
  struct Label {
    PacketTime time;
    bool is_marked = false;
  };

  struct Frame {
    void* buffer;
    std::uint8_t* data;
    Label* label;
  };

  virtual ~FrameStore() = default;

  // For the host, before there is a port.
  virtual void prepare(const Config& /*config*/) {}
  virtual std::vector<std::string> warnings() const { return {}; }
  // The core that will most likely receive the frames taken from now on.
  virtual void place_for(CoreId /*reader*/) {}

  // The most frames that can be out at once.
  virtual std::size_t capacity() const = 0;
  // Nothing if none of that size is free now. The kHeadroom bytes before `data` are the frame's
  // too.
  virtual std::optional<Frame> take(std::size_t length) = 0;
  virtual const Label& label_of(void* buffer) const = 0;
  virtual void give_back(void* buffer) = 0;
  // Only a store that was made for Metadata::kOverlay or kCopy has one.
  virtual BufferDescriptor* descriptor_of(void* /*buffer*/) const { return nullptr; }
};

// A port with one receive queue, fed from capture files. Its own thread reads ahead, writes the
// output and frees the frames, so cores do no file I/O. One queue keeps the trace's order up to
// each shard's owner, so a chain's results do not depend on the number of cores.
//
// Paced, it behaves like a NIC: packets arrive on schedule, and a full queue drops. Otherwise it
// lets in only as many packets as can never fill a buffer of the engine.
class ReplayPort {
 public:
  static constexpr std::size_t kQueueSize = 8192;

  // `window` is the most packets inside the engine, for a replay that is not paced.
  ReplayPort(ReplayFiles& files, FrameStore& frames, ReplayClock& clock, std::size_t cores,
             std::optional<std::size_t> window, Metadata metadata);
  ~ReplayPort();

  // For the host. Priming fills the queue, so that the first packets are not late. Start the cores
  // only after start(), and halt them before the destructor.
  void prime();
  void start(SharedState& shared_state, Nanos now);
  void stop_input();
  InputStatus status() const;

  // For cores; see Io.
  std::size_t receive(CoreId core, std::span<Packet> packets, Nanos now);
  bool has_overlay() const { return metadata_ == Metadata::kOverlay; }
  std::size_t receive_in_place(CoreId core, std::span<Packet*> packets, Nanos now);
  void end_poll(CoreId core);
  Nanos next_arrival(Nanos now);
  bool is_nearly_full() const { return flowshift::is_nearly_full(backlog_.get(), kQueueSize); }
  void transmit(CoreId core, Batch packets);
  void discard(CoreId core, const Packet& packet);
  bool is_on_wire(CoreId core, std::uint64_t count);
  PacketTime time_of(const Packet& packet) const { return frames_->label_of(packet.buffer).time; }
  void flow_times(Batch packets, Millis* times) const;
  bool is_marked(const Packet& packet) const { return frames_->label_of(packet.buffer).is_marked; }

 private:
  struct Departure {
    void* buffer;
    const std::uint8_t* data;  // Null for a dropped packet.
    std::uint32_t length;
    std::uint32_t wire_length;
  };

  struct Exit {
    Ring<Departure> departures;  // Has room for every frame.
    std::atomic<std::uint64_t> written{0};
  };

  template <typename Deliver>
  std::size_t deliver(CoreId core, std::size_t most, Nanos now, Deliver each);
  void publish(Ring<Departure>& departures) const;
  Packet described(const Packet& arrival) const;
  void announce(const Packet& packet);
  std::size_t admissible();
  std::size_t count_before_sweep(std::size_t count);
  std::size_t due(CoreId core, Nanos now);

  void run(const std::stop_token& stop);
  bool read_ahead();
  bool collect_departures();

  ReplayFiles* files_;
  FrameStore* frames_;
  ReplayClock* clock_;
  std::optional<std::size_t> window_;
  Metadata metadata_;
  const SharedState* shared_state_ = nullptr;
  Nanos started_ = 0;
  // `arrival` is still counted from the start. Where buffers have descriptors, only that and
  // `buffer` are set.
  Ring<Packet> arrivals_;
  std::vector<std::unique_ptr<Exit>> exits_;
  Doorbell doorbell_;
  std::atomic<bool> stopped_{false};
  std::atomic<bool> all_read_{false};
  std::atomic<CoreId> reader_{0};  // The latest core to receive. It seldom changes.

  // Written by the queue's reader.
  alignas(kCacheLine) Counter delivered_;
  Counter missed_;
  Counter backlog_;
  std::atomic<bool> ended_{false};
  std::uint64_t known_departed_ = 0;

  // The port thread's own.
  alignas(kCacheLine) std::optional<ReplayFiles::Scheduled> awaiting_frame_;
  std::jthread thread_;
};

}  // namespace flowshift
