#pragma once

#include <cstddef>
#include <cstdint>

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

}  // namespace flowshift::pcap_format
