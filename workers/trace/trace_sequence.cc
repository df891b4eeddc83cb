#include "workers/trace/trace_sequence.h"

#include <filesystem>
#include <utility>

#include "workers/trace/saturating.h"

namespace flowshift {
namespace {

void check_capture(const std::string& path) {
  const auto reader = CaptureReader::open(path);
  // Only the packets can tell whether such a link is used. Better to find out now than mid-run.
  if (reader->declares_unsupported_link()) {
    while (reader->next()) {
    }
  }
}

}  // namespace

TraceSequence::TraceSequence(std::vector<std::string> paths, std::uint64_t loops,
                             std::function<void(std::string)> warn)
    : loops_(paths.empty() ? 0 : loops), warn_(std::move(warn)) {
  for (std::string& path : paths) {
    check_capture(path);
    const std::uint64_t size = std::filesystem::file_size(path);
    files_.push_back({.path = std::move(path), .start = bytes_per_loop_, .size = size});
    bytes_per_loop_ += size;
  }
}

std::optional<Record> TraceSequence::next() {
  while (loop_ < loops_) {
    if (!reader_) reader_ = CaptureReader::open(files_[file_].path);
    if (auto record = reader_->next()) {
      place_in_time(*record);
      return record;
    }
    finish_file();
  }
  return std::nullopt;
}

std::optional<double> TraceSequence::progress() const {
  if (bytes_per_loop_ == 0) return std::nullopt;
  if (loop_ == loops_) return 1.0;
  const File& file = files_[file_];
  const double in_file = reader_ ? reader_->progress() * static_cast<double>(file.size) : 0;
  const double in_loop =
      (static_cast<double>(file.start) + in_file) / static_cast<double>(bytes_per_loop_);
  return (static_cast<double>(loop_) + in_loop) / static_cast<double>(loops_);
}

void TraceSequence::place_in_time(Record& record) {
  if (reader_->has_clock()) timeline_.advance(record.timestamp_ns);
  if (!loop_start_ns_) loop_start_ns_ = timeline_.offset_ns();
  record.timestamp_ns = saturating_add(record.timestamp_ns, *loop_start_ns_);
}

void TraceSequence::finish_file() {
  const auto warning = reader_->warning();
  if (warning && warn_ && warnings_given_.insert(*warning).second) warn_(*warning);
  reader_.reset();
  timeline_.start_file();
  if (++file_ < files_.size()) return;

  file_ = 0;
  // If one loop had no packets, neither will the others.
  loop_ = loop_start_ns_ ? loop_ + 1 : loops_;
  loop_start_ns_.reset();
}

}  // namespace flowshift
