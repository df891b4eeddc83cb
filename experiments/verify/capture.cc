#include "experiments/verify/capture.h"

#include "experiments/verify/dissector.h"
#include "experiments/verify/survey.h"
#include "workers/trace/capture_reader.h"
#include "workers/trace/trace_error.h"

namespace flowshift::verify {
namespace {

// Each packet of either capture may need a flow number of its own.
constexpr std::uint64_t kMaxPackets = kNoFlow / 2;

Survey survey(const std::string& path, const Filter& filter, std::vector<std::string>& warnings) {
  Survey result;
  const auto reader = CaptureReader::open(path);
  while (const auto record = reader->next()) {
    if (filter.accepts(*record)) result.add(*record);
  }
  if (result.packets > kMaxPackets)
    throw TraceError(path + ": too many packets; choose fewer than 2^31 with --filter");
  if (const auto warning = reader->warning()) warnings.push_back(*warning);
  return result;
}

// Stops at `count`, in case the file has grown since its survey.
std::vector<Packet> load(const std::string& path, const Filter& filter, std::size_t count,
                         Dissector dissector) {
  std::vector<Packet> packets;
  packets.reserve(count);
  const auto reader = CaptureReader::open(path);
  while (packets.size() < count) {
    const auto record = reader->next();
    if (!record) break;
    if (filter.accepts(*record)) packets.push_back(dissector.dissect(*record));
  }
  return packets;
}

}  // namespace

Captures read_captures(const std::string& in_path, const std::string& out_path,
                       const Filter& filter, std::optional<Matchers> matchers) {
  Captures captures;
  const Survey in = survey(in_path, filter, captures.warnings);
  const Survey out = survey(out_path, filter, captures.warnings);
  if (in.packets + out.packets == 0) captures.warnings.emplace_back("no packets to compare");

  captures.rules = agree_on_rules(in, out, matchers);
  captures.in = load(in_path, filter, in.packets, {captures.rules, captures.flows});
  captures.out = load(out_path, filter, out.packets, {captures.rules, captures.flows});
  return captures;
}

}  // namespace flowshift::verify
