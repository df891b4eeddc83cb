#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "flowshift/v1/worker.pb.h"

namespace flowshift {

using FlowMessage = std::shared_ptr<const v1::FlowChanges>;

// Between the agent and a thread that may wait for a disk or a network. No core uses it.
class MessageQueue {
 public:
  void push(FlowMessage message) {
    const std::scoped_lock lock(mutex_);
    bytes_ += weight_of(*message);
    messages_.push_back(std::move(message));
    changed_.notify_one();
  }

  // Null if none comes in that time.
  FlowMessage pop(std::chrono::milliseconds timeout = {}) {
    std::unique_lock lock(mutex_);
    // Even a wait of no length sleeps for the timer's slack.
    if (timeout.count() != 0) changed_.wait_for(lock, timeout, [&] { return !messages_.empty(); });
    if (messages_.empty()) return nullptr;
    FlowMessage message = std::move(messages_.front());
    messages_.pop_front();
    bytes_ -= weight_of(*message);
    return message;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    messages_.clear();
    bytes_ = 0;
  }

  std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return messages_.size();
  }
  std::size_t bytes() const {
    const std::scoped_lock lock(mutex_);
    return bytes_;
  }

 private:
  static std::size_t weight_of(const v1::FlowChanges& message) {
    return sizeof(message) + message.ByteSizeLong();
  }

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<FlowMessage> messages_;
  std::size_t bytes_ = 0;
};

}  // namespace flowshift
