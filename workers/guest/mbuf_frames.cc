#include "workers/guest/mbuf_frames.h"

#include <rte_mbuf.h>

#include <memory>
#include <vector>

namespace flowshift::guest {
namespace {

constexpr std::size_t kMostHeapBytes = 64U << 20U;

// In the mbuf's headroom.
struct Label {
  std::uint64_t timestamp = 0;
  std::vector<std::uint8_t> long_frame;
};
static_assert(sizeof(Label) <= RTE_PKTMBUF_HEADROOM);

Label* label_of(void* buffer) {
  return static_cast<Label*>(static_cast<rte_mbuf*>(buffer)->buf_addr);
}

}  // namespace

std::size_t MbufFrames::capacity() const { return pool_->size; }

std::optional<FrameStore::Frame> MbufFrames::take(std::size_t length) {
  rte_mbuf* mbuf = heap_bytes_ < kMostHeapBytes ? rte_pktmbuf_alloc(pool_) : nullptr;
  if (mbuf == nullptr) return std::nullopt;
  Label& label = *std::construct_at(label_of(mbuf));
  auto* data = rte_pktmbuf_mtod(mbuf, std::uint8_t*);
  if (length > rte_pktmbuf_tailroom(mbuf)) {
    label.long_frame.resize(length);
    heap_bytes_ += length;
    data = label.long_frame.data();
  }
  return Frame{.buffer = mbuf, .data = data, .timestamp = &label.timestamp};
}

std::uint64_t MbufFrames::timestamp_of(void* buffer) const { return label_of(buffer)->timestamp; }

void MbufFrames::give_back(void* buffer) {
  heap_bytes_ -= label_of(buffer)->long_frame.size();
  std::destroy_at(label_of(buffer));
  rte_pktmbuf_free(static_cast<rte_mbuf*>(buffer));
}

}  // namespace flowshift::guest
