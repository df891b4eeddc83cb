#include "workers/trace/preloaded.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

constexpr std::size_t kChunkBytes = 16U << 20U;
constexpr std::uint64_t kMostPreloadedBytes = std::uint64_t{16} << 30U;

}  // namespace

std::uint64_t Preloaded::default_limit() {
  const std::uint64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  return std::min(memory / 2, kMostPreloadedBytes);
}

Preloaded::Preloaded(PacketSource& source, std::uint64_t limit) {
  std::uint64_t bytes = 0;
  while (const Entry* entry = source.next()) {
    bytes += sizeof(Header) + entry->record.frame.size();
    if (bytes > limit) {
      throw TraceError(
          fmt::format("--preload: the trace passes the limit of {} MiB at packet {}; leave out "
                      "--preload, or name fewer captures",
                      limit >> 20U, packets_ + 1));
    }
    append(*entry);
  }
}

const PacketSource::Entry* Preloaded::next() {
  if (packets_read_ == packets_) {
    chunk_ = offset_ = packets_read_ = 0;
    return nullptr;
  }
  if (offset_ == chunks_[chunk_].size()) {
    ++chunk_;
    offset_ = 0;
  }
  const auto stored = std::span(chunks_[chunk_]).subspan(offset_);
  Header header{};
  std::memcpy(&header, stored.data(), sizeof(header));
  entry_ = {.record = {.frame = stored.subspan(sizeof(header), header.length),
                       .wire_length = header.wire_length,
                       .timestamp_ns = header.timestamp_ns},
            .starts_file = header.starts_file != 0,
            .has_clock = header.has_clock != 0};
  offset_ += sizeof(header) + header.length;
  ++packets_read_;
  return &entry_;
}

std::optional<double> Preloaded::progress() const {
  return static_cast<double>(packets_read_) /
         static_cast<double>(std::max<std::uint64_t>(packets_, 1));
}

void Preloaded::append(const Entry& entry) {
  const auto& [frame, wire_length, timestamp_ns] = entry.record;
  if (chunks_.empty() || chunks_.back().size() + sizeof(Header) + frame.size() > kChunkBytes)
    chunks_.emplace_back().reserve(kChunkBytes);
  const auto header = std::bit_cast<std::array<std::uint8_t, sizeof(Header)>>(
      Header{.timestamp_ns = timestamp_ns,
             .wire_length = wire_length,
             .length = static_cast<std::uint32_t>(frame.size()),
             .starts_file = entry.starts_file ? 1U : 0U,
             .has_clock = entry.has_clock ? 1U : 0U});
  std::vector<std::uint8_t>& chunk = chunks_.back();
  chunk.insert(chunk.end(), header.begin(), header.end());
  chunk.insert(chunk.end(), frame.begin(), frame.end());
  ++packets_;
}

}  // namespace flowshift
