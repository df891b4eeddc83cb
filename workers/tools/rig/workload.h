// What the benchmarks and the calibration put through an engine.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "workers/engine/shared_state.h"
#include "workers/tools/trace/generator.h"

namespace flowshift {

// The shortest Ethernet frame, without its check sequence.
using SmallFrame = std::array<std::uint8_t, 60>;

// `packets` frames, each of a flow drawn evenly, and every flow at least once.
inline std::vector<SmallFrame> uniform_frames(std::uint64_t flows, std::uint64_t packets) {
  Generator generator(
      {.packets = packets, .flows = flows, .zipf = 0, .frame_bytes = sizeof(SmallFrame)});
  std::vector<SmallFrame> frames;
  frames.reserve(packets);
  while (const auto record = generator.next()) {
    std::ranges::copy(record->frame, frames.emplace_back().begin());
  }
  return frames;
}

// As a subscriber sends it. The datagram loses its last bytes to the tags.
inline SmallFrame with_tags(const SmallFrame& frame, LineId line) {
  SmallFrame tagged;
  header_at<TaggedHeader>(tagged.data()) = {
      .outer = {.type = Be16{ether_type::kQinQ}, .control = Be16{line.outer}},
      .inner = {.type = Be16{ether_type::kVlan}, .control = Be16{line.inner}},
      .type = Be16{ether_type::kIpv4}};
  const std::span datagram = std::span(tagged).subspan(sizeof(TaggedHeader));
  std::copy_n(&frame[sizeof(EthernetHeader)], datagram.size(), datagram.begin());
  header_at<Ipv4Header>(datagram.data()).total_length =
      Be16{static_cast<std::uint16_t>(datagram.size())};
  return tagged;
}

// It translates every generated packet.
inline FunctionConfig nat_function(const std::string& addresses = "203.0.113.0/28") {
  return {.type = "nat",
          .arguments_json = R"({"inside": "10.0.0.0/8", "addresses": ")" + addresses + R"("})"};
}

inline Config one_chain(std::vector<FunctionConfig> functions, std::size_t cores = 1) {
  return {.cores = cores, .chains = {{.name = "edge", .functions = std::move(functions)}}};
}

// Shards dealt over the cores, each of which reads a queue, as under RSS.
inline Placement dealt_evenly(const Config& config) {
  Placement placement;
  for (std::size_t shard = 0; shard < config.shards; ++shard) {
    placement.routes.push_back({.owner = static_cast<CoreId>(shard % config.cores)});
  }
  for (const CoreId core : core_ids(config.cores)) placement.readers.push_back(core);
  return placement;
}

// Core 0 reads and owns everything, and core 1 runs `threshold` 256ths of the flows.
inline Placement offloading(const Config& config, std::uint16_t threshold) {
  return {
      .routes = std::vector(config.shards, ShardAssignment{.offloader = 1, .threshold = threshold}),
      .readers = {0}};
}

}  // namespace flowshift
