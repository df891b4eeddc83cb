#include "workers/live/pipe/pipe_port.h"

#include <fmt/core.h>

namespace flowshift {

static_assert(kMaxCores <= Pipes::kCount);

PipePort::PipePort(PortConfig config, const PipeFile& file, std::deque<BufferPool>& pools)
    : Port(std::move(config)),
      slots_(file.incoming().slots),
      pools_(&pools),
      reader_(file.incoming()) {
  writers_.reserve(pools.size());
  for (std::size_t core = 0; core < pools.size(); ++core) {
    writers_.emplace_back(file.outgoing(), core);
  }
}

std::size_t PipePort::receive(CoreId core, QueueId /*queue*/, std::span<Packet> packets,
                              Nanos now) {
  std::size_t count = 0;
  const auto take = [&](const PipeFrame& frame) {
    if (copy_in(core, frame, now, packets[count])) ++count;
  };
  // Dropped frames must not make the queue seem empty, or keep the core for ever.
  for (std::size_t seen = 0; count < packets.size() && seen < slots_ + kBatch;) {
    const std::size_t frames = reader_.read(packets.size() - count, take);
    if (frames == 0) break;
    seen += frames;
  }
  broken_.set(reader_.broken());
  return count;
}

bool PipePort::copy_in(CoreId core, const PipeFrame& frame, Nanos now, Packet& packet) {
  if (frame.size() > kLongestFrame) [[unlikely]] {
    too_long_.add();
    return false;
  }
  BufferPool::Buffer* buffer = (*pools_)[core].take();
  if (buffer == nullptr) [[unlikely]] {
    without_buffer_.add();
    return false;
  }
  frame.copy_to(buffer->data());
  packet.buffer = buffer;
  packet.data = buffer->data();
  packet.length = packet.wire_length = frame.size();
  packet.arrival = now;
  packet.port = number();
  packet.sequence = sequence_number(1, received_++);  // Source 0 is for timestamps.
  return true;
}

std::size_t PipePort::transmit(CoreId core, Batch packets) {
  const std::size_t sent = transmit_copies(core, packets);
  for (const Packet* packet : packets.first(sent)) {
    (*pools_)[core].give_back(static_cast<BufferPool::Buffer*>(packet->buffer));
  }
  return sent;
}

std::size_t PipePort::transmit_copies(CoreId core, Batch packets) {
  PipeWriter& writer = writers_[core];
  std::size_t sent = 0;
  while (sent < packets.size() && writer.write(packets[sent]->frame())) ++sent;
  if (sent != 0) writer.publish();
  return sent;
}

Losses PipePort::losses(QueueId /*queue*/) {
  return {.missed = without_buffer_.get() + broken_.get(), .too_long = too_long_.get()};
}

std::vector<std::string> PipePort::warnings() const {
  std::vector<std::string> lines;
  if (too_long_.get() != 0) {
    lines.push_back(config().says(fmt::format("dropping frames too long for an MTU of {}", kMtu)));
  }
  if (broken_.get() != 0) {
    lines.push_back(
        config().says("dropping frames, because the process at the other end wrote an invalid "
                      "length or position"));
  }
  return lines;
}

}  // namespace flowshift
