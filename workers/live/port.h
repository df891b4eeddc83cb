// What a live host needs of a way to reach the network.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "workers/host/port_config.h"
#include "workers/host/port_handover.h"
#include "workers/host/port_status.h"
#include "workers/host/reta.h"
#include "workers/host/smart_nic.h"
#include "workers/nf/config.h"
#include "workers/nf/packet.h"
#include "workers/sched/cycle_clock.h"

namespace flowshift {

// A port cannot steer packets to queues, though it may work with a single one.
class NoReta : public PortError {
 public:
  using PortError::PortError;
};

// Packets that arrived for a queue, and will never be received.
struct Losses {
  Losses& operator+=(const Losses& more) {
    missed += more.missed;
    too_long += more.too_long;
    missed_regular += more.missed_regular;
    return *this;
  }

  std::uint64_t missed = 0;  // For lack of room.
  std::uint64_t too_long = 0;
  std::uint64_t missed_regular = 0;  // Of `missed`, those that are known to have no priority.
};

// Packets that a port took for transmission, and then could not send.
struct Unsent {
  Unsent& operator+=(const Unsent& more) {
    packets += more.packets;
    bytes += more.bytes;
    return *this;
  }

  std::uint64_t packets = 0;
  std::uint64_t bytes = 0;
};

// Where a queue begins to number its packets. It is above any number from before a reopening.
inline std::uint64_t first_packet_number() {
  return read_clock(CLOCK_MONOTONIC) % sequence_number(1, 0);
}

// One device. Each core transmits on a queue of its own, and one core at a time reads a receive
// queue. No call of a core blocks, locks or allocates.
class Port {
 public:
  explicit Port(PortConfig config) : config_(std::move(config)) {}
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  const PortConfig& config() const { return config_; }
  // Its place among the host's ports, which it gives to each packet that it receives.
  PortId number() const { return number_; }
  virtual void set_number(PortId number) { number_ = number; }
  // As its PortMonitor last found it.
  bool is_up() const { return is_up_.load(std::memory_order_relaxed); }
  void set_up(bool is_up) { is_up_.store(is_up, std::memory_order_relaxed); }
  virtual bool is_connected() const { return true; }
  // It is asked only about receive queues below this.
  virtual std::size_t queue_count() const = 0;
  // The most frames that a receive queue holds.
  virtual std::size_t queue_depth() const = 0;
  // Priority packets have room of their own in each receive queue.
  virtual bool steers_priority() const { return false; }
  // The bit of a sequence number that says that the packet came out of order, or 0.
  virtual std::uint64_t out_of_order_bit() const { return 0; }
  // Only a port that can be routed has these, and transmit_copies().
  virtual MacAddress mac() const { return {}; }
  virtual std::size_t mtu() const { return 0; }

  // For cores; see Io.
  virtual std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) = 0;
  virtual std::size_t backlog(QueueId queue) = 0;
  // How many packets since the last call were cut from a frame, and were not the last of it.
  virtual std::uint64_t take_extra_segments(QueueId /*queue*/) { return 0; }
  virtual std::size_t transmit(CoreId core, Batch packets) = 0;
  // As transmit(), but it reads only `data` and `length`, and the buffers stay the caller's.
  virtual std::size_t transmit_copies(CoreId /*core*/, Batch /*packets*/) { return 0; }
  // Whether at most the last `recent` packets that the core transmitted have yet to leave.
  virtual bool has_sent_all_but(CoreId core, std::uint64_t recent) = 0;

  // For the control thread.
  virtual Losses losses(QueueId queue) = 0;
  virtual Unsent unsent() const { return {}; }
  virtual bool is_zero_copy() const { return false; }
  // Its queues will be read only until they are empty.
  virtual void stop_receiving() {}
  // No core will call it again, so it can make its counts exact.
  virtual void finish() {}
  virtual std::vector<std::string> warnings() const { return {}; }

  // For the PortMonitor's thread, every few milliseconds. It may block.
  virtual LinkStatus probe() { return {}; }

 private:
  PortConfig config_;
  PortId number_ = 0;
  std::atomic<bool> is_up_{true};
};

// Ports, and what they share: a RETA, and buffers that any of them can transmit.
class Driver : public PortHandover {
 public:
  enum class Queues : std::uint8_t { kUnsteered, kOnePerCore };

  struct Opened {
    void add(Port& port) {
      ports.push_back(&port);
      queues = std::max(queues, port.queue_count());
    }

    std::vector<Port*> ports;
    std::size_t queues = 1;  // Of the port that has most.
    // Of the RETA, which comes with a queue per core.
    std::size_t buckets = 0;
    Nanos reta_grace = 0;
    Nanos reta_write_time = 0;
    // After this long a packet is taken to have left, whatever its port says.
    Nanos longest_transmission = 0;
    bool sends_by_system_call = false;
    // The devices spread packets by the symmetric Toeplitz hash, with a RETA or without.
    bool has_toeplitz_rss = false;
    // All cores together must hold no more, or the ports would have no buffers to receive into.
    std::size_t most_held = SIZE_MAX;
    // If the configuration asks for one. With it, the ports set each packet's tag.
    SmartNic* smart_nic = nullptr;
    std::string why_no_smart_nic = "ports of this type cannot use a SmartNIC";
  };

  virtual ~Driver() = default;

  // Begins to receive, in place of any earlier call's ports. Throws NoReta or PortError.
  virtual Opened open(const Config& config, Queues queues) = 0;
  // Once the cores have halted. Returns how many buffers never came back.
  virtual std::size_t close() = 0;
  // For the control thread, while the ports are open.
  virtual std::vector<std::string> warnings() const { return {}; }

  // See ThreadIo.
  virtual void enter_thread() {}
  // As Port::transmit(), whichever port received the packets.
  virtual std::size_t transmit(CoreId core, PortId /*id*/, Port& port, Batch packets) {
    return port.transmit(core, packets);
  }
  // See Io. A buffer that has no lengths of its own needs only its headroom.
  virtual bool reshape(const Packet& /*packet*/, const Extent& /*to*/) { return true; }
  // Any core, whichever received the packet.
  virtual void release(CoreId core, const Packet& packet) = 0;

  // Writes to every port, and blocks meanwhile. False if some entry may be unchanged.
  virtual bool write_reta(std::span<const RetaEntry> entries) = 0;
};

// What a RETA holds at first.
inline std::vector<RetaEntry> even_reta(std::size_t buckets, std::size_t queues) {
  std::vector<RetaEntry> entries(buckets);
  for (std::size_t i = 0; i < buckets; ++i) {
    entries[i] = {.bucket = static_cast<BucketId>(i), .queue = static_cast<QueueId>(i % queues)};
  }
  return entries;
}

}  // namespace flowshift
