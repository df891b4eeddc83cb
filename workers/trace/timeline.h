#pragma once

#include <cstdint>

namespace flowshift {

// Turns the timestamps of a series of files into offsets that start at 0 and never decrease.
//
// Gaps within a file are kept exactly, so no error builds up, and so is the gap to a file that
// carries on within a minute. Any other gap between files is replaced by the mean gap so far, so a
// loop keeps the trace's packet rate. A timestamp that goes backwards takes no time, and neither
// does the return from it:
//
//   seconds  100  101  7  102      100  101  7  8  9
//   offset     0    1  1    2        0    1  1  2  3
class Timeline {
 public:
  // The next timestamp may be from a clock that has nothing to do with the last.
  void start_file() { starting_file_ = true; }
  // The next timestamp starts the trace again, so it never continues the last.
  void start_loop() { starting_file_ = starting_loop_ = true; }

  void advance(std::uint64_t timestamp_ns);

  // Of the last packet.
  std::uint64_t offset_ns() const { return offset_ns_; }

 private:
  bool carries_on(std::uint64_t timestamp_ns) const;
  std::uint64_t mean_gap_ns() const;
  std::uint64_t follow_clock(std::uint64_t timestamp_ns);

  std::uint64_t offset_ns_ = 0;
  std::uint64_t clock_ns_ = 0;            // The latest timestamp since the clock last stepped.
  std::uint64_t abandoned_clock_ns_ = 0;  // Where the clock was before it stepped back.
  std::uint64_t gaps_ = 0;                // Within files.
  std::uint64_t gaps_total_ns_ = 0;
  bool started_ = false;
  bool starting_file_ = true;
  bool starting_loop_ = true;
};

}  // namespace flowshift
