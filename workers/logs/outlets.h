#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "workers/nf/destination.h"
#include "workers/nf/sink.h"

namespace flowshift {

// A sink as its writer sees it.
class Outlet : public Sink {
 public:
  // Opens a file to append to, or a socket. Throws std::system_error.
  static std::unique_ptr<Outlet> open(const Destination& destination, bool has_lines);
  // Throws what open() would, as far as can be told without touching a file.
  static void check(const Destination& destination);

  // Sends on what write() has kept. Returns the errno of what failed since the last call, or 0.
  virtual int flush() = 0;
  // The same at the end, when what cannot be sent now is lost.
  virtual int finish() { return flush(); }

  // Before a record is encoded: it will be part of the next unit.
  void note_record() { ++records_in_unit_; }
  // Those that failed writes have lost since the last call.
  std::uint64_t take_lost_records() { return std::exchange(lost_records_, 0); }

 protected:
  std::uint64_t records_in_unit_ = 0;
  std::uint64_t lost_records_ = 0;
};

}  // namespace flowshift
