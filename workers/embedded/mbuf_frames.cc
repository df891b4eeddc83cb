#include "workers/embedded/mbuf_frames.h"

#include <rte_mbuf.h>

#include <memory>
#include <vector>

namespace flowshift::embedded {
namespace {

constexpr std::size_t kMostHeapBytes = 64U << 20U;

struct Headroom {
  FrameStore::Label label;
  std::vector<std::uint8_t> long_frame;
};
static_assert(sizeof(Headroom) + kHeadroom <= RTE_PKTMBUF_HEADROOM);

Headroom* headroom_of(void* buffer) {
  return static_cast<Headroom*>(static_cast<rte_mbuf*>(buffer)->buf_addr);
}

}  // namespace

std::size_t MbufFrames::capacity() const { return pool_->size; }

std::optional<FrameStore::Frame> MbufFrames::take(std::size_t length) {
  rte_mbuf* mbuf = heap_bytes_ < kMostHeapBytes ? rte_pktmbuf_alloc(pool_) : nullptr;
  if (mbuf == nullptr) return std::nullopt;
  Headroom& headroom = *std::construct_at(headroom_of(mbuf));
  auto* data = rte_pktmbuf_mtod(mbuf, std::uint8_t*);
  if (length > rte_pktmbuf_tailroom(mbuf)) {
    headroom.long_frame.resize(kHeadroom + length);
    heap_bytes_ += headroom.long_frame.size();
    data = headroom.long_frame.data() + kHeadroom;
  }
  return Frame{.buffer = mbuf, .data = data, .label = &headroom.label};
}

const FrameStore::Label& MbufFrames::label_of(void* buffer) const {
  return headroom_of(buffer)->label;
}

void MbufFrames::give_back(void* buffer) {
  heap_bytes_ -= headroom_of(buffer)->long_frame.size();
  std::destroy_at(headroom_of(buffer));
  rte_pktmbuf_free(static_cast<rte_mbuf*>(buffer));
}

}  // namespace flowshift::embedded
