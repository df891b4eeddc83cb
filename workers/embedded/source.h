// Part of the embedded worker's interface, and so C++17.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

struct rte_mbuf;
struct rte_ring;

namespace flowshift::embedded {

// Where a receive queue gets the packets of one gate. One core at a time reads it.
class Source {
 public:
  virtual ~Source() = default;

  virtual std::size_t receive(rte_mbuf** packets, std::size_t most) = 0;
  virtual std::size_t backlog() const { return 0; }
  virtual std::size_t capacity() const = 0;
  // For the control thread: how many packets have found it full.
  virtual std::uint64_t missed() = 0;

  // It is read from open() until close(), which may come first.
  virtual void open() {}
  virtual void close() {}
};

// A source that the program's threads push packets into.
class RxRing final : public Source {
 public:
  // Throws std::invalid_argument, unless `capacity` is a power of two from 64 to 2^20.
  explicit RxRing(std::size_t capacity);
  RxRing(const RxRing&) = delete;
  RxRing& operator=(const RxRing&) = delete;
  ~RxRing() override;

  // Any thread. Takes the first packets and returns how many; none unless the worker runs.
  std::size_t offer(rte_mbuf* const* packets, std::size_t count);

  std::size_t receive(rte_mbuf** packets, std::size_t most) override;
  std::size_t backlog() const override;
  std::size_t capacity() const override { return capacity_; }
  std::uint64_t missed() override { return missed_.load(std::memory_order_relaxed); }
  void open() override;
  void close() override { state_.store(State::kClosed, std::memory_order_relaxed); }

 private:
  enum class State : std::uint8_t { kNew, kOpen, kClosed };

  std::size_t capacity_;
  std::unique_ptr<rte_ring, void (*)(void*)> ring_;
  std::atomic<State> state_{State::kNew};
  std::atomic<std::uint64_t> missed_{0};
};

}  // namespace flowshift::embedded
