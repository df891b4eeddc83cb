#pragma once

#include <charconv>
#include <cstddef>

#include "modules/ids/text.h"
#include "workers/base/reservation.h"

namespace flowshift::ids {

// One core's room for the text that it makes while it looks at a packet. What does not fit is cut
// off, so its size must allow for the longest input.
class TextBuilder {
 public:
  explicit TextBuilder(std::size_t capacity) : room_(capacity), text_(room_.data<char>()) {}

  std::size_t size() const { return size_; }
  Text since(std::size_t start) const { return {text_ + start, size_ - start}; }
  void cut_to(std::size_t size) { size_ = size; }

  void put(char c) {
    if (size_ < room_.size()) text_[size_++] = c;
  }
  void put(Text text) { size_ += text.copy(text_ + size_, room_.size() - size_); }
  void put_decimal(std::uint64_t number) {
    const auto [end, error] = std::to_chars(text_ + size_, text_ + room_.size(), number);
    if (error == std::errc()) size_ = end - text_;
  }
  // `digits` are the sixteen, in the letter case that is wanted.
  void put_hex(Text bytes, Text separator, Text digits = "0123456789abcdef") {
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      if (i != 0) put(separator);
      put(digits[byte_at(bytes, i) / 16]);
      put(digits[byte_at(bytes, i) % 16]);
    }
  }

  // What `write` puts.
  template <typename Writer>
  Text build(Writer write) {
    const std::size_t start = size_;
    write();
    return since(start);
  }

 private:
  Reservation room_;
  char* text_;
  std::size_t size_ = 0;
};

}  // namespace flowshift::ids
