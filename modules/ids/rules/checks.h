// What a rule asks of the bytes in one buffer.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "modules/ids/protocols/buffers.h"

namespace flowshift::ids {

class Regex;

constexpr std::size_t kMaxVariables = 16;

struct Bounds {
  std::uint32_t least = 0;
  std::uint32_t most = std::numeric_limits<std::uint32_t>::max();
  bool is_negated = false;

  bool admits(std::uint64_t value) const { return (least <= value && value <= most) != is_negated; }
};

// A constant, or the variable that an earlier `byte_extract` or `byte_math` has set.
struct Operand {
  std::int64_t constant = 0;
  std::optional<std::uint8_t> variable;

  friend bool operator==(const Operand&, const Operand&) = default;
};

struct Content {
  std::string bytes;
  bool nocase = false;
  bool is_negated = false;
  bool ends_data = false;
  // A later check is placed relative to it, so each occurrence is worth a try.
  bool retries = false;
  std::optional<Operand> offset;
  std::optional<Operand> depth;
  std::optional<Operand> distance;
  std::optional<Operand> within;
  // The part that `fast_pattern` names.
  std::optional<std::string> fast_pattern;

  bool is_relative() const { return distance || within; }
};

struct Pcre {
  std::shared_ptr<const Regex> regex;
  bool is_negated = false;
  bool is_relative = false;
  bool retries = false;
};

// Where a number lies in the buffer, and how it is written.
struct NumberField {
  Operand size;
  Operand offset;
  bool is_relative = false;
  bool is_little_endian = false;
  std::optional<unsigned> text_base;  // 0 if its prefix tells.
  std::uint64_t bitmask = 0;
  std::uint64_t multiplier = 1;
  std::uint64_t alignment = 1;
};

enum class Operator : std::uint8_t {
  kEqual,
  kLess,
  kGreater,
  kAtMost,
  kAtLeast,
  kAnd,
  kXor,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kShiftLeft,
  kShiftRight,
};

struct ByteTest {
  NumberField field;
  Operator comparison = Operator::kEqual;
  bool is_negated = false;
  Operand value;
};

struct ByteJump {
  enum class From : std::uint8_t { kField, kBeginning, kEnd };

  NumberField field;
  From from = From::kField;
  std::int64_t post_offset = 0;
};

// Also `byte_math`.
struct ByteExtract {
  NumberField field;
  Operator operation = Operator::kAdd;
  Operand value;
  std::uint8_t variable = 0;
};

struct IsDataAt {
  Operand position;
  bool is_relative = false;
  bool is_negated = false;
};

// `bsize` and `urilen`.
struct BufferSize {
  Bounds bounds;
};

// The checks after it see the decoded bytes.
struct Base64Decode {
  std::uint32_t size = 0;  // 0 for all.
  std::uint32_t offset = 0;
  bool is_relative = false;
};

using Check = std::variant<Content, Pcre, ByteTest, ByteJump, ByteExtract, IsDataAt, BufferSize,
                           Base64Decode>;

enum class Transform : std::uint8_t {
  kDotPrefix,
  kLowerCase,
  kUpperCase,
  kStripWhitespace,
  kCompressWhitespace,
  kHeaderLowerCase,
  kUrlDecode,
  kMd5,
  kSha1,
  kSha256,
};

// A buffer as a rule sees it.
struct View {
  BufferId buffer = BufferId::kPayload;
  std::vector<Transform> transforms;

  friend auto operator<=>(const View&, const View&) = default;
};

// The checks of one buffer, in order.
struct Clause {
  View view;
  std::vector<Check> checks;
};

}  // namespace flowshift::ids
