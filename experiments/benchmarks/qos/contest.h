// Two shapers on equal terms: the same frames, in the same mbufs, on one thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "workers/tools/rig/workload.h"

struct rte_mbuf;
struct rte_mempool;

namespace flowshift::benchmarks {

constexpr std::uint16_t kOuterTags = 128;
constexpr std::uint16_t kInnerTags = 256;
constexpr std::size_t kSubscribers = std::size_t{kOuterTags} * kInnerTags;
// Both have these classes and a default one, each with a queue this long.
constexpr std::array<std::uint8_t, 3> kClassDscps{46, 34, 18};
constexpr std::size_t kQueueSize = 8;
constexpr std::size_t kBurstBytes = 1000;
constexpr std::size_t kMostWaiting = kSubscribers * kQueueSize;
constexpr std::uint64_t kPortBitsPerSecond = 100'000'000'000;

// A port that always has frames, each from a subscriber drawn at random.
class Flood {
 public:
  Flood();
  Flood(const Flood&) = delete;
  Flood& operator=(const Flood&) = delete;
  ~Flood();

  // Fills all of `mbufs`.
  void receive(std::span<rte_mbuf*> mbufs);

 private:
  std::vector<SmallFrame> frames_;
  std::size_t next_ = 0;
  rte_mempool* pool_;
};

struct Counts {
  std::uint64_t in = 0;
  std::uint64_t out = 0;
};

class Contestant {
 public:
  virtual ~Contestant() = default;

  // Receives a batch, and transmits what is due.
  virtual void poll() = 0;
  virtual Counts counts() const = 0;
  // Without the mbufs.
  virtual std::size_t memory_bytes() const = 0;
};

std::unique_ptr<Contestant> make_qos(Flood& flood, std::uint64_t bits_per_second, bool with_bras);
// It dequeues `burst` at a time, and leaves `backlog` packets inside to keep its pipeline full.
std::unique_ptr<Contestant> make_rte_sched(Flood& flood, std::uint64_t bits_per_second,
                                           std::uint32_t burst, std::size_t backlog);

}  // namespace flowshift::benchmarks
