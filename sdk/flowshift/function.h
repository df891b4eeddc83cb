// All that a network function needs. workers/nf/function.h describes the hooks.
#pragma once

#include "workers/net/quote.h"
#include "workers/net/rewrite.h"
#include "workers/nf/filter.h"
#include "workers/nf/function.h"
#include "workers/nf/json_line.h"
#include "workers/nf/tcp_state.h"
