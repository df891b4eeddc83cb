// URIs in the form that rules are written for, which is libhtp's with its "IDS" personality.
#pragma once

#include "modules/ids/text_builder.h"

namespace flowshift::ids {

struct UriParts {
  Text authority;  // Only of an absolute URI.
  Text rest;
};
UriParts split_uri(Text target);

// The path is decoded, has single forward slashes, and no `.` or `..`. The query is only decoded.
// It is `rest` itself if that needs no change.
Text normalised_uri(Text rest, TextBuilder& out);

// Each `+` becomes `plus`. A `%` that begins no escape stays.
void put_percent_decoded(Text text, char plus, TextBuilder& out);

}  // namespace flowshift::ids
