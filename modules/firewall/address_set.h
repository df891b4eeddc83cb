#pragma once

#include <cstdint>
#include <vector>

#include "workers/nf/setup.h"

namespace flowshift::firewall {

// Any number of addresses, prefixes and ranges. A lookup takes about the same time for all sizes.
class AddressSet {
 public:
  // Each item of `list` is one of those, or `file: NAME` with one on each line.
  AddressSet(const Setup& setup, const Argument& list);

  bool contains(Be32 address) const { return ipv4_.contains(address.value()); }
  bool contains(const Ipv6Address& address) const { return ipv6_.contains(number_of(address)); }

 private:
  __extension__ using Number6 = unsigned __int128;

  // Sorted ranges, and where those of each slice of their span begin.
  template <typename Number>
  class Ranges {
   public:
    struct Range {
      Number first;
      Number last;
    };

    void add(Range range) { ranges_.push_back(range); }
    std::size_t size() const { return ranges_.size(); }
    void build_index();

    bool contains(Number number) const {
      if (ranges_.empty() || number < least_ || number > most_) return false;
      const std::size_t slice = (number - least_) >> shift_;
      const auto found = std::ranges::lower_bound(
          &ranges_[starts_[slice]], &ranges_[starts_[slice + 1]], number, {}, &Range::last);
      return found->first <= number;
    }

   private:
    std::vector<Range> ranges_;
    std::vector<std::uint32_t> starts_;  // The first range that does not end before the slice.
    Number least_ = 0;
    Number most_ = 0;
    unsigned shift_ = 0;
  };

  static Number6 number_of(const Ipv6Address& address) {
    return Number6{address.high.value()} << 64U | address.low.value();
  }

  void add(std::string_view text);

  Ranges<std::uint32_t> ipv4_;
  Ranges<Number6> ipv6_;
};

}  // namespace flowshift::firewall
