// How a function writes without doing I/O: a core copies a plain record into its ring, and another
// thread hands that to the function's encoder.
//
//   struct Encoder {
//     struct Record { ... };                      // Plain bytes, at most kMaxRecord.
//     void encode(const Record& record, Sink& sink);
//     // Or, if records come with text: void encode(const Record&, std::string_view, Sink&);
//     void flush(Sink& sink);                     // Optional: write what has been buffered.
//     void restart(Nanos time, Sink& sink);       // Optional: a live worker begins with no flows.
//     static constexpr bool kIsBinary = true;     // Optional: the output is not lines of text.
//   };
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>
#include <utility>

#include "workers/base/counter.h"
#include "workers/base/reservation.h"
#include "workers/nf/config.h"
#include "workers/nf/counter_registry.h"
#include "workers/nf/destination.h"
#include "workers/nf/sink.h"

namespace flowshift {

constexpr std::size_t kMaxRecord = 120;

// A record. If it has text, that fills the `record` of the entries after it.
struct alignas(kCacheLine) LogEntry {
  std::array<std::byte, kMaxRecord> record;
  std::uint32_t stream;
  std::uint32_t text_size;
};

// A function's handle on one of its logs; see Setup::log() and Context::write().
template <typename Record>
struct Log {
  static_assert(std::is_trivially_copyable_v<Record> && sizeof(Record) <= kMaxRecord);

  std::uint32_t stream;
  CounterId lost;
};

// An encoder with its type erased.
class LogStream {
 public:
  LogStream(Destination destination, ConfigPath path, CounterId lost)
      : destination_(std::move(destination)), path_(std::move(path)), lost_(lost) {}
  virtual ~LogStream() = default;

  const Destination& destination() const { return destination_; }
  const ConfigPath& path() const { return path_; }
  CounterId lost_counter() const { return lost_; }

  virtual void encode(const LogEntry& entry, std::string_view text, Sink& sink) = 0;
  virtual void flush(Sink& sink) = 0;
  virtual void restart(Nanos time, Sink& sink) = 0;
  virtual bool is_binary() const = 0;

  Counter unwritten;  // Records that a failed write has lost. They count as `log_lost` too.

 private:
  Destination destination_;
  ConfigPath path_;
  CounterId lost_;
};

template <typename Encoder>
class TypedLogStream final : public LogStream {
 public:
  TypedLogStream(Destination destination, ConfigPath path, CounterId lost, Encoder encoder)
      : LogStream(std::move(destination), std::move(path), lost), encoder_(std::move(encoder)) {}

  bool is_binary() const override {
    return requires { requires Encoder::kIsBinary; };
  }

  void encode(const LogEntry& entry, std::string_view text, Sink& sink) override {
    typename Encoder::Record record;
    std::memcpy(static_cast<void*>(&record), entry.record.data(), sizeof(record));
    if constexpr (requires { encoder_.encode(record, text, sink); }) {
      encoder_.encode(record, text, sink);
    } else {
      encoder_.encode(record, sink);
    }
  }

  void flush(Sink& sink) override {
    if constexpr (requires { &Encoder::flush; }) encoder_.flush(sink);
  }

  void restart(Nanos time, Sink& sink) override {
    if constexpr (requires { &Encoder::restart; }) encoder_.restart(time, sink);
  }

 private:
  Encoder encoder_;
};

}  // namespace flowshift
