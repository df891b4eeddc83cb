#pragma once

#include <span>

#include "modules/ids/rules/checks.h"
#include "modules/ids/text_builder.h"

namespace flowshift::ids {

// The result lies in `out`, unless there are no transforms.
Text transformed(Text text, std::span<const Transform> transforms, TextBuilder& out);

// Up to the first character that is not of base64. Blanks are skipped.
Text base64_decoded(Text text, TextBuilder& out);

}  // namespace flowshift::ids
