#include "workers/engine/chain/filter.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

namespace flowshift {
namespace {

constexpr int kSnapLength = 262'144;
// libpcap's optimiser takes more than linear time.
constexpr std::size_t kMaxExpression = 4096;

// Null, with `error` set, if the expression does not compile for that link type.
std::shared_ptr<const bpf_program> compile(const std::string& expression, int link_type,
                                           std::string& error) {
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> pcap(pcap_open_dead(link_type, kSnapLength),
                                                            pcap_close);
  bpf_program code{};
  if (pcap_compile(pcap.get(), &code, expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0) {
    error = pcap_geterr(pcap.get());
    return nullptr;
  }
  return {new bpf_program(code), [](bpf_program* program) {
            pcap_freecode(program);
            delete program;
          }};
}

}  // namespace

Filter::Filter(const std::string& expression, const ConfigPath& path) {
  if (expression.empty()) return;
  if (expression.size() > kMaxExpression || expression.find('\0') != std::string::npos) {
    throw ConfigError(path, fmt::format("a filter is at most {} bytes of text", kMaxExpression));
  }
  std::string error;
  program_ = compile(expression, DLT_RAW, error);
  sees_link_layer_ = program_ == nullptr;
  if (sees_link_layer_) program_ = compile(expression, DLT_EN10MB, error);
  if (program_ == nullptr) {
    throw ConfigError(path, fmt::format("'{}' is not a pcap filter: {}", expression, error));
  }
}

bool Filter::matches(const Packet& packet) const {
  if (program_ == nullptr) return true;
  const unsigned skipped = sees_link_layer_ ? 0 : packet.layout.network_offset;
  // `len`, `less` and `greater` still mean the whole frame.
  return bpf_filter(program_->bf_insns, packet.data + skipped, packet.wire_length,
                    packet.length - skipped) != 0;
}

}  // namespace flowshift
