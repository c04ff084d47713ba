/* More about queues and signals, and their timestamps. Include <hsa/hsa_ext_amd.h>. */

typedef uint32_t hsa_signal_condition32_t;
typedef uint8_t hsa_amd_packet_type8_t;

typedef enum {
  HSA_AMD_PACKET_TYPE_BARRIER_VALUE = 2
} hsa_amd_packet_type_t;

typedef enum hsa_amd_queue_priority_s {
  HSA_AMD_QUEUE_PRIORITY_LOW = 0,
  HSA_AMD_QUEUE_PRIORITY_NORMAL = 1,
  HSA_AMD_QUEUE_PRIORITY_HIGH = 2
} hsa_amd_queue_priority_t;

typedef enum {
  HSA_AMD_QUEUE_INFO_AGENT = 0,
  HSA_AMD_QUEUE_INFO_DOORBELL_ID = 1,
  HSA_QUEUE_INFO_USE_COUNT = 2,
  HSA_QUEUE_INFO_HW_ID = 3,
  HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_RING_BUFFER = 8,
  HSA_AMD_QUEUE_INFO_PROPERTIES = 9,
  HSA_AMD_QUEUE_INFO_ENGINE_TYPE = 13
} hsa_queue_info_attribute_t;

typedef enum {
  HSA_AMD_SIGNAL_AMD_GPU_ONLY = 1,
  HSA_AMD_SIGNAL_IPC = 2
} hsa_amd_signal_attribute_t;

typedef struct hsa_amd_packet_header_s {
  uint16_t header;
  hsa_amd_packet_type8_t AmdFormat;
  uint8_t reserved;
} hsa_amd_vendor_packet_header_t;

/* Holds the queue until (signal & mask) meets `cond` against `value`. */
typedef struct hsa_amd_barrier_value_packet_s {
  hsa_amd_vendor_packet_header_t header;
  uint32_t reserved0;
  hsa_signal_t signal;
  hsa_signal_value_t value;
  hsa_signal_value_t mask;
  hsa_signal_condition32_t cond;
  uint32_t reserved1;
  uint64_t reserved2;
  uint64_t reserved3;
  hsa_signal_t completion_signal;
} hsa_amd_barrier_value_packet_t;

hsa_status_t hsa_amd_queue_get_info(
    hsa_queue_t *queue, hsa_queue_info_attribute_t attribute, void *value);
hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t *queue, hsa_amd_queue_priority_t priority);
/* `bits` is a multiple of 32; setting none restores the default. */
hsa_status_t hsa_amd_queue_cu_set_mask(
    const hsa_queue_t *queue, uint32_t bits, const uint32_t *mask);
hsa_status_t hsa_amd_queue_cu_get_mask(const hsa_queue_t *queue, uint32_t bits, uint32_t *mask);

hsa_status_t hsa_amd_signal_create(
    hsa_signal_value_t initial, uint32_t consumer_count, const hsa_agent_t *consumers,
    uint64_t attributes, hsa_signal_t *signal);
hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile hsa_signal_value_t **value);
/* Returns the index of a signal that meets its condition, or UINT32_MAX at the timeout. */
uint32_t hsa_amd_signal_wait_any(
    uint32_t count, hsa_signal_t *signals, hsa_signal_condition_t *conditions,
    hsa_signal_value_t *operands, uint64_t timeout, hsa_wait_state_t state,
    hsa_signal_value_t *value);
/* Returns zero once every signal has met its condition. */
uint32_t hsa_amd_signal_wait_all(
    uint32_t count, hsa_signal_t *signals, hsa_signal_condition_t *conditions,
    hsa_signal_value_t *operands, uint64_t timeout, hsa_wait_state_t state,
    hsa_signal_value_t *values);

/* Handlers run one at a time on a thread of the runtime. Returning true keeps one armed. */
typedef bool (*hsa_amd_signal_handler)(hsa_signal_value_t value, void *data);
hsa_status_t hsa_amd_signal_async_handler(
    hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t operand,
    hsa_amd_signal_handler handler, void *data);
hsa_status_t hsa_amd_async_function(void (*function)(void *data), void *data);

/* Times are in the domain of HSA_SYSTEM_INFO_TIMESTAMP. */
typedef struct hsa_amd_profiling_dispatch_time_s {
  uint64_t start;
  uint64_t end;
} hsa_amd_profiling_dispatch_time_t;

typedef struct hsa_amd_profiling_async_copy_time_s {
  uint64_t start;
  uint64_t end;
} hsa_amd_profiling_async_copy_time_t;

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t *queue, int enable);
hsa_status_t hsa_amd_profiling_async_copy_enable(bool enable);
hsa_status_t hsa_amd_profiling_get_dispatch_time(
    hsa_agent_t agent, hsa_signal_t signal, hsa_amd_profiling_dispatch_time_t *time);
hsa_status_t hsa_amd_profiling_get_async_copy_time(
    hsa_signal_t signal, hsa_amd_profiling_async_copy_time_t *time);
hsa_status_t hsa_amd_profiling_convert_tick_to_system_domain(
    hsa_agent_t agent, uint64_t agent_tick, uint64_t *system_tick);

/* For tools, which find these two in the table that their OnLoad is given. An interceptor sees each
 * packet of its queue, and passes any number on to `write`. The latest to register sees it first. */
typedef void (*hsa_amd_queue_intercept_packet_writer)(const void *packets, uint64_t count);
typedef void (*hsa_amd_queue_intercept_handler)(
    const void *packets, uint64_t count, uint64_t index, void *data,
    hsa_amd_queue_intercept_packet_writer write);
hsa_status_t hsa_amd_queue_intercept_create(
    hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
    void (*on_error)(hsa_status_t status, hsa_queue_t *queue, void *data), void *data,
    uint32_t private_size, uint32_t group_size, hsa_queue_t **queue);
hsa_status_t hsa_amd_queue_intercept_register(
    hsa_queue_t *queue, hsa_amd_queue_intercept_handler interceptor, void *data);
