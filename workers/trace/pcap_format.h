#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "workers/trace/byte_order.h"
#include "workers/trace/record.h"

// The layout of a pcap file (draft-ietf-opsawg-pcap), as offsets into its two headers.
namespace flowshift::pcap_format {

constexpr std::uint32_t kMicrosecondMagic = 0xa1b2c3d4;
constexpr std::uint32_t kNanosecondMagic = 0xa1b23c4d;
constexpr std::uint16_t kMajorVersion = 2;
constexpr std::uint16_t kMinorVersion = 4;

constexpr std::size_t kMagicAt = 0;
constexpr std::size_t kMajorVersionAt = 4;
constexpr std::size_t kMinorVersionAt = 6;
constexpr std::size_t kSnapLengthAt = 16;
constexpr std::size_t kLinkTypeAt = 20;
constexpr std::size_t kFileHeaderBytes = 24;

constexpr std::size_t kSecondsAt = 0;
constexpr std::size_t kFractionAt = 4;
constexpr std::size_t kCapturedLengthAt = 8;
constexpr std::size_t kWireLengthAt = 12;
constexpr std::size_t kRecordHeaderBytes = 16;

// A fixed byte order makes the same packets the same file on every machine.
template <typename T>
void put(std::span<std::uint8_t> header, std::size_t offset, std::type_identity_t<T> value) {
  write_integer(header, offset, value, std::endian::little);
}

// `header` is zeroed.
inline void write_file_header(std::span<std::uint8_t> header, std::uint32_t magic,
                              std::uint32_t link_type) {
  put<std::uint32_t>(header, kMagicAt, magic);
  put<std::uint16_t>(header, kMajorVersionAt, kMajorVersion);
  put<std::uint16_t>(header, kMinorVersionAt, kMinorVersion);
  put<std::uint32_t>(header, kSnapLengthAt, kMaxCapturedBytes);
  put<std::uint32_t>(header, kLinkTypeAt, link_type);
}

}  // namespace flowshift::pcap_format
