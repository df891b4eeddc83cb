#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "workers/memory/arena.h"
#include "workers/replay/port.h"

namespace flowshift {

// Replay's frames, in an arena's pools of four sizes.
class ArenaFrames final : public FrameStore {
 public:
  ArenaFrames(ArenaConfig arena, Metadata metadata, Machine machine = {});

  void prepare(const Config& config) override;
  std::vector<std::string> warnings() const override;

  std::size_t capacity() const override;
  void place_for(CoreId reader) override { reader_ = reader; }
  std::optional<Frame> take(std::size_t length) override;
  const Label& label_of(void* buffer) const override;
  void give_back(void* buffer) override;
  BufferDescriptor* descriptor_of(void* buffer) const override;

 private:
  ArenaConfig arena_config_;
  Metadata metadata_;
  Machine machine_;
  std::optional<Arena> arena_;
  std::vector<ArenaPool> pools_;
  // Apart, since cores read this object's first line for each call that they make.
  alignas(kCacheLine) CoreId reader_ = 0;
};

}  // namespace flowshift
