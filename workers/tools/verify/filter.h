#pragma once

#include <pcap/pcap.h>

#include <memory>
#include <string>

#include "workers/trace/record.h"

namespace flowshift::verify {

// A pcap filter. Unless it asks about the link layer, it sees IP packets without their tags, so
// that `tcp` selects the same packets on both sides of a device that adds one.
class Filter {
 public:
  // An empty expression accepts everything. Throws std::invalid_argument.
  explicit Filter(const std::string& expression);

  bool accepts(const Record& record) const;

 private:
  std::shared_ptr<const bpf_program> for_frames_;
  std::shared_ptr<const bpf_program> for_ip_;
};

}  // namespace flowshift::verify
