#pragma once

#include <linux/bpf.h>

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace flowshift {

// Writes an eBPF program, so that running one needs neither a compiler nor a loader library. An
// operand is a Register or a constant; `operation`, `condition` and `size` are linux/bpf.h's.
class Assembler {
 public:
  struct Register {
    std::uint8_t number;
  };

  // A place further on. Jumps to it are completed when it is bound.
  struct Label {
    std::vector<std::size_t> jumps;
  };

  template <typename Operand>
  void compute(unsigned operation, Register target, Operand operand) {
    emit(BPF_ALU64 | operation, target, operand);
  }
  template <typename Operand>
  void move(Register target, Operand operand) {
    compute(BPF_MOV, target, operand);
  }
  void from_big_endian(Register target, std::int32_t bits) {
    add(BPF_ALU | BPF_END | BPF_TO_BE, target, {}, 0, bits);
  }

  void load(unsigned size, Register target, Register base, std::ptrdiff_t offset) {
    add(BPF_LDX | BPF_MEM | size, target, base, offset, 0);
  }
  void store(unsigned size, Register base, std::ptrdiff_t offset, Register value) {
    add(BPF_STX | BPF_MEM | size, base, value, offset, 0);
  }
  void add_atomically(Register base, std::ptrdiff_t offset, Register value) {
    add(BPF_STX | BPF_ATOMIC | BPF_DW, base, value, offset, BPF_ADD);
  }
  void load_map(Register target, int descriptor) {
    add(BPF_LD | BPF_IMM | BPF_DW, target, {BPF_PSEUDO_MAP_FD}, 0, descriptor);
    add(0, {}, {}, 0, 0);  // The upper half of the constant.
  }

  // Reads a big-endian field into register 0, from the packet whose context is in register 6.
  // Registers 1 to 5 are lost.
  void load_packet(unsigned size, std::int32_t offset) {
    add(BPF_LD | BPF_ABS | size, {}, {}, 0, offset);
  }
  void load_packet(unsigned size, Register offset) {
    add(BPF_LD | BPF_IND | size, {}, offset, 0, 0);
  }

  template <typename Operand>
  void jump_if(Register left, unsigned condition, Operand right, Label& label) {
    label.jumps.push_back(program_.size());
    emit(BPF_JMP | condition, left, right);
  }
  void jump(Label& label) { jump_if({}, BPF_JA, 0, label); }
  void bind(const Label& label) {
    for (const std::size_t jump : label.jumps) {
      program_[jump].off = static_cast<std::int16_t>(program_.size() - jump - 1);
    }
  }
  void call(bpf_func_id helper) { add(BPF_JMP | BPF_CALL, {}, {}, 0, helper); }
  void exit() { add(BPF_JMP | BPF_EXIT, {}, {}, 0, 0); }

  std::vector<bpf_insn> finish() { return std::move(program_); }

 private:
  void emit(unsigned code, Register target, Register source) {
    add(code | BPF_X, target, source, 0, 0);
  }
  void emit(unsigned code, Register target, std::int32_t constant) {
    add(code | BPF_K, target, {}, 0, constant);
  }
  void add(unsigned code, Register target, Register source, std::ptrdiff_t offset,
           std::int32_t constant) {
    program_.push_back({.code = static_cast<std::uint8_t>(code),
                        .dst_reg = target.number,
                        .src_reg = source.number,
                        .off = static_cast<std::int16_t>(offset),
                        .imm = constant});
  }

  std::vector<bpf_insn> program_;
};

}  // namespace flowshift
