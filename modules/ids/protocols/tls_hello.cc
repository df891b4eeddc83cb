#include "modules/ids/protocols/tls_hello.h"

#include <utility>

#include "modules/ids/digest.h"

namespace flowshift::ids {
namespace {

constexpr unsigned kServerNameExtension = 0;
constexpr unsigned kGroupsExtension = 10;
constexpr unsigned kPointFormatsExtension = 11;
constexpr unsigned kAlpnExtension = 16;

struct Hello {
  unsigned version;
  Text ciphers;
  Text extensions;
  Text groups;
  Text point_formats;
};

// A comma, and then numbers of `size` bytes with dashes between. JA3 leaves out those that clients
// pick at random (RFC 8701).
void put_ja3_list(Text list, std::size_t size, bool has_vectors, TextBuilder& out) {
  out.put(',');
  for (Text separator; list.size() >= size;) {
    const std::uint64_t number = big_endian(take(list, size));
    if (has_vectors) take_vector(list, 2);
    if ((number & 0x0f0fU) == 0x0a0a && number >> 8U == number % 256) continue;
    out.put(std::exchange(separator, "-"));
    out.put_decimal(number);
  }
}

void add_ja3(const Hello& hello, const Reading& reading) {
  const bool is_client = reading.sender == Role::kClient;
  const BufferId string = is_client ? BufferId::kJa3String : BufferId::kJa3sString;
  const BufferId hash = is_client ? BufferId::kJa3Hash : BufferId::kJa3sHash;
  if (!reading.wanted.has(string) && !reading.wanted.has(hash)) return;
  TextBuilder& out = reading.message.text;
  const Text text = out.build([&] {
    out.put_decimal(hello.version);
    put_ja3_list(hello.ciphers, 2, false, out);
    put_ja3_list(hello.extensions, 2, true, out);
    if (!is_client) return;
    put_ja3_list(hello.groups, 2, false, out);
    put_ja3_list(hello.point_formats, 1, false, out);
  });
  reading.message.add(string, text);
  reading.message.add(hash, out.build([&] { out.put_hex(as_text(md5_of(text)), ""); }));
}

}  // namespace

void read_hello(Text body, const Reading& reading) {
  Message& message = reading.message;
  const bool is_client = reading.sender == Role::kClient;
  Hello hello{.version = static_cast<unsigned>(big_endian(take(body, 2)))};
  message.add(BufferId::kRandom, take(body, 32));
  take_vector(body, 1);  // The session's id.
  hello.ciphers = is_client ? take_vector(body, 2) : take(body, 2);
  is_client ? take_vector(body, 1) : take(body, 1);  // Compression.
  hello.extensions = take_vector(body, 2);

  for (Text rest = hello.extensions; !rest.empty();) {
    const std::uint64_t type = big_endian(take(rest, 2));
    Text value = take_vector(rest, 2);
    if (type == kGroupsExtension) {
      hello.groups = take_vector(value, 2);
    } else if (type == kPointFormatsExtension) {
      hello.point_formats = take_vector(value, 1);
    } else if (type == kServerNameExtension && is_client) {
      for (Text names = take_vector(value, 2); take(names, 1).size() == 1;) {
        message.add(BufferId::kSni, take_vector(names, 2));
      }
    } else if (type == kAlpnExtension) {
      for (Text names = take_vector(value, 2); !names.empty();) {
        message.add(BufferId::kAlpn, take_vector(names, 1));
      }
    }
  }
  add_ja3(hello, reading);
}

}  // namespace flowshift::ids
