#include "workers/trace/pcap_reader.h"

#include <fmt/core.h>

#include <utility>

#include "workers/trace/pcap_format.h"

namespace flowshift {
namespace {

using namespace pcap_format;

bool has_magic(std::span<const std::uint8_t> header, std::endian order) {
  const auto magic = read_integer<std::uint32_t>(header, kMagicAt, order);
  return magic == kMicrosecondMagic || magic == kNanosecondMagic;
}

}  // namespace

bool PcapReader::recognises(Bytes magic) {
  return has_magic(magic, std::endian::little) || has_magic(magic, std::endian::big);
}

PcapReader::PcapReader(std::string path, InputBuffer input)
    : CaptureReader(std::move(path), std::move(input)), link_(read_file_header()) {}

LinkLayer PcapReader::read_file_header() {
  const Bytes header = peek_whole(kFileHeaderBytes);
  if (header.empty()) fail_file("cut off inside the file header");
  set_byte_order(has_magic(header, std::endian::big) ? std::endian::big : std::endian::little);
  if (field<std::uint32_t>(header, kMagicAt) == kMicrosecondMagic) ns_per_fraction_ = 1000;
  if (const auto major = field<std::uint16_t>(header, kMajorVersionAt); major != kMajorVersion)
    fail_file(fmt::format("unsupported pcap version {}", major));

  // The upper half of the field describes a frame check sequence, which stays as a trailer.
  const LinkLayer link(field<std::uint32_t>(header, kLinkTypeAt) & 0xffffU);
  if (!link.supported()) fail_file(link.why_unsupported());
  input().consume(header.size());
  return link;
}

std::optional<Record> PcapReader::next() {
  const Bytes header = peek_whole(kRecordHeaderBytes);
  if (header.empty()) return std::nullopt;
  const auto captured_length = field<std::uint32_t>(header, kCapturedLengthAt);
  check_captured_length(captured_length);

  const Bytes stored = peek_whole(kRecordHeaderBytes + captured_length);
  if (stored.empty()) return std::nullopt;
  Record record{
      .frame = stored.subspan(kRecordHeaderBytes),
      .wire_length = field<std::uint32_t>(stored, kWireLengthAt),
      .timestamp_ns = field<std::uint32_t>(stored, kSecondsAt) * kTraceTicksPerSecond +
                      field<std::uint32_t>(stored, kFractionAt) * ns_per_fraction_,
  };
  accept(record, link_);
  input().consume(stored.size());
  return record;
}

}  // namespace flowshift
