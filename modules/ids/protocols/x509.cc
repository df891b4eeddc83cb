#include "modules/ids/protocols/x509.h"

#include <utility>

#include "modules/ids/digest.h"

namespace flowshift::ids {
namespace {

constexpr std::uint8_t kVersionTag = 0xa0;
constexpr std::uint8_t kExtensionsTag = 0xa3;
constexpr std::uint8_t kDnsNameTag = 0x82;
constexpr Text kSubjectAltNameId = "\x55\x1d\x11";

constexpr auto kAttributeNames = std::to_array<std::pair<Text, Text>>({
    {"\x55\x04\x03", "CN"},
    {"\x55\x04\x06", "C"},
    {"\x55\x04\x07", "L"},
    {"\x55\x04\x08", "ST"},
    {"\x55\x04\x0a", "O"},
    {"\x55\x04\x0b", "OU"},
    {"\x55\x04\x04", "surname"},
    {"\x55\x04\x05", "serialNumber"},
    {"\x55\x04\x09", "streetAddress"},
    {"\x55\x04\x0c", "title"},
    {"\x55\x04\x0d", "description"},
    {"\x55\x04\x0f", "businessCategory"},
    {"\x55\x04\x11", "postalCode"},
    {"\x55\x04\x29", "name"},
    {"\x55\x04\x2a", "givenName"},
    {"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01", "Email"},
    {"\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x19", "DC"},
});

struct DerElement {
  std::uint8_t tag = 0;  // 0 if it is missing or cut off.
  Text content;
};

DerElement take_der(Text& rest) {
  if (rest.size() >= 2) {
    const std::uint8_t tag = byte_at(take(rest, 1), 0);
    std::size_t length = byte_at(take(rest, 1), 0);
    if (length >= 0x80) length = big_endian(take(rest, length - 0x80));
    if (length <= rest.size()) return {.tag = tag, .content = take(rest, length)};
  }
  rest = {};
  return {};
}

void put_attribute_name(Text id, TextBuilder& out) {
  const auto* known = std::ranges::find(kAttributeNames, id, &std::pair<Text, Text>::first);
  if (known != kAttributeNames.end()) {
    out.put(known->second);
    return;
  }
  out.put("OID(");
  std::uint64_t number = 0;
  for (bool is_first = true; const std::uint8_t byte : id) {
    number = number << 7U | (byte & 0x7fU);
    if ((byte & 0x80U) != 0) continue;
    // The first number holds two.
    if (std::exchange(is_first, false)) {
      const std::uint64_t root = std::min<std::uint64_t>(number / 40, 2);
      out.put_decimal(root);
      number -= 40 * root;
    }
    out.put('.');
    out.put_decimal(std::exchange(number, 0));
  }
  out.put(')');
}

// As "C=NL, O=Example, CN=example.com".
Text distinguished_name(Text sets, TextBuilder& out) {
  return out.build([&] {
    for (Text separator; !sets.empty(); separator = ", ") {
      for (Text set = take_der(sets).content; !set.empty(); separator = " + ") {
        Text attribute = take_der(set).content;
        out.put(separator);
        put_attribute_name(take_der(attribute).content, out);
        out.put('=');
        out.put(take_der(attribute).content);
      }
    }
  });
}

void add_alt_names(Text tagged, Message& message) {
  for (Text extensions = take_der(tagged).content; !extensions.empty();) {
    Text extension = take_der(extensions).content;
    if (take_der(extension).content != kSubjectAltNameId) continue;
    Text value;
    while (!extension.empty()) value = take_der(extension).content;
    for (Text names = take_der(value).content; !names.empty();) {
      const DerElement name = take_der(names);
      if (name.tag == kDnsNameTag) message.add(BufferId::kSubjectAltName, name.content);
    }
  }
}

}  // namespace

bool read_certificate(Text der, Message& message) {
  TextBuilder& out = message.text;
  message.add(BufferId::kFingerprint, out.build([&] { out.put_hex(as_text(sha1_of(der)), ":"); }));
  Text certificate = take_der(der).content;
  Text fields = take_der(certificate).content;
  DerElement serial = take_der(fields);
  if (serial.tag == kVersionTag) serial = take_der(fields);
  take_der(fields);  // The signature's algorithm.
  const DerElement issuer = take_der(fields);
  take_der(fields);  // The validity.
  const DerElement subject = take_der(fields);
  if (subject.tag == 0) return false;

  message.add(BufferId::kSerial,
              out.build([&] { out.put_hex(serial.content, ":", "0123456789ABCDEF"); }));
  message.add(BufferId::kIssuer, distinguished_name(issuer.content, out));
  message.add(BufferId::kSubject, distinguished_name(subject.content, out));
  while (!fields.empty()) {
    const DerElement field = take_der(fields);
    if (field.tag == kExtensionsTag) add_alt_names(field.content, message);
  }
  return true;
}

}  // namespace flowshift::ids
