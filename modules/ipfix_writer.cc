#include "modules/ipfix_writer.h"

#include <ctime>
#include <utility>

namespace flowshift {
namespace {

constexpr std::uint16_t kIpfixVersion = 10;
constexpr std::uint16_t kTemplateSet = 2;
constexpr std::uint16_t kFirstTemplate = 256;
constexpr std::size_t kMessageHeader = 16;
constexpr std::size_t kSetHeader = 4;
// A datagram of this size fits the smallest MTU of IPv6.
constexpr std::size_t kMaxMessage = 1232;
// More than the longest template and both directions' records, each kind in a set of its own.
constexpr std::size_t kRoomForRecord = 288;

constexpr std::size_t kSpecifier = 4;

Be16 be16(std::size_t value) { return Be16{static_cast<std::uint16_t>(value)}; }

}  // namespace

void IpfixWriter::add_template(std::size_t shape, const std::string& specifiers) {
  std::string header;
  append(header, be16(kFirstTemplate + shape), be16(specifiers.size() / kSpecifier));
  add_to_set(kTemplateSet, header + specifiers);
  announced_.set(shape);
}

void IpfixWriter::add_record(std::size_t shape, const std::string& data) {
  add_to_set(kFirstTemplate + shape, data);
  ++records_;
}

void IpfixWriter::flush_if_full(Sink& sink) {
  if (kMessageHeader + sets_.size() + kRoomForRecord > kMaxMessage) flush(sink);
}

void IpfixWriter::begin_message() {
  last_set_id_ = 0;
  if (const auto now = Clock::now(); now >= next_refresh_) {
    announced_.reset();
    next_refresh_ = now + template_interval_;
  }
}

void IpfixWriter::add_to_set(std::uint16_t id, const std::string& bytes) {
  if (std::exchange(last_set_id_, id) != id) {
    last_set_start_ = sets_.size();
    sets_.append(kSetHeader, '\0');
  }
  sets_ += bytes;
  std::string header;
  append(header, Be16{id}, be16(sets_.size() - last_set_start_));
  sets_.replace(last_set_start_, kSetHeader, header);
}

void IpfixWriter::flush(Sink& sink) {
  if (sets_.empty()) return;
  std::string message;
  append(message, Be16{kIpfixVersion}, be16(kMessageHeader + sets_.size()),
         Be32{static_cast<std::uint32_t>(std::time(nullptr))}, Be32{records_sent_},
         Be32{observation_domain_});
  sink.write(message + sets_);
  sets_.clear();
  records_sent_ += std::exchange(records_, 0);
}

}  // namespace flowshift
