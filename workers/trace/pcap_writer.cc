#include "workers/trace/pcap_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "workers/trace/pcap_format.h"

namespace flowshift {
namespace {

using namespace pcap_format;

constexpr std::size_t kBufferBytes = kRecordHeaderBytes + kMaxCapturedBytes;
constexpr std::uint32_t kEthernetLinkType = 1;

// The format's seconds end in 2106.
constexpr std::uint64_t kLastTimestampNs = (kTraceTicksPerSecond << 32U) - 1;

// zlib writes both kinds of file. The fastest level keeps compression from slowing a replay.
constexpr const char* kGzipMode = "we1";
constexpr const char* kPlainMode = "weT";

[[noreturn]] void fail_write(const std::string& path, int error) {
  throw std::system_error(error != 0 ? error : EIO, std::generic_category(),
                          path + ": cannot write");
}

}  // namespace

PcapWriter::PcapWriter(const std::string& path)
    : path_(path),
      buffer_(kBufferBytes),
      file_(gzopen(path.c_str(), path.ends_with(".gz") ? kGzipMode : kPlainMode)) {
  if (file_ == nullptr)
    throw TraceError(
        fmt::format("{}: cannot create: {}", path, std::generic_category().message(errno)));
  write_file_header(append(kFileHeaderBytes), kNanosecondMagic, kEthernetLinkType);
}

PcapWriter::~PcapWriter() {
  if (file_ == nullptr) return;
  flush();
  gzclose(file_);
}

void PcapWriter::write(const Record& record) {
  if (file_ == nullptr) fail_write(path_, EBADF);
  const auto frame = record.frame.first(std::min(record.frame.size(), kMaxCapturedBytes));
  const std::uint64_t timestamp_ns = std::min(record.timestamp_ns, kLastTimestampNs);
  const auto stored = append(kRecordHeaderBytes + frame.size());
  put<std::uint32_t>(stored, kSecondsAt, timestamp_ns / kTraceTicksPerSecond);
  put<std::uint32_t>(stored, kFractionAt, timestamp_ns % kTraceTicksPerSecond);
  put<std::uint32_t>(stored, kCapturedLengthAt, frame.size());
  put<std::uint32_t>(stored, kWireLengthAt,
                     std::max<std::size_t>(record.wire_length, record.frame.size()));
  std::ranges::copy(frame, stored.begin() + kRecordHeaderBytes);
}

void PcapWriter::close() {
  if (file_ == nullptr) return;
  if (!flush() || gzclose(std::exchange(file_, nullptr)) != Z_OK) fail_write(path_, errno);
}

std::span<std::uint8_t> PcapWriter::append(std::size_t count) {
  if (buffered_ + count > buffer_.size() && !flush()) fail_write(path_, errno);
  return std::span(buffer_).subspan(std::exchange(buffered_, buffered_ + count), count);
}

bool PcapWriter::flush() noexcept {
  const std::size_t count = std::exchange(buffered_, 0);
  errno = 0;  // After one failure, zlib refuses to write without saying why.
  return gzfwrite(buffer_.data(), 1, count, file_) == count;
}

}  // namespace flowshift
