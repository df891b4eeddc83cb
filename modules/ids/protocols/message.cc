#include "modules/ids/protocols/message.h"

namespace flowshift::ids {
namespace {

constexpr std::size_t kLongestField = 2000;
constexpr std::size_t kMostRequestBytes = BufferPool::kLargest / 2;

void put_with_length(Text text, TextBuilder& out) {
  out.put(static_cast<char>(text.size() >> 8U));
  out.put(static_cast<char>(text.size()));
  out.put(text);
}

}  // namespace

void Message::summarise(TextBuilder& out) const {
  for (const BufferInfo& buffer : kBuffers) {
    const std::optional<Text> value = buffer.eve_key.empty() ? std::nullopt : first(buffer.id);
    if (!value) continue;
    out.put(static_cast<char>(buffer.id));
    put_with_length(value->substr(0, kLongestField), out);
  }
}

void Reading::remember_request() const {
  // Where answers do not pass, none would ever be forgotten.
  if (!hears_both_ends) buffers.clear(requests);
  TextBuilder& out = message.text;
  const Text summary = out.build([&] { message.summarise(out); });
  const Text record = out.build([&] { put_with_length(summary, out); });
  if (requests.size < kMostRequestBytes) buffers.append(requests, record);
}

void Reading::forget_request() const {
  if (!requests.empty()) buffers.erase(requests, 0, 2 + oldest_request().size());
}

}  // namespace flowshift::ids
