// The connection between a running worker and its successor. upgrade.proto says what goes over it.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>

#include "flowshift/v1/upgrade.pb.h"
#include "workers/base/file_descriptor.h"
#include "workers/base/time.h"

namespace flowshift {

// As in controller/upgrade.py.
constexpr std::uint32_t kUpgradeVersion = 1;

// Its calls throw std::runtime_error.
class UpgradeChannel {
 public:
  explicit UpgradeChannel(FileDescriptor socket);

  int descriptor() const { return socket_.get(); }
  // The longest that the other end may keep a call waiting. Zero means no limit.
  void set_timeout(std::chrono::milliseconds timeout) const;

  void send(const google::protobuf::MessageLite& message,
            std::span<const int> descriptors = {}) const;
  v1::UpgradeStep receive() const;

 private:
  std::string read(std::size_t size) const;

  FileDescriptor socket_;
};

}  // namespace flowshift
