// What a live host needs of a way to reach the network.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "workers/host/port_config.h"
#include "workers/host/reta.h"
#include "workers/host/smart_nic.h"
#include "workers/nf/config.h"
#include "workers/nf/packet.h"

namespace flowshift {

// A port cannot steer packets to queues, though it may work with a single one.
class NoReta : public PortError {
 public:
  using PortError::PortError;
};

// Packets that arrived for a queue, and will never be received.
struct Losses {
  std::uint64_t missed = 0;  // For lack of room.
  std::uint64_t too_long = 0;
  std::uint64_t missed_regular = 0;  // Of `missed`, those that are known to have no priority.
};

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
  void set_number(PortId number) { number_ = number; }
  virtual bool is_connected() const { return true; }
  // It is asked only about receive queues below this.
  virtual std::size_t queue_count() const = 0;
  // The most packets that a receive queue holds.
  virtual std::size_t queue_depth() const = 0;
  // Priority packets have room of their own in each receive queue.
  virtual bool steers_priority() const { return false; }
  // Only a port that can be routed has these, and transmit_copies().
  virtual MacAddress mac() const { return {}; }
  virtual std::size_t mtu() const { return 0; }

  // For cores; see Io.
  virtual std::size_t receive(CoreId core, QueueId queue, std::span<Packet> packets, Nanos now) = 0;
  virtual bool came_out_of_order(const Packet& /*packet*/) const { return false; }
  virtual std::size_t backlog(QueueId queue) = 0;
  virtual std::size_t transmit(CoreId core, Batch packets) = 0;
  // Likewise, but it reads only `data` and `length`, and the buffers stay the caller's.
  virtual std::size_t transmit_copies(CoreId /*core*/, Batch /*packets*/) { return 0; }
  // Whether at most the last `recent` packets that the core transmitted have yet to leave.
  virtual bool has_sent_all_but(CoreId core, std::uint64_t recent) = 0;

  // For the control thread.
  virtual Losses losses(QueueId queue) = 0;
  // Its queues will be read only until they are empty.
  virtual void stop_receiving() {}
  virtual std::vector<std::string> warnings() const { return {}; }

 private:
  PortConfig config_;
  PortId number_ = 0;
};

// Ports, and what they share: a RETA, and buffers that any of them can transmit.
class Driver {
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
    // After this long a packet is taken to have left, whatever its port says.
    Nanos longest_transmission = 0;
    bool sends_by_system_call = false;
    // If the configuration asks for one. With it, the ports set each packet's tag.
    SmartNic* smart_nic = nullptr;
    std::string why_no_smart_nic = "these ports cannot have one";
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
