#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "workers/host/reta.h"
#include "workers/live/port.h"

namespace flowshift {

// Makes a driver's RETA writes on a thread of their own. One can take a third of a second, and the
// control thread must carry on with hand-offs meanwhile.
class ThreadedReta final : public Reta {
 public:
  ThreadedReta(Driver& driver, const Driver::Opened& opened);

  std::size_t size() const override { return size_; }
  Nanos grace() const override { return grace_; }
  Nanos write_time() const override { return write_time_; }
  void begin_write(std::vector<RetaEntry> entries) override;
  Outcome outcome() override;

 private:
  void run(const std::stop_token& stop);

  Driver* driver_;
  std::size_t size_;
  Nanos grace_;
  Nanos write_time_;

  std::mutex mutex_;
  std::condition_variable_any requested_;
  std::vector<RetaEntry> entries_;
  Outcome outcome_ = Outcome::kWritten;
  std::jthread thread_;
};

}  // namespace flowshift
