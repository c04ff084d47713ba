/* Memory pools, copies and address management. Include <hsa/hsa_ext_amd.h>. */

/* Pools. */

typedef struct hsa_amd_memory_pool_s { uint64_t handle; } hsa_amd_memory_pool_t;

typedef enum hsa_amd_region_info_s {
  HSA_AMD_REGION_INFO_HOST_ACCESSIBLE = 0xA000,
  HSA_AMD_REGION_INFO_BASE = 0xA001,
  HSA_AMD_REGION_INFO_BUS_WIDTH = 0xA002,
  HSA_AMD_REGION_INFO_MAX_CLOCK_FREQUENCY = 0xA003
} hsa_amd_region_info_t;

typedef enum {
  HSA_AMD_SEGMENT_GLOBAL = 0,
  HSA_AMD_SEGMENT_READONLY = 1,
  HSA_AMD_SEGMENT_PRIVATE = 2,
  HSA_AMD_SEGMENT_GROUP = 3
} hsa_amd_segment_t;

typedef enum hsa_amd_memory_pool_global_flag_s {
  HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1,
  HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2,
  HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4,
  HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8
} hsa_amd_memory_pool_global_flag_t;

typedef enum hsa_amd_memory_pool_location_s {
  HSA_AMD_MEMORY_POOL_LOCATION_CPU = 0,
  HSA_AMD_MEMORY_POOL_LOCATION_GPU = 1
} hsa_amd_memory_pool_location_t;

typedef enum {
  HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0,
  HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1,
  HSA_AMD_MEMORY_POOL_INFO_SIZE = 2,
  HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
  HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE = 6,
  HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT = 7,
  HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL = 15,
  HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE = 16,
  HSA_AMD_MEMORY_POOL_INFO_LOCATION = 17,
  HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE = 18
} hsa_amd_memory_pool_info_t;

typedef enum hsa_amd_memory_pool_flag_s {
  HSA_AMD_MEMORY_POOL_STANDARD_FLAG = 0,
  HSA_AMD_MEMORY_POOL_PCIE_FLAG = 1 << 0,
  HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG = 1 << 1,
  HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG = 1 << 2,
  HSA_AMD_MEMORY_POOL_UNCACHED_FLAG = 1 << 3
} hsa_amd_memory_pool_flag_t;

typedef enum {
  HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED = 0,
  HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT = 1,
  HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT = 2
} hsa_amd_memory_pool_access_t;

typedef enum {
  HSA_AMD_LINK_INFO_TYPE_HYPERTRANSPORT = 0,
  HSA_AMD_LINK_INFO_TYPE_QPI = 1,
  HSA_AMD_LINK_INFO_TYPE_PCIE = 2,
  HSA_AMD_LINK_INFO_TYPE_INFINBAND = 3,
  HSA_AMD_LINK_INFO_TYPE_XGMI = 4
} hsa_amd_link_info_type_t;

typedef enum {
  HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS = 0,
  HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS = 1,
  HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO = 2
} hsa_amd_agent_memory_pool_info_t;

typedef struct hsa_amd_memory_pool_link_info_s {
  uint32_t min_latency;
  uint32_t max_latency;
  uint32_t min_bandwidth;
  uint32_t max_bandwidth;
  bool atomic_support_32bit;
  bool atomic_support_64bit;
  bool coherent_support;
  hsa_amd_link_info_type_t link_type;
  uint32_t numa_distance;
} hsa_amd_memory_pool_link_info_t;

hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t pool, void *data), void *data);
hsa_status_t hsa_amd_memory_pool_get_info(
    hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute, void *value);
hsa_status_t hsa_amd_agent_memory_pool_get_info(
    hsa_agent_t agent, hsa_amd_memory_pool_t pool, hsa_amd_agent_memory_pool_info_t attribute,
    void *value);
/* At first only the pool's own agent may use the memory: see hsa_amd_agents_allow_access. */
hsa_status_t hsa_amd_memory_pool_allocate(
    hsa_amd_memory_pool_t pool, size_t size, uint32_t flags, void **pointer);
hsa_status_t hsa_amd_memory_pool_free(void *pointer);
hsa_status_t hsa_amd_agents_allow_access(
    uint32_t count, const hsa_agent_t *agents, const uint32_t *reserved, const void *pointer);
hsa_status_t hsa_amd_memory_pool_can_migrate(
    hsa_amd_memory_pool_t from, hsa_amd_memory_pool_t to, bool *possible);
hsa_status_t hsa_amd_memory_migrate(
    const void *pointer, hsa_amd_memory_pool_t pool, uint32_t flags);

/* GPUs reach locked memory at `*device`, which differs from `host`. No agents means all. */
hsa_status_t hsa_amd_memory_lock(
    void *host, size_t size, hsa_agent_t *agents, int count, void **device);
hsa_status_t hsa_amd_memory_lock_to_pool(
    void *host, size_t size, hsa_agent_t *agents, int count, hsa_amd_memory_pool_t pool,
    uint32_t flags, void **device);
hsa_status_t hsa_amd_memory_unlock(void *host);

/* What a pointer belongs to. */

typedef enum {
  HSA_EXT_POINTER_TYPE_UNKNOWN = 0,
  HSA_EXT_POINTER_TYPE_HSA = 1,
  HSA_EXT_POINTER_TYPE_LOCKED = 2,
  HSA_EXT_POINTER_TYPE_GRAPHICS = 3,
  HSA_EXT_POINTER_TYPE_IPC = 4,
  HSA_EXT_POINTER_TYPE_RESERVED_ADDR = 5,
  HSA_EXT_POINTER_TYPE_HSA_VMEM = 6
} hsa_amd_pointer_type_t;

/* The caller sets `size` to that of the structure. */
typedef struct hsa_amd_pointer_info_s {
  uint32_t size;
  hsa_amd_pointer_type_t type;
  void *agentBaseAddress;
  void *hostBaseAddress;
  size_t sizeInBytes;
  void *userData;
  hsa_agent_t agentOwner;
  uint32_t global_flags;
  bool registered;
} hsa_amd_pointer_info_t;

hsa_status_t hsa_amd_pointer_info(
    const void *pointer, hsa_amd_pointer_info_t *info, void *(*allocate)(size_t),
    uint32_t *agent_count, hsa_agent_t **agents);
hsa_status_t hsa_amd_pointer_info_set_userdata(const void *pointer, void *data);

typedef void (*hsa_amd_deallocation_callback_t)(void *pointer, void *data);
hsa_status_t hsa_amd_register_deallocation_callback(
    void *pointer, hsa_amd_deallocation_callback_t callback, void *data);
hsa_status_t hsa_amd_deregister_deallocation_callback(
    void *pointer, hsa_amd_deallocation_callback_t callback);

/* Copies. One starts when every signal in `after` is zero, and decrements `done` when it ends. */

typedef enum hsa_amd_sdma_engine_id {
  HSA_AMD_SDMA_ENGINE_0 = 0x1,
  HSA_AMD_SDMA_ENGINE_1 = 0x2,
  HSA_AMD_SDMA_ENGINE_2 = 0x4,
  HSA_AMD_SDMA_ENGINE_3 = 0x8,
  HSA_AMD_SDMA_ENGINE_4 = 0x10,
  HSA_AMD_SDMA_ENGINE_5 = 0x20,
  HSA_AMD_SDMA_ENGINE_6 = 0x40,
  HSA_AMD_SDMA_ENGINE_7 = 0x80,
  HSA_AMD_SDMA_ENGINE_8 = 0x100,
  HSA_AMD_SDMA_ENGINE_9 = 0x200,
  HSA_AMD_SDMA_ENGINE_10 = 0x400,
  HSA_AMD_SDMA_ENGINE_11 = 0x800,
  HSA_AMD_SDMA_ENGINE_12 = 0x1000,
  HSA_AMD_SDMA_ENGINE_13 = 0x2000,
  HSA_AMD_SDMA_ENGINE_14 = 0x4000,
  HSA_AMD_SDMA_ENGINE_15 = 0x8000
} hsa_amd_sdma_engine_id_t;

typedef enum {
  hsaHostToHost = 0,
  hsaHostToDevice = 1,
  hsaDeviceToHost = 2,
  hsaDeviceToDevice = 3
} hsa_amd_copy_direction_t;

typedef struct hsa_pitched_ptr_s {
  void *base;
  size_t pitch;
  size_t slice;
} hsa_pitched_ptr_t;

hsa_status_t hsa_amd_memory_async_copy(
    void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size,
    uint32_t after_count, const hsa_signal_t *after, hsa_signal_t done);
hsa_status_t hsa_amd_memory_async_copy_on_engine(
    void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent, size_t size,
    uint32_t after_count, const hsa_signal_t *after, hsa_signal_t done,
    hsa_amd_sdma_engine_id_t engine, bool force_sdma);
/* Offsets and ranges count bytes in x, rows in y and slices in z. */
hsa_status_t hsa_amd_memory_async_copy_rect(
    const hsa_pitched_ptr_t *to, const hsa_dim3_t *to_offset, const hsa_pitched_ptr_t *from,
    const hsa_dim3_t *from_offset, const hsa_dim3_t *range, hsa_agent_t agent,
    hsa_amd_copy_direction_t direction, uint32_t after_count, const hsa_signal_t *after,
    hsa_signal_t done);
hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t to, hsa_agent_t from, uint32_t *engines);
/* Stores `count` 32-bit words and returns when they are there. */
hsa_status_t hsa_amd_memory_fill(void *pointer, uint32_t value, size_t count);

/* Virtual memory: addresses and the memory behind them are managed apart. */

typedef struct hsa_amd_vmem_alloc_handle_s { uint64_t handle; } hsa_amd_vmem_alloc_handle_t;

typedef enum {
  MEMORY_TYPE_NONE = 0,
  MEMORY_TYPE_PINNED = 1
} hsa_amd_memory_type_t;

typedef enum {
  HSA_AMD_VMEM_ADDRESS_NO_REGISTER = 1 << 0
} hsa_amd_vmem_address_reserve_flag_t;

typedef struct hsa_amd_memory_access_desc_s {
  hsa_access_permission_t permissions;
  hsa_agent_t agent_handle;
} hsa_amd_memory_access_desc_t;

hsa_status_t hsa_amd_vmem_address_reserve(void **start, size_t size, uint64_t hint, uint64_t flags);
hsa_status_t hsa_amd_vmem_address_reserve_align(
    void **start, size_t size, uint64_t hint, uint64_t alignment, uint64_t flags);
hsa_status_t hsa_amd_vmem_address_free(void *start, size_t size);
hsa_status_t hsa_amd_vmem_handle_create(
    hsa_amd_memory_pool_t pool, size_t size, hsa_amd_memory_type_t type, uint64_t flags,
    hsa_amd_vmem_alloc_handle_t *memory);
hsa_status_t hsa_amd_vmem_handle_release(hsa_amd_vmem_alloc_handle_t memory);
hsa_status_t hsa_amd_vmem_retain_alloc_handle(hsa_amd_vmem_alloc_handle_t *memory, void *address);
hsa_status_t hsa_amd_vmem_get_alloc_properties_from_handle(
    hsa_amd_vmem_alloc_handle_t memory, hsa_amd_memory_pool_t *pool, hsa_amd_memory_type_t *type);
hsa_status_t hsa_amd_vmem_map(
    void *start, size_t size, size_t offset, hsa_amd_vmem_alloc_handle_t memory, uint64_t flags);
hsa_status_t hsa_amd_vmem_unmap(void *start, size_t size);
hsa_status_t hsa_amd_vmem_set_access(
    void *start, size_t size, const hsa_amd_memory_access_desc_t *grants, size_t count);
hsa_status_t hsa_amd_vmem_get_access(
    void *address, hsa_access_permission_t *access, hsa_agent_t agent);
hsa_status_t hsa_amd_vmem_export_shareable_handle(
    int *dmabuf, hsa_amd_vmem_alloc_handle_t memory, uint64_t flags);
hsa_status_t hsa_amd_vmem_import_shareable_handle(int dmabuf, hsa_amd_vmem_alloc_handle_t *memory);

/* Shared virtual memory: ordinary host memory that the driver maps for GPUs. */

typedef enum hsa_amd_svm_model_s {
  HSA_AMD_SVM_GLOBAL_FLAG_FINE_GRAINED = 0,
  HSA_AMD_SVM_GLOBAL_FLAG_COARSE_GRAINED = 1,
  HSA_AMD_SVM_GLOBAL_FLAG_INDETERMINATE = 2
} hsa_amd_svm_model_t;

typedef enum hsa_amd_svm_attribute_s {
  HSA_AMD_SVM_ATTRIB_GLOBAL_FLAG = 0,
  HSA_AMD_SVM_ATTRIB_READ_ONLY = 1,
  HSA_AMD_SVM_ATTRIB_HIVE_LOCAL = 2,
  HSA_AMD_SVM_ATTRIB_MIGRATION_GRANULARITY = 3,
  HSA_AMD_SVM_ATTRIB_PREFERRED_LOCATION = 4,
  HSA_AMD_SVM_ATTRIB_PREFETCH_LOCATION = 5,
  HSA_AMD_SVM_ATTRIB_READ_MOSTLY = 6,
  HSA_AMD_SVM_ATTRIB_GPU_EXEC = 7,
  HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE = 0x200,
  HSA_AMD_SVM_ATTRIB_AGENT_ACCESSIBLE_IN_PLACE = 0x201,
  HSA_AMD_SVM_ATTRIB_AGENT_NO_ACCESS = 0x202,
  HSA_AMD_SVM_ATTRIB_ACCESS_QUERY = 0x203
} hsa_amd_svm_attribute_t;

typedef struct hsa_amd_svm_attribute_pair_s {
  uint64_t attribute;
  uint64_t value;
} hsa_amd_svm_attribute_pair_t;

hsa_status_t hsa_amd_svm_attributes_set(
    void *start, size_t size, hsa_amd_svm_attribute_pair_t *attributes, size_t count);
hsa_status_t hsa_amd_svm_attributes_get(
    void *start, size_t size, hsa_amd_svm_attribute_pair_t *attributes, size_t count);
hsa_status_t hsa_amd_svm_prefetch_async(
    void *start, size_t size, hsa_agent_t agent, uint32_t after_count, const hsa_signal_t *after,
    hsa_signal_t done);

/* Sharing with other processes and APIs. */

typedef struct hsa_amd_ipc_memory_s {
  uint32_t handle[8];
} hsa_amd_ipc_memory_t;

typedef struct hsa_amd_image_descriptor_s {
  uint32_t version;
  uint32_t deviceID;
  uint32_t data[1];
} hsa_amd_image_descriptor_t;

typedef hsa_amd_ipc_memory_t hsa_amd_ipc_signal_t;

hsa_status_t hsa_amd_ipc_memory_create(void *pointer, size_t size, hsa_amd_ipc_memory_t *token);
hsa_status_t hsa_amd_ipc_memory_attach(
    const hsa_amd_ipc_memory_t *token, size_t size, uint32_t count, const hsa_agent_t *agents,
    void **pointer);
hsa_status_t hsa_amd_ipc_memory_detach(void *pointer);
hsa_status_t hsa_amd_ipc_signal_create(hsa_signal_t signal, hsa_amd_ipc_signal_t *token);
hsa_status_t hsa_amd_ipc_signal_attach(const hsa_amd_ipc_signal_t *token, hsa_signal_t *signal);
hsa_status_t hsa_amd_portable_export_dmabuf(
    const void *pointer, size_t size, int *dmabuf, uint64_t *offset);
typedef enum hsa_amd_dma_buf_mapping_type_s {
  HSA_AMD_DMABUF_MAPPING_TYPE_NONE = 0,
  HSA_AMD_DMABUF_MAPPING_TYPE_PCIE = 1
} hsa_amd_dma_buf_mapping_type_t;
hsa_status_t hsa_amd_portable_close_dmabuf(int dmabuf);
hsa_status_t hsa_amd_interop_map_buffer(
    uint32_t count, hsa_agent_t *agents, int dmabuf, uint32_t flags, size_t *size, void **pointer,
    size_t *metadata_size, const void **metadata);
hsa_status_t hsa_amd_interop_unmap_buffer(void *pointer);
hsa_status_t hsa_amd_image_create(
    hsa_agent_t agent, const hsa_ext_image_descriptor_t *descriptor,
    const hsa_amd_image_descriptor_t *layout, const void *data, hsa_access_permission_t access,
    hsa_ext_image_t *image);
hsa_status_t hsa_amd_image_get_info_max_dim(
    hsa_agent_t agent, hsa_agent_info_t attribute, void *value);
