// A comparison as JSON. No text of the user's goes into it, so nothing needs escaping.
#pragma once

#include <string>

#include "workers/tools/verify/capture.h"
#include "workers/tools/verify/comparison.h"

namespace flowshift::verify {

std::string summary_json(const Captures& captures, const Comparison& comparison);

std::string flow_json(const Captures& captures, const Comparison& comparison,
                      const FlowResult& flow);

}  // namespace flowshift::verify
