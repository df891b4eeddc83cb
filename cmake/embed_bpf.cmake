# Writes the file OBJECT as the array SYMBOL in HEADER.
file(READ ${OBJECT} digits HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes ${digits})
file(WRITE ${HEADER} "#pragma once
namespace flowshift::bpf {
alignas(8) inline constexpr unsigned char ${SYMBOL}[] = {${bytes}};  // NOLINT
}
")
