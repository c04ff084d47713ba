/* AMD's extensions to the HSA runtime API. */
#pragma once

#define HSA_AMD_INTERFACE_VERSION_MAJOR 1
#define HSA_AMD_INTERFACE_VERSION_MINOR 33

#include "hsa.h"
#include "hsa_ext_image.h"

#ifdef __cplusplus
extern "C" {
#endif
#include "detail/amd_agent.h"
#include "detail/amd_memory.h"
#include "detail/amd_queue.h"
#include "detail/releases.h"
#ifdef __cplusplus
}
#endif
