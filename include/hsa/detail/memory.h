/* Regions, the standard's view of memory. Include <hsa/hsa.h>. */

typedef struct hsa_region_s { uint64_t handle; } hsa_region_t;

typedef enum {
  HSA_REGION_SEGMENT_GLOBAL = 0,
  HSA_REGION_SEGMENT_READONLY = 1,
  HSA_REGION_SEGMENT_PRIVATE = 2,
  HSA_REGION_SEGMENT_GROUP = 3,
  HSA_REGION_SEGMENT_KERNARG = 4
} hsa_region_segment_t;

typedef enum {
  HSA_REGION_GLOBAL_FLAG_KERNARG = 1,
  HSA_REGION_GLOBAL_FLAG_FINE_GRAINED = 2,
  HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED = 4,
  HSA_REGION_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8
} hsa_region_global_flag_t;

typedef enum {
  HSA_REGION_INFO_SEGMENT = 0,
  HSA_REGION_INFO_GLOBAL_FLAGS = 1,
  HSA_REGION_INFO_SIZE = 2,
  HSA_REGION_INFO_ALLOC_MAX_SIZE = 4,
  HSA_REGION_INFO_ALLOC_MAX_PRIVATE_WORKGROUP_SIZE = 8,
  HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED = 5,
  HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE = 6,
  HSA_REGION_INFO_RUNTIME_ALLOC_ALIGNMENT = 7
} hsa_region_info_t;

hsa_status_t hsa_agent_iterate_regions(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_region_t region, void *data), void *data);
hsa_status_t hsa_region_get_info(hsa_region_t region, hsa_region_info_t attribute, void *value);

hsa_status_t hsa_memory_allocate(hsa_region_t region, size_t size, void **pointer);
hsa_status_t hsa_memory_free(void *pointer);
/* Returns when the copy is complete. Either side may be ordinary host memory. */
hsa_status_t hsa_memory_copy(void *to, const void *from, size_t size);
hsa_status_t hsa_memory_assign_agent(
    void *pointer, hsa_agent_t agent, hsa_access_permission_t access);
hsa_status_t hsa_memory_register(void *pointer, size_t size);
hsa_status_t hsa_memory_deregister(void *pointer, size_t size);
