#include "tests/smartnic/nfp_limits.h"

#include <bpf/libbpf.h>
#include <elf.h>
#include <gtest/gtest.h>

#include <cstring>
#include <string_view>

#include "smartnic/card.bpf.h"
#include "smartnic/nic.bpf.h"
#include "smartnic/xdp_nic.h"
#include "workers/nf/types.h"

namespace flowshift::nfp {
namespace {

using Program = std::vector<bpf_insn>;

constexpr std::size_t kLargestTable = 65'536;
constexpr std::size_t kMostBuckets = kMaxShards;

template <typename Item>
std::vector<Item> items_at(const std::uint8_t* start, std::size_t bytes) {
  std::vector<Item> items(bytes / sizeof(Item));
  std::memcpy(items.data(), start, bytes);
  return items;
}

// The XDP program of an object, with its references to maps marked as a loader would mark them.
Program program_in(std::span<const std::uint8_t> file) {
  const auto header = items_at<Elf64_Ehdr>(file.data(), sizeof(Elf64_Ehdr)).front();
  const auto sections =
      items_at<Elf64_Shdr>(&file[header.e_shoff], header.e_shnum * sizeof(Elf64_Shdr));
  const auto* names = reinterpret_cast<const char*>(&file[sections[header.e_shstrndx].sh_offset]);
  const auto section = [&](std::string_view name) {
    return *std::ranges::find(sections, name,
                              [&](const Elf64_Shdr& each) { return names + each.sh_name; });
  };
  Program program = items_at<bpf_insn>(&file[section("xdp").sh_offset], section("xdp").sh_size);
  const Elf64_Shdr references = section(".relxdp");
  for (const auto& each : items_at<Elf64_Rel>(&file[references.sh_offset], references.sh_size)) {
    bpf_insn& load = program.at(each.r_offset / sizeof(bpf_insn));
    load.src_reg = BPF_PSEUDO_MAP_FD;
    load.imm = static_cast<int>(ELF64_R_SYM(each.r_info));
  }
  return program;
}

std::vector<MapShape> maps_of(const bpf::Object& object) {
  std::vector<MapShape> shapes;
  bpf_map* map = nullptr;
  bpf_object__for_each_map(map, &object.get()) {
    shapes.push_back({.type = bpf_map__type(map),
                      .entries = bpf_map__max_entries(map),
                      .key_bytes = bpf_map__key_size(map),
                      .value_bytes = bpf_map__value_size(map),
                      .flags = bpf_map__map_flags(map)});
  }
  return shapes;
}

std::string text_of(const Faults& faults) {
  std::string text;
  for (const std::string& fault : faults) text += fault + "\n";
  return text;
}

TEST(NfpLimits, TheOffloadedProgramKeepsToThem) {
  static_assert(kMaxCores <= kQueues);
  EXPECT_EQ(text_of(check(program_in(bpf::kCardObject))), "");
  const auto maps =
      maps_of(XdpNic::open_object({.table = kLargestTable, .offload = true}, kMostBuckets));
  EXPECT_EQ(maps.size(), 4);
  EXPECT_EQ(text_of(check(maps)), "");
}

TEST(NfpLimits, TheNativeProgramsRedirectBreaksThem) {
  EXPECT_NE(text_of(check(program_in(bpf::kNicObject))).find("helper"), std::string::npos);
  EXPECT_EQ(text_of(check(maps_of(XdpNic::open_object({.table = 1}, 1)))), "map type\nmap type\n");
}

TEST(NfpLimits, FaultyMapsAreCaught) {
  const auto with = [](const MapShape& entries) {
    return text_of(check(std::vector<MapShape>{entries, {BPF_MAP_TYPE_ARRAY, 3}}));
  };
  EXPECT_EQ(with({BPF_MAP_TYPE_HASH, 1, 4, 4, BPF_F_NO_PREALLOC}), "map flags\n");
  EXPECT_EQ(with({BPF_MAP_TYPE_HASH, kMostEntries - 3, 8, 56}), "");
  EXPECT_EQ(with({BPF_MAP_TYPE_HASH, kMostEntries - 2}), "too many entries\n");
  EXPECT_EQ(with({BPF_MAP_TYPE_LRU_HASH, 1}), "map type\n");
  EXPECT_EQ(with({BPF_MAP_TYPE_HASH, 1, 57, 0}), "size of an entry\n");
  EXPECT_EQ(with({BPF_MAP_TYPE_HASH, 1, 12, 52}), "size of an entry\n");
}

constexpr bpf_insn op(int code, int target, int source = 0, int offset = 0, int constant = 0) {
  return {.code = static_cast<std::uint8_t>(code),
          .dst_reg = static_cast<std::uint8_t>(target),
          .src_reg = static_cast<std::uint8_t>(source),
          .off = static_cast<std::int16_t>(offset),
          .imm = constant};
}
constexpr bpf_insn with_constant(int operation, int target, int constant) {
  return op(BPF_ALU64 | operation, target, 0, 0, constant);
}
constexpr bpf_insn with_register(int operation, int target, int source) {
  return op(BPF_ALU64 | BPF_X | operation, target, source);
}
constexpr bpf_insn call(int helper) { return op(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }

constexpr int kLoad = BPF_LDX | BPF_MEM | BPF_W;
constexpr int kStore = BPF_STX | BPF_MEM | BPF_W;
constexpr int kAtomic = BPF_STX | BPF_ATOMIC | BPF_DW;

// What the seeds find in the registers.
constexpr int kValue = 0;
constexpr int kContext = 6;
constexpr int kFrame = 7;
constexpr int kWord = 8;
constexpr int kLong = 9;
constexpr int kStack = 10;

std::string faults_with(const Program& seed) {
  Program program{with_register(BPF_MOV, kContext, 1),
                  op(kLoad, kFrame, kContext, offsetof(xdp_md, data)),
                  op(kLoad, kWord, kFrame),
                  op(BPF_LDX | BPF_MEM | BPF_DW, kLong, kFrame),
                  op(BPF_LD | BPF_IMM | BPF_DW, 1, BPF_PSEUDO_MAP_FD, 0, 3),
                  op(0, 0),
                  with_register(BPF_MOV, 2, kStack),
                  with_constant(BPF_ADD, 2, -4),
                  call(BPF_FUNC_map_lookup_elem)};
  for (const bpf_insn& insn : seed) program.push_back(insn);
  program.push_back(op(BPF_JMP | BPF_EXIT, 0));
  return text_of(check(program));
}

TEST(NfpLimits, WhatIsJustWithinThemPasses) {
  EXPECT_EQ(faults_with({op(kStore, kStack, kWord, -512), op(kAtomic, kValue, kLong),
                         op(kLoad, 1, kValue, 8), with_register(BPF_MUL, 1, kWord),
                         with_constant(BPF_DIV, kWord, 10), with_register(BPF_ADD, kFrame, kWord),
                         op(kStore, kFrame, kWord),
                         op(kStore, kContext, kWord, offsetof(xdp_md, rx_queue_index)),
                         with_constant(BPF_MOV, 2, -84), call(BPF_FUNC_xdp_adjust_head)}),
            "");
}

TEST(NfpLimits, EachSeededFaultIsCaughtAlone) {
  const std::vector<std::pair<const char*, Program>> seeds{
      {"too many instructions", Program(kMostInstructions, with_constant(BPF_MOV, 1, 0))},
      {"helper", {call(BPF_FUNC_ktime_get_ns)}},
      {"helper", {call(BPF_FUNC_map_update_elem)}},
      {"subprogram", {op(BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL)}},
      {"loop", {op(BPF_JMP | BPF_JEQ, kWord, 0, -1)}},
      {"verdict", {with_constant(BPF_MOV, 0, XDP_REDIRECT)}},
      {"opcode", {with_constant(BPF_MOD, kWord, 3)}},
      {"opcode", {op(BPF_ALU | BPF_END | BPF_TO_LE, kWord, 0, 0, 16)}},
      {"opcode", {op(BPF_ALU64 | BPF_DIV, kWord, 0, 1, 3)}},
      {"opcode", {op(BPF_ST | BPF_MEM | BPF_W, kFrame)}},
      {"opcode", {op(kAtomic, kValue, kWord, 0, BPF_XCHG)}},
      {"stack too deep", {op(kStore, kStack, kWord, -516)}},
      {"read of the context", {op(kLoad, 1, kContext, offsetof(xdp_md, ingress_ifindex))}},
      {"write to the context", {op(kStore, kContext, kWord, offsetof(xdp_md, data_meta))}},
      {"store into a map", {op(kStore, kValue, kWord)}},
      {"atomic add outside a map", {op(kAtomic, kStack, kWord, -8)}},
      {"both read and counted", {op(kAtomic, kValue, kWord), op(kLoad, 1, kValue, 4)}},
      {"variable offset", {with_register(BPF_ADD, kValue, kWord), op(kLoad, 1, kValue)}},
      {"no single kind",
       {op(BPF_JMP | BPF_JEQ, kWord, 0, 1), with_register(BPF_MOV, kFrame, kValue),
        op(kLoad, 1, kFrame)}},
      {"store into a map",
       {op(BPF_STX | BPF_MEM | BPF_DW, kStack, kValue, -16),
        op(BPF_LDX | BPF_MEM | BPF_DW, 1, kStack, -16), op(kStore, 1, kWord)}},
      {"key not", {with_register(BPF_MOV, 2, kFrame), call(BPF_FUNC_map_lookup_elem)}},
      {"key not",
       {with_register(BPF_MOV, 2, kStack), with_constant(BPF_ADD, 2, -6),
        call(BPF_FUNC_map_lookup_elem)}},
      {"head room", {with_constant(BPF_MOV, 2, -85), call(BPF_FUNC_xdp_adjust_head)}},
      {"multiplication", {with_constant(BPF_MUL, kLong, 3)}},
      {"multiplication", {with_constant(BPF_MUL, kWord, -3)}},
      {"multiplication", {with_constant(BPF_ADD, kWord, 1), with_constant(BPF_MUL, kWord, 3)}},
      {"division beyond", {with_constant(BPF_DIV, kLong, 3)}},
      {"division by a variable", {with_register(BPF_DIV, kWord, kWord)}},
  };
  for (const auto& [fault, seed] : seeds) {
    const std::string found = faults_with(seed);
    EXPECT_TRUE(found.find(fault) != std::string::npos && std::ranges::count(found, '\n') == 1)
        << "wanted " << fault << ", found " << found;
  }
}

}  // namespace
}  // namespace flowshift::nfp
