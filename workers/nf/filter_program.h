#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "workers/nf/config.h"

struct bpf_insn;
struct bpf_program;

namespace flowshift {

// A pcap filter over Ethernet frames, for code that looks inside it. Unlike a Filter, it is exactly
// what tcpdump would run.
class FilterProgram {
 public:
  // Throws ConfigError.
  FilterProgram(const std::string& expression, const ConfigPath& path);

  bool matches(std::span<const std::uint8_t> frame, std::uint32_t wire_length) const;

  // Its jumps all lead forwards.
  std::span<const bpf_insn> instructions() const;

 private:
  std::shared_ptr<const bpf_program> program_;
};

}  // namespace flowshift
