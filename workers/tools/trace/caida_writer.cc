#include "workers/tools/trace/caida_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "workers/tools/trace/gzip_writer.h"
#include "workers/tools/trace/synthetic.h"
#include "workers/trace/pcap_format.h"
#include "workers/trace/trace_error.h"

namespace flowshift {
namespace {

constexpr std::uint32_t kRawIpLinkType = 101;
constexpr std::uint64_t kSecondsPerMinute = 60;

std::string stem_of(char direction, std::uint64_t minute) {
  const auto start = static_cast<std::time_t>(minute * kSecondsPerMinute);
  std::tm utc{};
  gmtime_r(&start, &utc);
  return fmt::format("synthetic.dir{}.{}{:02}{:02}-{:02}{:02}00.UTC.anon", direction,
                     1900 + utc.tm_year, 1 + utc.tm_mon, utc.tm_mday, utc.tm_hour, utc.tm_min);
}

void put_digits(std::span<std::uint8_t> text, std::uint32_t number) {
  for (auto digit = text.rbegin(); digit != text.rend(); ++digit, number /= 10)
    *digit = '0' + number % 10;
}

}  // namespace

// The two files of one minute in one direction.
class CaidaWriter::Minute {
 public:
  explicit Minute(const std::string& stem)
      : packets_(stem + ".pcap.gz"), times_(stem + ".times.gz") {
    using namespace pcap_format;
    write_file_header(packets_.append(kFileHeaderBytes), kMicrosecondMagic, kRawIpLinkType);
  }

  void write(const Record& record) {
    using namespace pcap_format;
    const std::uint32_t seconds = record.timestamp_ns / kTraceTicksPerSecond;
    const std::uint32_t nanoseconds = record.timestamp_ns % kTraceTicksPerSecond;
    const auto datagram = record.frame.subspan(sizeof(EthernetHeader));
    const auto stored = packets_.append(kRecordHeaderBytes + datagram.size());
    put<std::uint32_t>(stored, kSecondsAt, seconds);
    put<std::uint32_t>(stored, kFractionAt, nanoseconds / 1000);
    put<std::uint32_t>(stored, kCapturedLengthAt, datagram.size());
    put<std::uint32_t>(stored, kWireLengthAt, record.wire_length - sizeof(EthernetHeader));
    std::ranges::copy(datagram, stored.begin() + kRecordHeaderBytes);

    // Every second from 2001 to the end of pcap's has ten digits.
    const auto line = times_.append(10 + 1 + 9 + 1);
    put_digits(line.first(10), seconds);
    line[10] = '.';
    put_digits(line.subspan(11, 9), nanoseconds);
    line.back() = '\n';
  }

  void close() {
    packets_.close();
    times_.close();
  }

 private:
  GzipWriter packets_;
  GzipWriter times_;
};

CaidaWriter::CaidaWriter(std::filesystem::path directory) : directory_(std::move(directory)) {
  std::error_code error;
  std::filesystem::create_directory(directory_, error);
  if (!error && std::filesystem::is_empty(directory_, error)) return;
  // Files left from another trace would be replayed with this one.
  throw TraceError(fmt::format("{}: --caida needs a new or empty directory: {}",
                               directory_.string(),
                               error ? error.message() : "this one has files"));
}

CaidaWriter::~CaidaWriter() = default;

void CaidaWriter::write(const Record& record) {
  const std::uint64_t minute = record.timestamp_ns / kTraceTicksPerSecond / kSecondsPerMinute;
  if (std::exchange(minute_, minute) != minute) close();
  const auto& ip = header_at<Ipv4Header>(record.frame.data() + sizeof(EthernetHeader));
  const bool is_outbound = is_synthetic_inside(ip.source);
  auto& files = directions_[is_outbound ? 0 : 1];
  if (!files)
    files = std::make_unique<Minute>(directory_ / stem_of(is_outbound ? 'A' : 'B', minute));
  files->write(record);
}

void CaidaWriter::close() {
  for (auto& files : directions_) {
    if (files) std::exchange(files, nullptr)->close();
  }
}

}  // namespace flowshift
