/* Signals: 64-bit atomics that the host and GPUs can sleep on. Include <hsa/hsa.h>. */

typedef int64_t hsa_signal_value_t;
typedef struct hsa_signal_s { uint64_t handle; } hsa_signal_t;
typedef struct hsa_signal_group_s { uint64_t handle; } hsa_signal_group_t;

typedef enum {
  HSA_SIGNAL_CONDITION_EQ = 0,
  HSA_SIGNAL_CONDITION_NE = 1,
  HSA_SIGNAL_CONDITION_LT = 2,
  HSA_SIGNAL_CONDITION_GTE = 3
} hsa_signal_condition_t;

typedef enum {
  HSA_WAIT_STATE_BLOCKED = 0,
  HSA_WAIT_STATE_ACTIVE = 1
} hsa_wait_state_t;

hsa_status_t hsa_signal_create(
    hsa_signal_value_t initial, uint32_t consumer_count, const hsa_agent_t *consumers,
    hsa_signal_t *signal);
hsa_status_t hsa_signal_destroy(hsa_signal_t signal);

/* An atomic operation has one function for each memory order. Those without "sc" are older names. */
#define WAVEHOST_LOADS(result, name, parameters) \
  result name##_relaxed parameters;              \
  result name##_scacquire parameters;            \
  result name##_acquire parameters
#define WAVEHOST_STORES(result, name, parameters) \
  result name##_relaxed parameters;               \
  result name##_screlease parameters;             \
  result name##_release parameters
#define WAVEHOST_UPDATES(result, name, parameters) \
  WAVEHOST_LOADS(result, name, parameters);        \
  result name##_screlease parameters;              \
  result name##_release parameters;                \
  result name##_scacq_screl parameters;            \
  result name##_acq_rel parameters

WAVEHOST_LOADS(hsa_signal_value_t, hsa_signal_load, (hsa_signal_t signal));
WAVEHOST_STORES(void, hsa_signal_store, (hsa_signal_t signal, hsa_signal_value_t value));
WAVEHOST_UPDATES(void, hsa_signal_add, (hsa_signal_t signal, hsa_signal_value_t value));
WAVEHOST_UPDATES(void, hsa_signal_subtract, (hsa_signal_t signal, hsa_signal_value_t value));
WAVEHOST_UPDATES(void, hsa_signal_and, (hsa_signal_t signal, hsa_signal_value_t value));
WAVEHOST_UPDATES(void, hsa_signal_or, (hsa_signal_t signal, hsa_signal_value_t value));
WAVEHOST_UPDATES(void, hsa_signal_xor, (hsa_signal_t signal, hsa_signal_value_t value));
WAVEHOST_UPDATES(
    hsa_signal_value_t, hsa_signal_exchange, (hsa_signal_t signal, hsa_signal_value_t value));
WAVEHOST_UPDATES(
    hsa_signal_value_t, hsa_signal_cas,
    (hsa_signal_t signal, hsa_signal_value_t expected, hsa_signal_value_t value));

/* These wake nobody. */
void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value);
void hsa_signal_silent_store_screlease(hsa_signal_t signal, hsa_signal_value_t value);

/* Returns the last value seen. `timeout` counts system timestamp ticks. */
WAVEHOST_LOADS(hsa_signal_value_t, hsa_signal_wait,
               (hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t operand,
                uint64_t timeout, hsa_wait_state_t state));

hsa_status_t hsa_signal_group_create(
    uint32_t signal_count, const hsa_signal_t *signals, uint32_t consumer_count,
    const hsa_agent_t *consumers, hsa_signal_group_t *group);
hsa_status_t hsa_signal_group_destroy(hsa_signal_group_t group);
hsa_status_t hsa_signal_group_wait_any_scacquire(
    hsa_signal_group_t group, const hsa_signal_condition_t *conditions,
    const hsa_signal_value_t *operands, hsa_wait_state_t state, hsa_signal_t *signal,
    hsa_signal_value_t *value);
hsa_status_t hsa_signal_group_wait_any_relaxed(
    hsa_signal_group_t group, const hsa_signal_condition_t *conditions,
    const hsa_signal_value_t *operands, hsa_wait_state_t state, hsa_signal_t *signal,
    hsa_signal_value_t *value);
