#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "workers/base/file_descriptor.h"

namespace flowshift {

// Sends Ethernet frames on one of the kernel's devices, through a packet socket.
class SendingDevice {
 public:
  using Frame = std::vector<std::uint8_t>;

  static constexpr std::size_t kMostFrames = 32;

  enum class Refusal : std::uint8_t { kNone, kTooLong, kTooShort, kBusy };

  struct Outcome {
    std::size_t sent;
    Refusal refusal;  // Of the first frame, if none was sent.
  };

  // Throws std::invalid_argument, with the remedy.
  explicit SendingDevice(const std::string& name);

  // Sends some of the frames, from the first. Throws std::system_error if the device has failed.
  Outcome send(std::span<Frame> frames);

  int mtu() const { return mtu_; }

 private:
  std::string name_;
  FileDescriptor socket_;
  int mtu_;
};

}  // namespace flowshift
