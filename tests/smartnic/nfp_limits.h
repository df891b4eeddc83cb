// What a Netronome NFP demands of an XDP program, beyond what the kernel's verifier does.
//
// The rules are those of the driver (Netronome/nfp-drv-kmods, src/bpf, June 2025), and the numbers
// those of the public firmware (Netronome/nic-firmware, June 2021). Where it cannot be sure, as of
// a loop or a subprogram, the checker refuses.
#pragma once

#include <linux/bpf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace flowshift::nfp {

constexpr std::size_t kMostEntries = 2'048'000;  // Of all maps together.
constexpr std::size_t kLongestKeyOrValue = 56;
constexpr std::size_t kLongestEntry = 64;
constexpr std::int64_t kStackBytes = 512;
// The card holds 2,560 instructions of its own, and only the driver can count them. Five for each
// of eBPF's is an estimate: most take one to three, and a load or a store up to about nine.
constexpr std::size_t kMostInstructions = 2560 / 5;
// A move of the frame's start within these always succeeds.
constexpr std::int64_t kHeadRoom = 84;
constexpr std::int64_t kLongestTrim = 46;
// A program that names a later queue leaves the choice to the firmware's RSS.
constexpr std::size_t kQueues = 64;

using Faults = std::vector<std::string>;

struct MapShape {
  bpf_map_type type;
  std::size_t entries;
  std::size_t key_bytes = 4;
  std::size_t value_bytes = 4;
  std::uint32_t flags = 0;
};

// As nfp_bpf_map_alloc().
inline Faults check(const std::vector<MapShape>& shapes) {
  const auto padded = [](std::size_t bytes) { return (bytes + 7) / 8 * 8; };
  Faults faults;
  std::size_t total = 0;
  for (const auto& [type, entries, key, value, flags] : shapes) {
    if (flags != 0) faults.emplace_back("map flags");
    total += entries;
    if (type != BPF_MAP_TYPE_HASH && type != BPF_MAP_TYPE_ARRAY) faults.emplace_back("map type");
    if (std::max(key, value) > kLongestKeyOrValue || padded(key) + padded(value) > kLongestEntry) {
      faults.emplace_back("size of an entry");
    }
  }
  if (total > kMostEntries) faults.emplace_back("too many entries");
  return faults;
}

// As instr_cb[] in jit.c. An offset makes a move or a division signed, which the JIT overlooks.
inline bool has_opcode(const bpf_insn& insn) {
  const unsigned operation = BPF_OP(insn.code);
  const unsigned mode = BPF_MODE(insn.code);
  switch (BPF_CLASS(insn.code)) {
    case BPF_ALU:
    case BPF_ALU64:
      if (operation == BPF_END) return insn.code == (BPF_ALU | BPF_END | BPF_TO_BE);
      return operation != BPF_MOD && operation < BPF_END && insn.off == 0;
    case BPF_JMP:
      return operation <= BPF_JSLE;
    case BPF_JMP32:
      return operation <= BPF_JSLE && operation != BPF_JA;
    case BPF_LD:
      return insn.code == (BPF_LD | BPF_IMM | BPF_DW) && insn.src_reg <= BPF_PSEUDO_MAP_FD;
    case BPF_LDX:
      return mode == BPF_MEM;
    case BPF_STX:
      return mode == BPF_MEM || (mode == BPF_ATOMIC && insn.imm == BPF_ADD);
    default:
      // BPF_ST is in the table, but nfp_verify_insn() notes no pointer for it, so mem_st() fails.
      return false;
  }
}

// Follows what each register holds, along all paths at once.
class Checker {
 public:
  explicit Checker(std::span<const bpf_insn> program)
      : program_(program), states_(program.size()) {}

  Faults run() {
    if (program_.size() > kMostInstructions) faults_.emplace_back("too many instructions");
    registers_[1] = {.kind = Kind::kContext};
    registers_[10] = {.kind = Kind::kStack, .constant = 0};
    go_to(0);
    for (at_ = 0; at_ < program_.size(); ++at_) {
      if (const std::optional<Registers>& state = states_[at_]) {
        registers_ = *state;
        step(program_[at_]);
      }
    }
    return faults_;
  }

 private:
  enum class Kind : std::uint8_t { kNumber, kContext, kStack, kFrame, kMap, kValue, kVaries };
  static constexpr std::uint64_t kAny = std::numeric_limits<std::uint64_t>::max();
  static constexpr std::uint64_t kWord = std::numeric_limits<std::uint32_t>::max();

  struct Content {
    Kind kind = Kind::kNumber;
    std::optional<std::int64_t> constant;  // Of a pointer, its offset.
    std::uint64_t most = kAny;
    int map = 0;
  };
  // The registers, and then the stack in slots of 8 bytes, where a compiler spills them.
  static constexpr std::size_t kRegisters = 16;
  using Registers = std::array<Content, kRegisters + kStackBytes / 8>;

  static Content number(std::int64_t value) {
    return {.constant = value, .most = static_cast<std::uint64_t>(value)};
  }

  static int bytes_of(const bpf_insn& insn) {
    return std::array{4, 2, 1, 8}[BPF_SIZE(insn.code) / BPF_H];
  }

  void require(bool holds, const char* fault) {
    if (!holds) faults_.push_back("instruction " + std::to_string(at_) + ": " + fault);
  }

  void go_to(std::size_t target) {
    require(target < states_.size(), "no exit");
    if (target >= states_.size()) return;
    std::optional<Registers>& state = states_[target];
    if (!state) state = registers_;
    for (std::size_t i = 0; i < registers_.size(); ++i) {
      Content& known = (*state)[i];
      const Content& next = registers_[i];
      if (known.kind != next.kind || known.map != next.map) known.kind = Kind::kVaries;
      if (known.constant != next.constant) known.constant.reset();
      known.most = std::max(known.most, next.most);
    }
  }

  void step(const bpf_insn& insn) {
    require(has_opcode(insn), "opcode");
    std::size_t next = at_ + 1;
    switch (BPF_CLASS(insn.code)) {
      case BPF_ALU:
      case BPF_ALU64:
        compute(insn);
        break;
      case BPF_LD:
        registers_[insn.dst_reg] =
            insn.src_reg != 0 ? Content{.kind = Kind::kMap, .map = insn.imm} : wide_constant();
        next += BPF_SIZE(insn.code) == BPF_DW ? 1 : 0;
        break;
      case BPF_LDX:
        load(insn);
        break;
      case BPF_ST:
      case BPF_STX:
        store(insn);
        break;
      default:
        if (!jump(insn)) return;
    }
    go_to(next);
  }

  Content wide_constant() const {
    const auto half = [&](std::size_t at) -> std::uint64_t {
      return at < program_.size() ? static_cast<std::uint32_t>(program_[at].imm) : 0;
    };
    return number(static_cast<std::int64_t>(half(at_ + 1) << 32U | half(at_)));
  }

  // Null unless the access is to the stack.
  Content* slot_of(const bpf_insn& insn, const Content& base) {
    const std::int64_t offset = base.constant.value_or(kStackBytes) + insn.off;
    if (base.kind != Kind::kStack || offset >= 0 || offset < -kStackBytes) return nullptr;
    return &registers_[kRegisters + (offset + kStackBytes) / 8];
  }

  // Whether the next instruction can follow.
  bool jump(const bpf_insn& insn) {
    const unsigned operation = BPF_OP(insn.code);
    if (operation == BPF_CALL) {
      call(insn);
    } else if (operation == BPF_EXIT) {
      const Content& verdict = registers_[0];
      require(verdict.constant != XDP_REDIRECT, "verdict");
    } else {
      require(insn.off >= 0, "loop");
      if (insn.off >= 0) go_to(at_ + 1 + insn.off);
    }
    return operation != BPF_EXIT && operation != BPF_JA;
  }

  // As nfp_bpf_check_helper_call(). The firmware has no update, delete or perf_event_output.
  void call(const bpf_insn& insn) {
    const Content& second = registers_[2];
    Content result;
    if (insn.src_reg != 0) {
      require(false, "subprogram");
    } else if (insn.imm == BPF_FUNC_map_lookup_elem) {
      require(second.kind == Kind::kStack && second.constant.value_or(1) % 4 == 0,
              "key not at a fixed, aligned place on the stack");
      result = {.kind = Kind::kValue, .constant = 0, .map = registers_[1].map};
    } else if (insn.imm == BPF_FUNC_xdp_adjust_head) {
      const auto move = static_cast<std::int32_t>(second.constant.value_or(kStackBytes));
      require(move >= -kHeadRoom && move <= kLongestTrim, "head room");
    } else {
      require(insn.imm == BPF_FUNC_xdp_adjust_tail || insn.imm == BPF_FUNC_get_prandom_u32,
              "helper");
    }
    std::fill_n(registers_.begin(), 6, Content{});
    registers_[0] = result;
  }

  // As nfp_bpf_check_alu().
  void compute(const bpf_insn& insn) {
    const unsigned operation = BPF_OP(insn.code);
    const bool is_wide = BPF_CLASS(insn.code) == BPF_ALU64;
    const bool is_immediate = BPF_SRC(insn.code) == BPF_K || operation == BPF_END;
    const std::int64_t immediate =
        is_wide ? std::int64_t{insn.imm} : static_cast<std::uint32_t>(insn.imm);
    const Content source = is_immediate ? number(immediate) : registers_[insn.src_reg];
    Content& target = registers_[insn.dst_reg];
    const bool fits = target.most <= kWord && source.most <= kWord;
    if (operation == BPF_MUL) require(fits, "multiplication beyond 32 bits");
    if (operation == BPF_DIV) {
      require(fits && insn.imm >= 0, "division beyond 32 bits");
      require(source.constant.has_value(), "division by a variable");
    }
    target = result_of(operation, target, source);
    if (!is_wide && operation != BPF_END && target.most > kWord) target = {.most = kWord};
  }

  static Content result_of(unsigned operation, Content left, const Content& right) {
    if (operation == BPF_MOV) return right;
    if (left.kind != Kind::kNumber && right.kind == Kind::kNumber &&
        (operation == BPF_ADD || operation == BPF_SUB)) {
      const std::int64_t sign = operation == BPF_ADD ? 1 : -1;
      left.constant = left.constant && right.constant
                          ? std::optional(*left.constant + sign * *right.constant)
                          : std::nullopt;
      return left;
    }
    const bool are_words = left.most <= kWord && right.most <= kWord;
    switch (operation) {
      case BPF_AND:
        return {.most = std::min(left.most, right.most)};
      case BPF_OR:
      case BPF_XOR:
        return {.most = are_words ? std::bit_ceil((left.most | right.most) + 1) - 1 : kAny};
      case BPF_ADD:
        return {.most = are_words ? left.most + right.most : kAny};
      case BPF_MUL:
        return {.most = are_words ? left.most * right.most : kAny};
      case BPF_DIV:
        return {.most = left.most};
      case BPF_RSH:
        return {.most = left.most >> static_cast<std::uint64_t>(right.constant.value_or(0)) % 64};
      default:
        return {};
    }
  }

  void load(const bpf_insn& insn) {
    const Content base = registers_[insn.src_reg];
    access(insn, base);
    registers_[insn.dst_reg] = {.most = kAny >> static_cast<unsigned>(64 - 8 * bytes_of(insn))};
    if (const Content* slot = slot_of(insn, base); slot != nullptr && bytes_of(insn) == 8)
      registers_[insn.dst_reg] = *slot;
    if (base.kind != Kind::kContext) return;
    require(insn.off == offsetof(xdp_md, data) || insn.off == offsetof(xdp_md, data_end),
            "read of the context");
    registers_[insn.dst_reg] = {.kind = Kind::kFrame};
  }

  void store(const bpf_insn& insn) {
    const Content& base = registers_[insn.dst_reg];
    access(insn, base);
    if (Content* slot = slot_of(insn, base))
      *slot = bytes_of(insn) == 8 ? registers_[insn.src_reg] : Content{};
    if (BPF_MODE(insn.code) == BPF_ATOMIC) {
      require(base.kind == Kind::kValue, "atomic add outside a map");
    } else if (base.kind == Kind::kContext) {
      require(insn.off == offsetof(xdp_md, rx_queue_index), "write to the context");
    } else {
      require(base.kind != Kind::kValue, "store into a map");
    }
  }

  // As nfp_bpf_check_ptr().
  void access(const bpf_insn& insn, const Content& base) {
    require(base.kind != Kind::kVaries && base.kind != Kind::kNumber && base.kind != Kind::kMap,
            "pointer of no single kind");
    if (base.kind != Kind::kStack && base.kind != Kind::kValue) return;
    require(base.constant.has_value(), "variable offset");
    const std::int64_t offset = base.constant.value_or(0) + insn.off;
    if (base.kind == Kind::kStack) {
      require(offset >= -kStackBytes, "stack too deep");
      return;
    }
    // The card keeps its counters in another byte order.
    const bool counts = BPF_MODE(insn.code) == BPF_ATOMIC;
    for (std::int64_t word = offset / 4; 4 * word < offset + bytes_of(insn); ++word) {
      require(is_counter_.try_emplace({base.map, word}, counts).first->second == counts,
              "word both read and counted in");
    }
  }

  std::span<const bpf_insn> program_;
  std::vector<std::optional<Registers>> states_;
  std::size_t at_ = 0;
  Registers registers_;
  std::map<std::pair<int, std::int64_t>, bool> is_counter_;  // By map and word.
  Faults faults_;
};

inline Faults check(std::span<const bpf_insn> program) { return Checker(program).run(); }

}  // namespace flowshift::nfp
