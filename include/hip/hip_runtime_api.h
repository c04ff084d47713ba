/* HIP's host API, with the layouts of HIP 6 and later, for C and C++ compilers.
 *
 * Kernels need AMD's headers, and those include this file by its name. So where they are in use
 * and further down the include path, this file steps aside for theirs. Defining
 * WAVEHOST_OWN_HIP_HEADER prevents that. */
#if (defined(__HIP__) || defined(__HIP_PLATFORM_AMD__) || defined(__HIP_PLATFORM_HCC__)) && \
    !defined(WAVEHOST_OWN_HIP_HEADER) && defined(__has_include_next)
#pragma GCC system_header
#if __has_include_next(<hip/hip_runtime_api.h>)
#define WAVEHOST_DEFERS_TO_AMD_HIP_HEADER
#endif
#endif

#ifdef WAVEHOST_DEFERS_TO_AMD_HIP_HEADER
#include_next <hip/hip_runtime_api.h>
#elif !defined(WAVEHOST_HIP_RUNTIME_API_H)
#define WAVEHOST_HIP_RUNTIME_API_H
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#include "detail/base.h"
#include "detail/error.h"
#include "detail/device.h"
#include "detail/stream.h"
#include "detail/memory.h"
#include "detail/copy.h"
#include "detail/launch.h"
#include "detail/array.h"
#include "detail/texture.h"
#include "detail/virtual_memory.h"
#include "detail/pool.h"
#include "detail/graph.h"
#include "detail/node.h"
#include "detail/releases.h"
#ifdef __cplusplus
}
#include "detail/overloads.h"
#endif
#endif
