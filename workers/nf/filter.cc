#include "workers/nf/filter.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <algorithm>
#include <span>

#include "workers/nf/filter_program.h"
#include "workers/nf/plain_frame.h"

namespace flowshift {
namespace {

constexpr int kSnapLength = 262'144;
// libpcap's optimiser takes more than linear time.
constexpr std::size_t kMaxExpression = 4096;

bool jumps_back(const bpf_insn& instruction) {
  return instruction.code == (BPF_JMP | BPF_JA) && static_cast<std::int32_t>(instruction.k) < 0;
}

// Linux answers such loads from what it knows of a captured packet, such as its direction.
bool asks_the_kernel(const bpf_insn& instruction) {
  constexpr std::uint32_t kAncillaryData = 0xffff'f000;
  return BPF_CLASS(instruction.code) == BPF_LD && BPF_MODE(instruction.code) == BPF_ABS &&
         instruction.k >= kAncillaryData;
}

// Without a link layer, libpcap would take `ether[0]` for the first byte of the IP header.
bool indexes_link_layer(std::string expression) {
  std::erase_if(expression, [](char c) { return c == ' ' || c == '\t' || c == '\n'; });
  return expression.find("ether[") != std::string::npos ||
         expression.find("link[") != std::string::npos;
}

std::shared_ptr<const bpf_program> compile(const std::string& expression, int link_type,
                                           const ConfigPath& path) {
  if (expression.size() > kMaxExpression || expression.find('\0') != std::string::npos) {
    throw ConfigError(path, fmt::format("a filter is at most {} bytes of text", kMaxExpression));
  }
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> pcap(pcap_open_dead(link_type, kSnapLength),
                                                            pcap_close);
  const std::shared_ptr<bpf_program> program(new bpf_program{}, [](bpf_program* compiled) {
    pcap_freecode(compiled);
    delete compiled;
  });
  if (pcap_compile(pcap.get(), program.get(), expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0) {
    throw ConfigError(
        path, fmt::format("'{}' is not a pcap filter: {}", expression, pcap_geterr(pcap.get())));
  }
  if (std::ranges::any_of(std::span(program->bf_insns, program->bf_len), jumps_back)) {
    throw ConfigError(path, "'protochain' is not supported: its program has a loop");
  }
  if (std::ranges::any_of(std::span(program->bf_insns, program->bf_len), asks_the_kernel)) {
    throw ConfigError(
        path,
        "'ifindex' is not supported, and 'inbound' and 'outbound' work only in a firewall's rules");
  }
  return program;
}

// Null if the expression needs a link layer, or is wrong.
std::shared_ptr<const bpf_program> compile_for_ip(const std::string& expression) {
  if (indexes_link_layer(expression)) return nullptr;
  try {
    return compile(expression, DLT_RAW, {});
  } catch (const ConfigError&) {
    return nullptr;
  }
}

}  // namespace

Filter::Filter(const std::string& expression, const ConfigPath& path) {
  if (expression.empty()) return;
  program_ = compile_for_ip(expression);
  sees_link_layer_ = program_ == nullptr;
  if (sees_link_layer_) program_ = compile(expression, DLT_EN10MB, path);
}

bool Filter::matches(const Packet& packet) const {
  if (program_ == nullptr) return true;
  const unsigned skipped = sees_link_layer_ ? 0 : packet.layout.network_offset;
  const PlainFrame frame(packet, PlainFrame::Link::kKept);
  const std::span bytes = frame.bytes().subspan(skipped);
  // `len`, `less` and `greater` still mean the whole frame.
  return bpf_filter(program_->bf_insns, bytes.data(), packet.wire_length, bytes.size()) != 0;
}

FilterProgram::FilterProgram(const std::string& expression, const ConfigPath& path)
    : program_(compile(expression, DLT_EN10MB, path)) {}

bool FilterProgram::matches(std::span<const std::uint8_t> frame, std::uint32_t wire_length) const {
  return bpf_filter(program_->bf_insns, frame.data(), wire_length, frame.size()) != 0;
}

std::span<const bpf_insn> FilterProgram::instructions() const {
  return {program_->bf_insns, program_->bf_len};
}

}  // namespace flowshift
