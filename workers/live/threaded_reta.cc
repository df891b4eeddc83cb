#include "workers/live/threaded_reta.h"

#include <pthread.h>

#include <utility>

namespace flowshift {

ThreadedReta::ThreadedReta(Driver& driver, const Driver::Opened& opened)
    : driver_(&driver),
      size_(opened.buckets),
      grace_(opened.reta_grace),
      write_time_(opened.reta_write_time),
      thread_([this](const std::stop_token& stop) { run(stop); }) {
  pthread_setname_np(thread_.native_handle(), "reta");
}

void ThreadedReta::begin_write(std::vector<RetaEntry> entries) {
  const std::scoped_lock lock(mutex_);
  entries_ = std::move(entries);
  outcome_ = Outcome::kPending;
  requested_.notify_one();
}

Reta::Outcome ThreadedReta::outcome() {
  const std::scoped_lock lock(mutex_);
  return outcome_;
}

void ThreadedReta::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (requested_.wait(lock, stop, [&] { return outcome_ == Outcome::kPending; })) {
    const std::vector<RetaEntry> entries = std::exchange(entries_, {});
    lock.unlock();
    const bool written = driver_->write_reta(entries);
    lock.lock();
    outcome_ = written ? Outcome::kWritten : Outcome::kFailed;
  }
}

}  // namespace flowshift
