#include "workers/trace/input_buffer.h"

#include <cmath>
#include <cstring>

namespace flowshift {
namespace {

// The window starts small, so that checking a header or looping a tiny file is cheap, and doubles
// until system calls no longer matter. It stops while it still fits the L2 cache.
constexpr std::size_t kFirstWindowBytes = 4U << 10U;
constexpr std::size_t kFullWindowBytes = 128U << 10U;

}  // namespace

bool InputBuffer::skip(std::size_t count) {
  while (count > 0) {
    const std::size_t step = peek(std::min(count, kFullWindowBytes)).size();
    if (step == 0) return false;
    consume(step);
    count -= step;
  }
  return true;
}

double InputBuffer::progress() const {
  if (end_ == 0) return progress_at_window_start_;
  return std::lerp(progress_at_window_start_, source_->progress(),
                   static_cast<double>(begin_) / static_cast<double>(end_));
}

void InputBuffer::fill(std::size_t count) {
  progress_at_window_start_ = progress();
  if (begin_ > 0) std::memmove(window_.data(), window_.data() + begin_, buffered());
  end_ = buffered();
  begin_ = 0;

  const std::size_t doubled =
      std::clamp<std::size_t>(bytes_read_, kFirstWindowBytes, kFullWindowBytes);
  window_.resize(std::max({count, doubled, window_.size()}));
  while (end_ < count) {
    const std::size_t added = source_->read(std::span(window_).subspan(end_));
    if (added == 0) break;
    end_ += added;
    bytes_read_ += added;
  }
}

}  // namespace flowshift
