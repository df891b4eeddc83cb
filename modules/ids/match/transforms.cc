#include "modules/ids/match/transforms.h"

#include "modules/ids/digest.h"
#include "modules/ids/protocols/uri.h"

namespace flowshift::ids {
namespace {

void put_transformed(Text text, Transform transform, TextBuilder& out) {
  const auto each = [&](auto put) {
    for (std::size_t i = 0; i < text.size(); ++i) put(text[i], i == 0 ? '\0' : text[i - 1]);
  };
  switch (transform) {
    case Transform::kDotPrefix:
      out.put('.');
      out.put(text);
      break;
    case Transform::kLowerCase:
      each([&](char c, char) { out.put(to_lower(c)); });
      break;
    case Transform::kUpperCase:
      each([&](char c, char) { out.put(to_upper(c)); });
      break;
    case Transform::kStripWhitespace:
      each([&](char c, char) {
        if (!is_space(c)) out.put(c);
      });
      break;
    case Transform::kCompressWhitespace:
      each([&](char c, char before) {
        if (!is_space(c) || !is_space(before)) out.put(c);
      });
      break;
    case Transform::kHeaderLowerCase:
      each([&, is_name = true](char c, char before) mutable {
        is_name = (is_name || before == '\n') && c != ':';
        out.put(is_name ? to_lower(c) : c);
      });
      break;
    case Transform::kUrlDecode:
      put_percent_decoded(text, ' ', out);
      break;
    case Transform::kMd5:
      out.put(as_text(md5_of(text)));
      break;
    case Transform::kSha1:
      out.put(as_text(sha1_of(text)));
      break;
    case Transform::kSha256:
      out.put(as_text(sha256_of(text)));
      break;
  }
}

}  // namespace

Text transformed(Text text, std::span<const Transform> transforms, TextBuilder& out) {
  for (const Transform transform : transforms) {
    text = out.build([&] { put_transformed(text, transform, out); });
  }
  return text;
}

Text base64_decoded(Text text, TextBuilder& out) {
  constexpr Text kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  return out.build([&] {
    unsigned bits = 0;
    unsigned count = 0;
    for (const char c : text) {
      if (is_space(c)) continue;
      const std::size_t value = kDigits.find(c);
      if (value == Text::npos) break;
      bits = bits << 6U | value;
      count += 6;
      if (count >= 8) out.put(static_cast<char>(bits >> (count -= 8)));
    }
  });
}

}  // namespace flowshift::ids
