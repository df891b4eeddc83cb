#include "workers/trace/pcapng_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace flowshift {
namespace {

constexpr std::uint32_t kSectionHeader = 0x0a0d0d0a;  // The same in either byte order.
constexpr std::uint32_t kInterfaceDescription = 1;
constexpr std::uint32_t kObsoletePacket = 2;
constexpr std::uint32_t kSimplePacket = 3;
constexpr std::uint32_t kEnhancedPacket = 6;

constexpr std::uint32_t kByteOrderMagic = 0x1a2b3c4d;
constexpr std::uint16_t kSectionVersion = 1;

constexpr std::uint16_t kEndOfOptions = 0;
constexpr std::uint16_t kTimestampResolution = 9;
constexpr std::uint16_t kTimestampOffset = 14;

// A block is its type and length, a body, and the length again.
constexpr std::size_t kHeaderBytes = 8;
constexpr std::size_t kTrailerBytes = 4;
constexpr std::size_t kFramingBytes = kHeaderBytes + kTrailerBytes;
constexpr std::size_t kOptionHeaderBytes = 4;

// These keep memory bounded, and tell a corrupt length from a file that was cut off.
constexpr std::size_t kMaxParsedBlockBytes = 1U << 20U;
constexpr std::size_t kMaxSkippedBlockBytes = 128U << 20U;
constexpr std::size_t kMaxInterfaces = 1U << 16U;

bool is_packet(std::uint32_t type) {
  return type == kEnhancedPacket || type == kSimplePacket || type == kObsoletePacket;
}

bool is_description(std::uint32_t type) {
  return type == kSectionHeader || type == kInterfaceDescription;
}

// The size of the fields that open a block's body.
std::size_t fixed_bytes(std::uint32_t type) {
  switch (type) {
    case kEnhancedPacket:
    case kObsoletePacket:
      return 20;
    case kSectionHeader:
      return 16;
    case kInterfaceDescription:
      return 8;
    case kSimplePacket:
      return 4;
    default:
      return 0;
  }
}

}  // namespace

bool PcapngReader::recognises(Bytes magic) {
  return read_integer<std::uint32_t>(magic, 0, std::endian::big) == kSectionHeader;
}

PcapngReader::PcapngReader(std::string path, InputBuffer input)
    : CaptureReader(std::move(path), std::move(input)) {
  const auto section = peek_block_header();
  if (!section || !read_description(*section)) fail_file("cut off inside the file header");
  advance_to_packet();
  // Captures of "all interfaces" declare exotic ones that stay silent, so one usable link will do.
  const auto usable = [](const Interface& interface) { return interface.link.supported(); };
  if (!interfaces_.empty() && std::ranges::none_of(interfaces_, usable))
    fail_file(interfaces_.front().link.why_unsupported());
}

bool PcapngReader::declares_unsupported_link() const {
  return std::ranges::any_of(
      interfaces_, [](const Interface& interface) { return !interface.link.supported(); });
}

std::optional<Record> PcapngReader::next() {
  const auto header = advance_to_packet();
  if (!header) return std::nullopt;
  const Bytes body = peek_body(*header);
  if (body.empty()) return std::nullopt;

  Record record;
  if (header->type == kEnhancedPacket) {
    record = read_timed_packet(field<std::uint32_t>(body, 0), body);
  } else if (header->type == kObsoletePacket) {
    record = read_timed_packet(field<std::uint16_t>(body, 0), body);
  } else {
    record = read_simple_packet(body);
  }
  input().consume(header->length);
  return record;
}

std::optional<PcapngReader::BlockHeader> PcapngReader::advance_to_packet() {
  while (const auto header = peek_block_header()) {
    if (is_packet(header->type)) return header;
    const bool whole =
        is_description(header->type) ? read_description(*header) : skip_block(*header);
    if (!whole) break;
  }
  return std::nullopt;
}

std::optional<PcapngReader::BlockHeader> PcapngReader::peek_block_header() {
  const Bytes start = peek_whole(kFramingBytes);
  if (start.empty()) return std::nullopt;
  const auto type = field<std::uint32_t>(start, 0);
  if (type == kSectionHeader) {
    // A section's own length is in the byte order that it goes on to declare.
    const bool big =
        read_integer<std::uint32_t>(start, kHeaderBytes, std::endian::big) == kByteOrderMagic;
    set_byte_order(big ? std::endian::big : std::endian::little);
    if (field<std::uint32_t>(start, kHeaderBytes) != kByteOrderMagic)
      fail_block("corrupt byte-order mark in a pcapng section header");
  }
  const auto length = field<std::uint32_t>(start, 4);
  const bool parsed = is_packet(type) || is_description(type);
  if (length % 4 != 0 || length < kFramingBytes + fixed_bytes(type) ||
      length > (parsed ? kMaxParsedBlockBytes : kMaxSkippedBlockBytes))
    fail_block(fmt::format("corrupt block length {}", length));
  return BlockHeader{.type = type, .length = length};
}

PcapngReader::Bytes PcapngReader::peek_body(BlockHeader header) {
  const Bytes block = peek_whole(header.length);
  if (block.empty()) return {};
  check_trailer(header, block.last(kTrailerBytes));
  return block.subspan(kHeaderBytes, header.length - kFramingBytes);
}

bool PcapngReader::read_description(BlockHeader header) {
  const Bytes body = peek_body(header);
  if (body.empty()) return false;
  if (header.type == kSectionHeader) {
    start_section(body);
  } else {
    add_interface(body);
  }
  input().consume(header.length);
  return true;
}

bool PcapngReader::skip_block(BlockHeader header) {
  if (header.length <= kMaxParsedBlockBytes) {
    // Checked before moving on, so that an error can point at the start of the block.
    const Bytes block = peek_whole(header.length);
    if (block.empty()) return false;
    check_trailer(header, block.last(kTrailerBytes));
  }
  const bool whole = input().skip(header.length);
  if (!whole) mark_cut_off();
  return whole;
}

void PcapngReader::check_trailer(BlockHeader header, Bytes trailer) const {
  if (const auto length = field<std::uint32_t>(trailer, 0); length != header.length)
    fail_block(
        fmt::format("corrupt block length: {} at its start, {} at its end", header.length, length));
}

void PcapngReader::start_section(Bytes body) {
  if (const auto major = field<std::uint16_t>(body, 4); major != kSectionVersion)
    fail_block(fmt::format("unsupported pcapng version {}", major));
  interfaces_.clear();
}

void PcapngReader::add_interface(Bytes body) {
  if (interfaces_.size() == kMaxInterfaces)
    fail_block(fmt::format("more than {} interfaces", kMaxInterfaces));
  Interface interface{
      .link = LinkLayer(field<std::uint16_t>(body, 0)),
      .snap_length = field<std::uint32_t>(body, 4),
  };

  Bytes options = body.subspan(fixed_bytes(kInterfaceDescription));
  while (options.size() >= kOptionHeaderBytes) {
    const auto code = field<std::uint16_t>(options, 0);
    if (code == kEndOfOptions) break;
    const std::size_t length = field<std::uint16_t>(options, 2);
    const std::size_t padded_length = (length + 3) / 4 * 4;
    const Bytes value = options.subspan(kOptionHeaderBytes);
    if (padded_length > value.size()) fail_block(fmt::format("corrupt option length {}", length));

    if (code == kTimestampResolution && length == 1)
      interface.ticks_per_second = ticks_per_second(value[0]);
    if (code == kTimestampOffset && length == 8)
      interface.offset_seconds = static_cast<std::int64_t>(field<std::uint64_t>(value, 0));
    options = value.subspan(padded_length);
  }
  interfaces_.push_back(interface);
}

std::uint64_t PcapngReader::ticks_per_second(std::uint8_t resolution) const {
  const std::uint64_t base = (resolution & 0x80U) != 0 ? 2 : 10;
  const unsigned exponent = resolution & 0x7fU;
  std::uint64_t ticks = 1;
  for (unsigned i = 0; i < exponent; ++i) {
    if (__builtin_mul_overflow(ticks, base, &ticks))
      fail_block(fmt::format("unsupported timestamp resolution {}^-{} s", base, exponent));
  }
  return ticks;
}

std::uint64_t PcapngReader::Interface::timestamp_ns(std::uint64_t ticks) const {
  using Wide = __int128_t;
  const Wide ns = Wide{ticks} * kTraceTicksPerSecond / ticks_per_second +
                  Wide{offset_seconds} * kTraceTicksPerSecond;
  return std::clamp<Wide>(ns, 0, std::numeric_limits<std::uint64_t>::max());
}

const PcapngReader::Interface& PcapngReader::interface_of_packet(std::uint32_t id) const {
  if (id >= interfaces_.size()) fail_packet(fmt::format("interface {} was never declared", id));
  const Interface& interface = interfaces_[id];
  if (!interface.link.supported()) fail_packet(interface.link.why_unsupported());
  return interface;
}

Record PcapngReader::read_timed_packet(std::uint32_t interface_id, Bytes body) {
  const Interface& interface = interface_of_packet(interface_id);
  const std::uint64_t ticks =
      std::uint64_t{field<std::uint32_t>(body, 4)} << 32U | field<std::uint32_t>(body, 8);
  Record record{
      .frame = captured_bytes(body.subspan(fixed_bytes(kEnhancedPacket)),
                              field<std::uint32_t>(body, 12)),
      .wire_length = field<std::uint32_t>(body, 16),
      .timestamp_ns = interface.timestamp_ns(ticks),
  };
  last_timestamp_ns_ = record.timestamp_ns;
  accept(record, interface.link);
  return record;
}

// A simple packet has no timestamp, and its captured length follows from the snap length.
Record PcapngReader::read_simple_packet(Bytes body) {
  const Interface& interface = interface_of_packet(0);
  const auto wire_length = field<std::uint32_t>(body, 0);
  const auto captured_length =
      interface.snap_length == 0 ? wire_length : std::min(wire_length, interface.snap_length);
  Record record{
      .frame = captured_bytes(body.subspan(fixed_bytes(kSimplePacket)), captured_length),
      .wire_length = wire_length,
      .timestamp_ns = last_timestamp_ns_.value_or(0),
  };
  accept(record, interface.link);
  return record;
}

PcapngReader::Bytes PcapngReader::captured_bytes(Bytes data, std::size_t length) const {
  check_captured_length(length);
  if (length > data.size())
    fail_packet(fmt::format("corrupt captured length {}; its block holds {}", length, data.size()));
  return data.first(length);
}

}  // namespace flowshift
