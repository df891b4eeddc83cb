#include "workers/nf/filter_boxes.h"

#include <pcap/pcap.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

namespace flowshift::filter_boxes {
namespace {

constexpr Field kEtherType{.offset = offsetof(EthernetHeader, type), .size = sizeof(Be16)};

// What is known on one way through a program. Whatever is not understood is forgotten.
struct Path {
  Box box;
  std::vector<MaskedField> clear_bits;
  std::optional<MaskedField> accumulator;
  bool index_is_header_length = false;

  // Notes that the accumulator is within these bounds. False if it cannot be.
  bool narrow(std::int64_t least, std::int64_t most) {
    if (!accumulator) return true;
    const auto [field, mask] = *accumulator;
    auto range = std::ranges::find(box, field, &Range::field);
    if (range == box.end()) {
      range = box.insert(range, {.field = field, .least = 0, .most = field.largest()});
    }
    least = std::max<std::int64_t>(least, range->least);
    // The bits that the mask hides can only add to the field.
    most = std::min<std::int64_t>(most + (~mask & field.largest()), range->most);
    range->least = static_cast<std::uint32_t>(least);
    range->most = static_cast<std::uint32_t>(most);
    return least <= most;
  }

  // Whether the accumulator is sure to be `value`.
  bool equals(std::uint32_t value) const {
    if (!accumulator) return false;
    const auto [field, mask] = *accumulator;
    const auto range = std::ranges::find(box, field, &Range::field);
    const std::uint32_t hidden = ~mask & field.largest();
    const bool is_prefix = (hidden & (hidden + 1)) == 0;
    return is_prefix && range != box.end() && (range->least & mask) == value &&
           (range->most & mask) == value;
  }

  // Keeps only what is true on the other path too.
  void widen(const Path& other) {
    if (accumulator != other.accumulator) accumulator.reset();
    index_is_header_length = index_is_header_length && other.index_is_header_length;
    std::erase_if(clear_bits, [&](const MaskedField& bits) {
      return std::ranges::count(other.clear_bits, bits) == 0;
    });
    Box common;
    for (const Range& ours : box) {
      const auto theirs = std::ranges::find(other.box, ours.field, &Range::field);
      if (theirs == other.box.end()) continue;
      common.push_back({.field = ours.field,
                        .least = std::min(ours.least, theirs->least),
                        .most = std::max(ours.most, theirs->most)});
    }
    box = std::move(common);
  }
};

// `host` and `net` match ARP too, which never reaches a chain.
bool may_be_ip(const Box& box, Frames frames) {
  using namespace ether_type;
  const auto type = std::ranges::find(box, kEtherType, &Range::field);
  if (type == box.end() || type->contains(kIpv4) || type->contains(kIpv6)) return true;
  constexpr std::array kCarriers{kVlan, kQinQ, kLegacyQinQ, kMpls, kMplsMulticast, kPppoeSession};
  return frames == Frames::kTagged &&
         std::ranges::any_of(kCarriers, [&](std::uint16_t each) { return type->contains(each); });
}

// Follows every path through a program, an instruction at a time.
class Explorer {
 public:
  explicit Explorer(const FilterProgram& filter)
      : program_(filter.instructions()), arrivals_(program_.size() + 1) {}

  // The ways that end in a match, for the frames of a region.
  std::vector<Path> explore(const Region& region) {
    arrive(0, {.box = region.box, .clear_bits = region.clear_bits});
    for (std::size_t place = 0; place < program_.size(); ++place) {
      for (Path& path : std::exchange(arrivals_[place], {})) step(place, std::move(path));
    }
    return std::move(arrivals_.back());
  }

  bool may_reject() const { return may_reject_; }

 private:
  static constexpr std::int64_t kLargest = 0xffff'ffff;

  // Paths can multiply, so those past one for each instruction are merged.
  void arrive(std::size_t place, Path path) {
    std::vector<Path>& paths = arrivals_.at(place);
    if (paths.size() < program_.size()) {
      paths.push_back(std::move(path));
    } else {
      paths.back().widen(path);
    }
  }

  void step(std::size_t place, Path path) {
    const bpf_insn& instruction = program_[place];
    if (BPF_CLASS(instruction.code) == BPF_RET) {
      const bool rejects = instruction.code == (BPF_RET | BPF_K) && instruction.k == 0;
      may_reject_ = may_reject_ || rejects;
      if (!rejects) arrive(program_.size(), std::move(path));
    } else if (BPF_CLASS(instruction.code) == BPF_JMP) {
      jump(instruction, place + 1, std::move(path));
    } else {
      compute(instruction, path);
      arrive(place + 1, std::move(path));
    }
  }

  void jump(const bpf_insn& instruction, std::size_t next, Path path) {
    const std::int64_t k = instruction.k;
    Path otherwise = path;
    bool may_hold = true;
    bool may_fail = true;
    switch (instruction.code) {
      case BPF_JMP | BPF_JA:
        arrive(next + instruction.k, std::move(path));
        return;
      case BPF_JMP | BPF_JEQ | BPF_K:
        may_hold = path.narrow(k, k);
        may_fail = !otherwise.equals(instruction.k);
        break;
      case BPF_JMP | BPF_JSET | BPF_K:
        if (const auto& loaded = path.accumulator) {
          const MaskedField bits{.field = loaded->field, .mask = loaded->mask & instruction.k};
          may_hold = std::ranges::count(path.clear_bits, bits) == 0;
          if (may_hold) otherwise.clear_bits.push_back(bits);
        }
        break;
      case BPF_JMP | BPF_JGT | BPF_K:
        may_hold = path.narrow(k + 1, kLargest);
        may_fail = otherwise.narrow(0, k);
        break;
      case BPF_JMP | BPF_JGE | BPF_K:
        may_hold = path.narrow(k, kLargest);
        may_fail = otherwise.narrow(0, k - 1);
        break;
      default:
        break;
    }
    if (may_hold) arrive(next + instruction.jt, std::move(path));
    if (may_fail) arrive(next + instruction.jf, std::move(otherwise));
  }

  static void compute(const bpf_insn& instruction, Path& path) {
    const unsigned code = instruction.code;
    if (BPF_CLASS(code) == BPF_LD) {
      path.accumulator = load(instruction, path);
    } else if (code == (BPF_ALU | BPF_AND | BPF_K)) {
      if (path.accumulator) path.accumulator->mask &= instruction.k;
    } else if (BPF_CLASS(code) == BPF_LDX || code == (BPF_MISC | BPF_TAX)) {
      path.index_is_header_length =
          code == (BPF_LDX | BPF_B | BPF_MSH) && instruction.k == PlainFrame::kNetworkOffset;
    } else if (code != BPF_ST && code != BPF_STX) {
      path.accumulator.reset();
    }
  }

  static std::optional<MaskedField> load(const bpf_insn& instruction, const Path& path) {
    const unsigned mode = BPF_MODE(instruction.code);
    const bool is_behind_header = mode == BPF_IND && path.index_is_header_length;
    if ((mode != BPF_ABS && !is_behind_header) || !std::in_range<std::uint16_t>(instruction.k)) {
      return std::nullopt;
    }
    Field field{.offset = static_cast<std::uint16_t>(instruction.k),
                .size = 4,
                .is_behind_header = is_behind_header};
    if (BPF_SIZE(instruction.code) == BPF_H) field.size = 2;
    if (BPF_SIZE(instruction.code) == BPF_B) field.size = 1;
    return MaskedField{.field = field, .mask = field.largest()};
  }

  std::span<const bpf_insn> program_;
  // By instruction, and then those that end in a match.
  std::vector<std::vector<Path>> arrivals_;
  bool may_reject_ = false;
};

}  // namespace

std::vector<Region> regions_around(const FilterProgram& filter, Frames frames) {
  std::vector<Region> starts{{}};
  if (frames == Frames::kPlain) {
    const auto of_type = [](std::uint16_t type) {
      return Region{.box = {{.field = kEtherType, .least = type, .most = type}}};
    };
    starts = {of_type(ether_type::kIpv4), of_type(ether_type::kIpv6)};
  }
  std::vector<Region> regions;
  for (const Region& start : starts) {
    for (Path& path : Explorer(filter).explore(start)) {
      if (!may_be_ip(path.box, frames)) continue;
      regions.push_back({.box = std::move(path.box), .clear_bits = std::move(path.clear_bits)});
    }
  }
  return regions;
}

std::vector<Box> boxes_around(const FilterProgram& filter) {
  std::vector<Box> boxes;
  for (Path& path : Explorer(filter).explore({})) {
    if (may_be_ip(path.box, Frames::kPlain)) boxes.push_back(std::move(path.box));
  }
  return boxes;
}

bool covers(const FilterProgram& filter, const Region& region) {
  Explorer explorer(filter);
  explorer.explore(region);
  return !explorer.may_reject();
}

}  // namespace flowshift::filter_boxes
