#include "modules/firewall/address_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "modules/read_file.h"

namespace flowshift::firewall {
namespace {

constexpr std::size_t kMostEntries = 5'000'000;
constexpr std::size_t kLongestEntry = 100;

}  // namespace

AddressSet::AddressSet(const Setup& setup, const Argument& list) {
  for (const Argument& item : list.list()) {
    if (item.is_mapping()) {
      item.allow_only(std::array<std::string_view, 1>{"file"});
      read_lines(setup, item.required("file"),
                 [this](std::string_view line, std::size_t /*number*/) { add(line); });
      continue;
    }
    const std::string text = item.text();
    try {
      add(text);
    } catch (const std::invalid_argument& error) {
      item.refuse(error.what());
    }
  }
  ipv4_.build_index();
  ipv6_.build_index();
}

void AddressSet::add(std::string_view text) {
  if (ipv4_.size() + ipv6_.size() == kMostEntries)
    throw std::invalid_argument(fmt::format("a set has at most {} entries", kMostEntries));
  if (text.size() > kLongestEntry)
    throw std::invalid_argument("expected one address, prefix or range");
  std::string plain(text);
  const bool is_range = plain.find('-') != std::string::npos;
  if (is_range) std::erase_if(plain, [](char c) { return c == ' ' || c == '\t'; });
  PrefixSet ends;
  ends.add(std::string_view(plain).substr(0, plain.find('-')));
  if (is_range) ends.add(std::string_view(plain).substr(plain.find('-') + 1));

  const auto add_to = [&](auto& ranges, auto first, auto last) {
    if (first > last || (!ends.ipv4.empty() && !ends.ipv6.empty()))
      throw std::invalid_argument(fmt::format("'{}' is not a range from low to high", text));
    ranges.add({.first = first, .last = last});
  };
  if (!ends.ipv4.empty()) {
    const Prefix4& last = ends.ipv4.back();
    add_to(ipv4_, ends.ipv4.front().network.value(), last.network.value() | ~last.mask.value());
  } else {
    const Prefix6& last = ends.ipv6.back();
    add_to(ipv6_, number_of(ends.ipv6.front().network),
           number_of(last.network) | ~number_of(last.mask));
  }
}

template <typename Number>
void AddressSet::Ranges<Number>::build_index() {
  if (ranges_.empty()) return;
  std::ranges::sort(ranges_, {}, &Range::first);
  std::size_t last = 0;
  for (const Range& range : ranges_) {
    if (range.first > ranges_[last].last) ranges_[++last] = range;
    ranges_[last].last = std::max(ranges_[last].last, range.last);
  }
  ranges_.resize(last + 1);

  least_ = ranges_.front().first;
  most_ = ranges_.back().last;
  while ((most_ - least_) >> shift_ > ranges_.size()) ++shift_;
  const std::size_t slices = ((most_ - least_) >> shift_) + 1;
  for (std::uint32_t range = 0; starts_.size() < slices;) {
    while (ranges_[range].last - least_ < Number(starts_.size()) << shift_) ++range;
    starts_.push_back(range);
  }
  starts_.push_back(last);
}

}  // namespace flowshift::firewall
