#include "workers/tools/verify/filter.h"

#include <fmt/core.h>

#include <stdexcept>

#include "workers/tools/verify/layers.h"

namespace flowshift::verify {
namespace {

// Null, with `error` set, if the expression makes no sense for that link type.
std::shared_ptr<const bpf_program> compile(const std::string& expression, int link_type,
                                           std::string& error) {
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> pcap(
      pcap_open_dead(link_type, kMaxCapturedBytes), pcap_close);
  bpf_program code{};
  if (pcap_compile(pcap.get(), &code, expression.c_str(), 0, PCAP_NETMASK_UNKNOWN) != 0) {
    error = pcap_geterr(pcap.get());
    return nullptr;
  }
  return {new bpf_program(code), [](bpf_program* program) {
            pcap_freecode(program);
            delete program;
          }};
}

bool run(const bpf_program& program, Bytes bytes, std::size_t wire_length) {
  return bpf_filter(program.bf_insns, bytes.data(), wire_length, bytes.size()) != 0;
}

}  // namespace

Filter::Filter(const std::string& expression) {
  if (expression.empty()) return;
  std::string error;
  for_frames_ = compile(expression, DLT_EN10MB, error);
  if (for_frames_ == nullptr) {
    throw std::invalid_argument(
        fmt::format("--filter: '{}' is not a pcap filter: {}", expression, error));
  }
  for_ip_ = compile(expression, DLT_RAW, error);
}

bool Filter::accepts(const Record& record) const {
  if (for_frames_ == nullptr) return true;
  const Datagram datagram = outer_datagram(record);
  if (for_ip_ != nullptr && datagram.network != Network::kOther)
    return run(*for_ip_, datagram.bytes, datagram.length);
  return run(*for_frames_, record.frame, record.wire_length);
}

}  // namespace flowshift::verify
