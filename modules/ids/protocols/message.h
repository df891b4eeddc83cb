// What the readers of HTTP, TLS and DNS hand to the rules.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "modules/ids/budget.h"
#include "modules/ids/protocols/buffers.h"
#include "modules/ids/stream/buffer_pool.h"
#include "modules/ids/text_builder.h"

namespace flowshift::ids {

// One request or response, as far as it has come. Each core has one, which readers fill in turn.
class Message {
 public:
  Message() : text(kTextSize) { values_.reserve(kMostValues); }

  void reset(App its_app, Stage its_stage) {
    app = its_app;
    stage = its_stage;
    is_complete = false;
    starts_over = false;
    is_due = true;
    fresh = 0;
    body_base = 0;
    request = {};
    first_ = {};
    values_.clear();
    text.cut_to(0);
  }

  void add(BufferId id, Text value) {
    if (values_.size() == kMostValues) return;
    const auto index = static_cast<std::size_t>(id);
    values_.push_back({.text = value});
    (first_[index] == 0 ? first_[index] : values_[last_[index] - 1].next) = values_.size();
    last_[index] = values_.size();
  }

  // For a buffer that has been added.
  void replace(BufferId id, Text value) {
    values_[first_[static_cast<std::size_t>(id)] - 1].text = value;
  }

  std::optional<Text> first(BufferId id) const {
    const std::size_t number = first_[static_cast<std::size_t>(id)];
    return number == 0 ? std::nullopt : std::optional(values_[number - 1].text);
  }
  template <typename Predicate>
  bool any_of(BufferId id, Predicate holds) const {
    for (std::size_t number = first_[static_cast<std::size_t>(id)]; number != 0;) {
      if (holds(values_[number - 1].text)) return true;
      number = values_[number - 1].next;
    }
    return false;
  }

  // Puts the fields that an alert shows; see for_each_field().
  void summarise(TextBuilder& out) const;

  App app = App::kUnknown;
  Stage stage = Stage::kNone;
  bool is_complete = false;
  // It replaces what has been shown of it, as a second TLS hello does.
  bool starts_over = false;
  // False while a body is still gathering. Then only rules that drop or pass are confirmed.
  bool is_due = true;
  // How many bytes at the end of the payload and of the body have not been shown before.
  std::size_t fresh = 0;
  // How much of the body came before the part that is here.
  std::size_t body_base = 0;
  // The summary of what this answers.
  Text request;
  // Room for the buffers that are not a part of the message as it was sent.
  TextBuilder text;

 private:
  // A head of 32 KiB is put into at most eight buffers, and one DNS name may take 255 bytes.
  static constexpr std::size_t kTextSize = std::size_t{1} << 20U;
  static constexpr std::size_t kMostValues = 4096;

  struct Value {
    Text text;
    std::uint16_t next;
  };

  std::vector<Value> values_;
  // Places in `values_`, from 1.
  std::array<std::uint16_t, kBufferCount> first_{};
  std::array<std::uint16_t, kBufferCount> last_{};
};

// Calls `visitor` with the BufferId and the text of each field in a summary.
template <typename Visitor>
void for_each_field(Text summary, Visitor visitor) {
  while (summary.size() >= 3) {
    const auto id = static_cast<BufferId>(byte_at(take(summary, 1), 0));
    const std::size_t length = big_endian(take(summary, 2));
    visitor(id, take(summary, length));
  }
}

// What a reader could not show to the rules.
enum class SkipReason : std::uint8_t {
  kNoMemory,
  kOversized,
  kMalformed,
  kUnknownCoding,
  kPastBodyLimit,  // In bytes.
  kOverBudget,
};

class MessageSink {
 public:
  virtual void inspect(const Message& message) = 0;
  virtual void note(SkipReason what, std::size_t count) = 0;

 protected:
  ~MessageSink() = default;
};

// What a reader needs besides its own state.
struct Reading {
  Role sender;
  // Summaries of the requests that wait for an answer, each behind its length. Both directions of a
  // flow share it.
  Buffer& requests;
  bool hears_both_ends;
  const BufferSet& wanted;
  std::size_t body_limit;  // 0 if no rule looks at a body.
  bool shows_each_piece;   // Of a body, since a rule may drop the packet.
  Buffers& buffers;
  Message& message;
  MessageSink& sink;
  Budget& budget;

  void remember_request() const;
  Text oldest_request() const { return oldest_in(buffers.text(requests)); }
  void forget_request() const;
  static Text oldest_in(Text requests) {
    const std::size_t length = big_endian(take(requests, 2));
    return requests.substr(0, length);
  }
};

// Where a reader is after some bytes.
enum class ReaderPlace : std::uint8_t {
  kInMessage,
  kBetweenMessages,
  kEncrypted,  // All of those bytes were encrypted.
  kLost,       // Its state is clear, and the protocol must be found again.
  kSwitched,   // As kLost, but for both directions.
};

}  // namespace flowshift::ids
