// The input is a few frames, for the parser that `flowshift verify` has to itself.

#include "tests/fuzz/frames.h"
#include "tests/fuzz/target.h"
#include "workers/tools/verify/dissector.h"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace flowshift;
  for (const bool is_lenient : {false, true}) {
    const verify::Rules rules{.matchers = {is_lenient, is_lenient, is_lenient}};
    verify::FlowTable flows;
    verify::Dissector dissector(rules, flows);
    for (const test::FuzzedFrame& frame : test::frames_in({data, size})) {
      const Record record{.frame = frame.bytes, .wire_length = frame.wire_length};
      test::require(dissector.dissect(record).content == dissector.dissect(record).content,
                    "a frame differs from itself");
    }
  }
  return 0;
}
