// Builds capture files byte by byte. It shares no code with the readers that it tests.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <string>
#include <vector>

#include "workers/trace/trace_sequence.h"

namespace flowshift::test {

using Bytes = std::string;

constexpr std::uint64_t kSecond = 1'000'000'000;

inline Bytes bytes(std::initializer_list<std::uint8_t> values) {
  return {values.begin(), values.end()};
}

inline Bytes integer(std::uint64_t value, int size, std::endian order) {
  Bytes out;
  for (int i = 0; i < size; ++i) out += static_cast<char>(value >> (8 * i));
  if (order == std::endian::big) std::ranges::reverse(out);
  return out;
}

inline Bytes ethernet(std::uint16_t type, const Bytes& payload) {
  return bytes({2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1}) + integer(type, 2, std::endian::big) + payload;
}

struct Packet {
  Bytes frame = Bytes(60, 'x');
  std::uint64_t timestamp_ns = 0;
  std::uint32_t wire_length = frame.size();

  friend bool operator==(const Packet&, const Packet&) = default;
  friend std::ostream& operator<<(std::ostream& out, const Packet& packet) {
    return out << packet.frame.size() << " of " << packet.wire_length << " bytes at "
               << packet.timestamp_ns << ": " << testing::PrintToString(packet.frame.substr(0, 40));
  }
};

struct Pcap {
  std::uint32_t link_type = 1;
  std::endian order = std::endian::little;
  bool nanoseconds = true;

  Bytes u32(std::uint64_t value) const { return integer(value, 4, order); }

  Bytes operator()(const std::vector<Packet>& packets) const {
    Bytes out = u32(nanoseconds ? 0xa1b23c4d : 0xa1b2c3d4) + integer(2, 2, order) +
                integer(4, 2, order) + u32(0) + u32(0) + u32(65535) + u32(link_type);
    for (const auto& [frame, ns, wire_length] : packets) {
      out += u32(ns / kSecond) + u32(ns % kSecond / (nanoseconds ? 1 : 1000)) + u32(frame.size()) +
             u32(wire_length) + frame;
    }
    return out;
  }
};

struct Pcapng {
  std::endian order = std::endian::little;

  static Bytes padded(const Bytes& data) { return data + Bytes(-data.size() % 4, '\0'); }
  Bytes u16(std::uint64_t value) const { return integer(value, 2, order); }
  Bytes u32(std::uint64_t value) const { return integer(value, 4, order); }
  Bytes u64(std::uint64_t value) const { return integer(value, 8, order); }

  Bytes block(std::uint32_t type, const Bytes& body) const {
    const Bytes length = u32(12 + padded(body).size());
    return u32(type) + length + padded(body) + length;
  }
  Bytes option(std::uint16_t code, const Bytes& value) const {
    return u16(code) + u16(value.size()) + padded(value);
  }
  Bytes section(std::uint16_t major = 1) const {
    return block(0x0a0d0d0a, u32(0x1a2b3c4d) + u16(major) + u16(0) + u64(-1));
  }
  Bytes interface(std::uint16_t link_type, const Bytes& options = "", int snap_length = 0) const {
    return block(1, u16(link_type) + u16(0) + u32(snap_length) + options);
  }
  Bytes timed(std::uint64_t ticks, const Bytes& frame) const {
    return u32(ticks >> 32) + u32(ticks) + u32(frame.size()) + u32(frame.size()) + padded(frame);
  }
  Bytes enhanced(std::uint32_t id, std::uint64_t ticks, const Bytes& frame) const {
    return block(6, u32(id) + timed(ticks, frame) + option(1, "a comment"));
  }
  Bytes obsolete(std::uint16_t id, std::uint64_t ticks, const Bytes& frame) const {
    return block(2, u16(id) + u16(7) + timed(ticks, frame));
  }
  Bytes simple(std::uint32_t wire_length, const Bytes& frame) const {
    return block(3, u32(wire_length) + frame);
  }
};

inline Bytes gzip(Bytes plain) {
  z_stream stream{};
  deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  Bytes out(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

// Everything that a TraceSequence said.
struct Replay {
  std::vector<Packet> packets;
  std::vector<std::uint64_t> offsets_ns;
  std::vector<double> progress;
  std::vector<std::string> warnings;
};

inline Replay replay(const std::vector<std::string>& paths, std::uint64_t loops = 1) {
  Replay result;
  TraceSequence trace(paths, loops, [&](std::string text) { result.warnings.push_back(text); });
  while (const auto record = trace.next()) {
    result.packets.push_back({.frame = Bytes(record->frame.begin(), record->frame.end()),
                              .timestamp_ns = record->timestamp_ns,
                              .wire_length = record->wire_length});
    result.offsets_ns.push_back(trace.offset_ns());
    result.progress.push_back(trace.progress().value());
  }
  result.progress.push_back(trace.progress().value());
  return result;
}

// Gives each test a directory for its files.
class CaptureTest : public testing::Test {
 protected:
  CaptureTest() { EXPECT_NE(mkdtemp(directory_.data()), nullptr); }
  ~CaptureTest() override { std::filesystem::remove_all(directory_); }

  std::string path(const std::string& name) const { return directory_ + "/" + name; }

  std::string save(const Bytes& content, const std::string& name = "capture") const {
    std::filesystem::remove(path(name));  // Overwriting makes some file systems flush to disk.
    std::ofstream(path(name), std::ios::binary) << content;
    return path(name);
  }

  Replay read(const Bytes& content) const { return replay({save(content)}); }

 private:
  std::string directory_ = testing::TempDir() + "flowshift-XXXXXX";
};

}  // namespace flowshift::test
