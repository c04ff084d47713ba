/* The core HSA runtime API, for 64-bit little-endian hosts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#include "detail/base.h"
#include "detail/agent.h"
#include "detail/signal.h"
#include "detail/memory.h"
#include "detail/queue.h"
#include "detail/executable.h"
#ifdef __cplusplus
}
#endif
