#pragma once

#include <vector>

#include "workers/trace/capture_reader.h"

namespace flowshift {

// Reads pcapng (draft-ietf-opsawg-pcapng). Unlike libpcap, it lets interfaces differ in link type.
class PcapngReader final : public CaptureReader {
 public:
  // Takes the first four bytes of a file.
  static bool recognises(Bytes magic);

  PcapngReader(std::string path, InputBuffer input);

  std::optional<Record> next() override;
  bool has_clock() const override { return last_timestamp_ns_.has_value(); }
  bool declares_unsupported_link() const override;

 private:
  struct BlockHeader {
    std::uint32_t type;
    std::uint32_t length;
  };

  struct Interface {
    LinkLayer link;
    std::uint32_t snap_length = 0;  // 0 is no limit.
    std::uint64_t ticks_per_second = 1'000'000;
    std::int64_t offset_seconds = 0;

    std::uint64_t timestamp_ns(std::uint64_t ticks) const;
  };

  // These return nothing, or false, at the end of the file.
  std::optional<BlockHeader> advance_to_packet();
  std::optional<BlockHeader> peek_block_header();
  Bytes peek_body(BlockHeader header);
  bool read_description(BlockHeader header);
  bool skip_block(BlockHeader header);

  void check_trailer(BlockHeader header, Bytes trailer) const;
  void start_section(Bytes body);
  void add_interface(Bytes body);
  std::uint64_t ticks_per_second(std::uint8_t resolution) const;
  const Interface& interface_of_packet(std::uint32_t id) const;
  Record read_timed_packet(std::uint32_t interface_id, Bytes body);
  Record read_simple_packet(Bytes body);
  Bytes captured_bytes(Bytes data, std::size_t length) const;

  std::vector<Interface> interfaces_;  // Of the current section.
  std::optional<std::uint64_t> last_timestamp_ns_;
};

}  // namespace flowshift
