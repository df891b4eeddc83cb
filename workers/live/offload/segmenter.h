#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "workers/live/offload/virtio_header.h"
#include "workers/net/checksum.h"
#include "workers/net/parser.h"

namespace flowshift {

// Cuts a frame that GRO, GSO or TSO left large into the frames that a wire would carry. So the
// chains count, shape and inspect just those. It takes TCP and UDP, bare or in one tunnel.
class Segmenter {
 public:
  // The frame must last until the last segment is taken. False if it cannot be cut.
  bool begin(std::span<const std::uint8_t> frame, const VirtioHeader& header);

  bool has_more() const { return !payload_.empty(); }
  std::size_t next_length() const { return headers_.size() + std::min(payload_.size(), step_); }
  // Each moves on to the segment after.
  void write_next(std::uint8_t* segment);
  void skip_next();

 private:
  std::optional<std::size_t> find_inner_ip(std::span<const std::uint8_t> frame) const;
  void update_ip_header(std::span<std::uint8_t> packet) const;
  void update_transport_header(std::span<std::uint8_t> datagram) const;
  void update_tunnel_headers(std::span<std::uint8_t> segment) const;

  std::span<const std::uint8_t> headers_;
  std::span<const std::uint8_t> payload_;  // What is left of it.
  std::size_t step_ = 1;
  std::size_t taken_ = 0;
  Layout outer_{};
  std::size_t ip_ = 0;  // The inner one, in a tunnel.
  std::size_t transport_ = 0;
  bool is_tcp_ = false;
  bool has_one_cwr_ = false;
  Checksum pseudo_header_;  // Without the length.
};

}  // namespace flowshift
