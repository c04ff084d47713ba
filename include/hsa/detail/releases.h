/* The calls that came after ROCm 6.4. Include <hsa/hsa_ext_amd.h>. */

hsa_status_t hsa_amd_memory_get_preferred_copy_engine(
    hsa_agent_t to, hsa_agent_t from, uint32_t *engines);
hsa_status_t hsa_amd_portable_export_dmabuf_v2(
    const void *pointer, size_t size, int *dmabuf, uint64_t *offset, uint64_t flags);
hsa_status_t hsa_amd_interop_map_buffer_with_size(
    uint32_t count, hsa_agent_t *agents, int dmabuf, uint32_t flags, size_t expected_size,
    size_t *size, void **pointer, size_t *metadata_size, const void **metadata);

enum { HSA_AMD_AGENT_PRELOAD_SKIP_CLOCK_SYNC = 1, HSA_AMD_AGENT_PRELOAD_SKIP_BLITS = 2 };

hsa_status_t hsa_amd_agent_preload(hsa_agent_t gpu, uint64_t flags);

/* Queues. */

#define HSA_AMD_QUEUE_CREATE_DESC_VERSION 1
#define HSA_AMD_PRIVATE_SEGMENT_SIZE_DEFAULT 0xffffffffu

typedef enum {
  HSA_AMD_QUEUE_CREATE_SYSTEM_MEM = 0,
  HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF = 1,
  HSA_AMD_QUEUE_CREATE_DEVICE_MEM_QUEUE_DESCRIPTOR = 2
} hsa_amd_queue_create_flag_t;

typedef enum {
  HSA_AMD_QUEUE_ENGINE_COMPUTE = 0,
  HSA_AMD_QUEUE_ENGINE_SDMA = 1,
  HSA_AMD_QUEUE_ENGINE_AIE = 2
} hsa_amd_queue_engine_t;

typedef struct hsa_amd_compute_queue_params_s {
  const uint32_t *cu_mask;
  hsa_queue_type32_t type;
  uint32_t private_segment_size;
  uint32_t cu_mask_count; /* In bits. */
  uint32_t reserved[3];
} hsa_amd_compute_queue_params_t;

/* Whatever is reserved must be zero, here and below. */
typedef struct hsa_amd_queue_create_desc_s {
  uint16_t version, flags;
  uint8_t engine_type, reserved_header[3];
  uint32_t queue_size_bytes;
  hsa_amd_queue_priority_t priority;
  void (*callback)(hsa_status_t status, hsa_queue_t *queue, void *data);
  void *callback_data;
  hsa_queue_t *queue; /* The result, or null. */
  union {
    hsa_amd_compute_queue_params_t compute;
    uint8_t reserved[32];
  } engine;
  uint32_t traffic_class;
  uint8_t reserved[20];
} hsa_amd_queue_create_desc_t;

hsa_status_t hsa_amd_queue_create(
    hsa_agent_t agent, hsa_amd_queue_create_desc_t *requests, uint32_t count);
hsa_status_t hsa_amd_counted_queue_acquire(
    hsa_agent_t gpu, hsa_queue_type_t type, hsa_amd_queue_priority_t priority,
    void (*on_error)(hsa_status_t status, hsa_queue_t *queue, void *data), void *data,
    uint64_t flags, hsa_queue_t **queue);
hsa_status_t hsa_amd_counted_queue_release(hsa_queue_t *queue);

/* Signals. */

#define HSA_AMD_SIGNAL_CREATE_DESC_VERSION 1

typedef enum {
  HSA_AMD_SIGNAL_CREATE_SYSTEM_MEM = 0,
  HSA_AMD_SIGNAL_CREATE_DEVICE_MEM_VALUE_WORD = 1
} hsa_amd_signal_create_flag_t;

typedef struct hsa_amd_signal_create_desc_s {
  uint16_t version, flags;
  uint8_t reserved_header[4];
  hsa_signal_value_t initial_value;
  uint64_t attributes;
  uint32_t num_consumers, reserved_count;
  const hsa_agent_t *consumers;
  hsa_signal_t signal; /* The result, or zero. */
  uint8_t reserved[16];
} hsa_amd_signal_create_desc_t;

hsa_status_t hsa_amd_signal_create_v2(hsa_amd_signal_create_desc_t *requests, uint32_t count);
hsa_status_t hsa_amd_signal_get_event_id(hsa_signal_t signal, uint32_t *id);

/* Batches of copies, and of discards. */

#define HSA_AMD_MEMORY_COPY_OP_VERSION 1

typedef enum {
  HSA_AMD_MEMORY_COPY_OP_LINEAR = 0,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST = 1,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP = 2,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRC = 3,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_DST = 4,
  HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST = 5
} hsa_amd_memory_copy_op_type_t;

/* One copy, or with `num_entries` that many. A broadcast lists only its destinations. */
typedef struct hsa_amd_memory_copy_op_s {
  uint16_t version, type, num_entries, traffic_class;
  hsa_signal_t completion_signal;
  union { void *src; void **src_list; };
  hsa_agent_t src_agent;
  union { hsa_agent_t dst_agent; hsa_agent_t *dst_agent_list; };
  union { void *dst; void **dst_list; };
  union { size_t size; size_t *size_list; };
  size_t unused_size;
  struct { uint16_t function, scope; uint32_t reserved; void *addr; uint64_t value, mask; } wait;
  struct { uint16_t operation, scope; uint32_t reserved; void *addr; uint64_t data; } signal;
  uint64_t reserved1[1];
} hsa_amd_memory_copy_op_t;

hsa_status_t hsa_amd_memory_async_batch_copy(
    const hsa_amd_memory_copy_op_t *operations, uint32_t count, uint32_t after_count,
    const hsa_signal_t *after);
hsa_status_t hsa_amd_svm_discard_batch_async(
    void **starts, size_t *sizes, uint32_t count, uint32_t after_count, const hsa_signal_t *after,
    hsa_signal_t done);
hsa_status_t hsa_amd_svm_discard_and_prefetch_batch_async(
    void **starts, size_t *sizes, uint32_t count, const hsa_agent_t *gpus, uint32_t gpu_count,
    uint32_t after_count, const hsa_signal_t *after, hsa_signal_t done);

/* Images that may have mipmaps. */

typedef struct hsa_ext_image_descriptor_v2_s {
  hsa_ext_image_geometry_t geometry;
  size_t width, height, depth, array_size;
  hsa_ext_image_format_t format;
  size_t mipmap_levels;
} hsa_ext_image_descriptor_v2_t;

hsa_status_t hsa_ext_image_data_get_info_v2(
    hsa_agent_t agent, const hsa_ext_image_descriptor_v2_t *descriptor,
    hsa_access_permission_t access, hsa_ext_image_data_info_t *needs);
hsa_status_t hsa_ext_image_create_v2(
    hsa_agent_t agent, const hsa_ext_image_descriptor_v2_t *descriptor, const void *data,
    hsa_access_permission_t access, hsa_ext_image_t *image);
hsa_status_t hsa_ext_image_destroy_v2(hsa_agent_t agent, hsa_ext_image_t image);
