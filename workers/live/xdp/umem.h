#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "workers/base/file_descriptor.h"
#include "workers/base/number_pool.h"
#include "workers/live/kernel/mapping.h"
#include "workers/nf/types.h"

namespace flowshift {

// The memory that all AF_XDP sockets share with the kernel, so that a frame leaves by one port from
// the buffer in which another received it. An address is an offset into it.
class Umem {
 public:
  // Half a page would not do: with zero copy, igb rounds the room for a frame down to whole KiB.
  static constexpr std::uint64_t kBufferBytes = 4096;
  // The kernel keeps the start of each buffer for XDP programs.
  static constexpr std::size_t kHeadroom = 256;
  static constexpr std::size_t kLongestFrame = kBufferBytes - kHeadroom;
  static constexpr std::size_t kCachedPerCore = 256;
  // In place of a core, for a thread that opens or closes a port.
  static constexpr CoreId kNoCore = kMaxCores;

  Umem(std::size_t buffers, std::size_t cores)
      : Umem(make_file(buffers * kBufferBytes), make_file(buffers), cores) {
    is_ours_ = true;
  }
  // Another worker's, by its two files. No buffer may be taken before take_over().
  Umem(FileDescriptor file, FileDescriptor borrowers, std::size_t cores)
      : file_(std::move(file)),
        borrowers_file_(std::move(borrowers)),
        buffers_(checked(lseek(borrowers_file_.get(), 0, SEEK_END), "cannot size the XDP buffers")),
        memory_(file_.get(), buffers_ * kBufferBytes, 0),
        borrowers_(borrowers_file_.get(), buffers_, 0),
        numbers_(buffers_),
        caches_(cores) {}

  // See PortHandover. Every buffer that the kernel does not have is free.
  void let_go() { is_ours_ = false; }
  bool is_ours() const { return is_ours_; }
  void take_over() {
    is_ours_ = true;
    for (Cache& cache : caches_) cache.count = 0;
    while (numbers_.take()) {
    }
    for (std::uint32_t number = buffers_; number-- != 0;) {
      if (borrower_of(number).load(std::memory_order_relaxed) == 0) numbers_.give_back(number);
    }
  }

  std::size_t buffers() const { return buffers_; }
  int file() const { return file_.get(); }
  int borrowers_file() const { return borrowers_file_.get(); }
  std::uint8_t* at(std::uint64_t address) const { return memory_.at<std::uint8_t>(address); }
  std::uint64_t address_of(const std::uint8_t* byte) const { return byte - at(0); }

  // The start of a free buffer.
  std::optional<std::uint64_t> take(CoreId core) {
    if (core != kNoCore && caches_[core].count != 0) {
      return caches_[core].numbers[--caches_[core].count] * kBufferBytes;
    }
    const std::optional<std::uint32_t> number = numbers_.take();
    return number ? std::optional(*number * kBufferBytes) : std::nullopt;
  }

  // Here and below, any address within the buffer will do.
  void give_back(CoreId core, std::uint64_t address) {
    if (core != kNoCore && caches_[core].count < kCachedPerCore) {
      caches_[core].numbers[caches_[core].count++] = number_of(address);
    } else {
      numbers_.give_back(number_of(address));
    }
  }

  // The kernel does not return the buffers of a socket that closes. So this notes who has each.
  // `port` is from 1, or 0 once the kernel has returned the buffer.
  void lend(std::uint64_t address, std::uint8_t port) {
    borrower_of(number_of(address)).store(port, std::memory_order_relaxed);
  }
  void reclaim_from(std::uint8_t port) {
    for (std::uint32_t number = 0; is_ours_ && number < buffers_; ++number) {
      if (borrower_of(number).load(std::memory_order_relaxed) != port) continue;
      borrower_of(number) = 0;
      numbers_.give_back(number);
    }
  }

  // Once no core runs and all ports are closed. It leaves no buffer to take.
  std::size_t count_lost() {
    if (!is_ours_) return 0;
    std::size_t lost = numbers_.ever_used();
    for (const Cache& cache : caches_) lost -= cache.count;
    while (lost != 0 && numbers_.take_used()) --lost;
    return lost;
  }

 private:
  struct alignas(kCacheLine) Cache {
    std::size_t count = 0;
    std::array<std::uint32_t, kCachedPerCore> numbers;
  };

  static FileDescriptor make_file(std::size_t bytes) {
    constexpr const char* kFailure = "cannot make the XDP buffers";
    FileDescriptor file(checked(memfd_create("umem", MFD_CLOEXEC), kFailure));
    checked(ftruncate(file.get(), static_cast<off_t>(bytes)), kFailure);
    return file;
  }

  static std::uint32_t number_of(std::uint64_t address) { return address / kBufferBytes; }

  std::atomic_ref<std::uint8_t> borrower_of(std::uint32_t number) const {
    return std::atomic_ref(*borrowers_.at<std::uint8_t>(number));
  }

  FileDescriptor file_;
  FileDescriptor borrowers_file_;
  std::size_t buffers_;
  Mapping memory_;
  Mapping borrowers_;  // A byte for each buffer.
  std::atomic<bool> is_ours_ = false;
  NumberPool numbers_;
  std::vector<Cache> caches_;
};

}  // namespace flowshift
