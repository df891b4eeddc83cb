#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "workers/live/dpdk/eal.h"
#include "workers/replay/port.h"

struct rte_mempool;
struct rte_mempool_cache;

namespace flowshift {

// Replay's frames, in DPDK mempools of four sizes. They are not mbufs, whose 16-bit lengths cannot
// hold what a capture taken before TSO contains.
class FramePools final : public FrameStore {
 public:
  // Starts DPDK. Throws std::runtime_error.
  explicit FramePools(Metadata metadata);
  FramePools(const FramePools&) = delete;
  FramePools& operator=(const FramePools&) = delete;
  ~FramePools() override;

  std::size_t capacity() const override;
  std::optional<Frame> take(std::size_t length) override;
  const Label& label_of(void* buffer) const override;
  void give_back(void* buffer) override;
  BufferDescriptor* descriptor_of(void* buffer) const override;

 private:
  struct Pool {
    std::size_t frame_bytes;
    unsigned frames;
    rte_mempool* memory = nullptr;
    rte_mempool_cache* cache = nullptr;
  };

  static constexpr std::size_t kMemoryMib = 160;

  std::uint8_t* data_of(void* buffer) const;

  Eal eal_{kMemoryMib};
  std::size_t header_bytes_;
  std::array<Pool, 4> pools_;
};

}  // namespace flowshift
