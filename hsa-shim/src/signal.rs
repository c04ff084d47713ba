//! Signals. Every memory order gets the strongest, which on the host costs no more.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{self, SeqCst};
use std::time::Duration;

use smallvec::SmallVec;
use wavehost_host::{call_program, enter};
use wavehost_runtime::{Agent, Comparison, Condition, Runtime, Signal, SignalRef, Wait, Wakeup};

use crate::agent;
use crate::handles::Registry;
use crate::prelude::*;

exports! {
    hsa_signal_create => |value, count, consumers, signal: Out<_>| {
        signal.put(create(value, count, consumers, 0)?)
    };
    hsa_amd_signal_create => |value, count, consumers, attributes, signal: Out<_>| {
        signal.put(create(value, count, consumers, attributes)?)
    };
    hsa_amd_signal_create_v2 => |requests: Array<Request>, count: u32| {
        requests.serve_all(count, |request| {
            request.signal.handle = 0;
            create_as_asked(request).map(|signal| request.signal = signal)
        })
    };
    hsa_amd_signal_get_event_id =>
        |signal: SignalRef, id: Out<u32>| id.put(signal.event_id().unwrap_or(0));
    hsa_signal_destroy => |signal: SignalRef| {
        ensure(runtime()?.release_signal(signal.handle()), HSA_STATUS_ERROR_INVALID_SIGNAL)
    };
    // Stores through the pointer wake nobody, so the signal must be one that waiters poll.
    hsa_amd_signal_value_pointer => |signal: SignalRef, pointer: Out<*mut i64>| {
        require(signal.wakeup() == Wakeup::Polling)?;
        pointer.put(signal.value_address().0 as _)
    };
    hsa_signal_load => |signal: SignalRef| Ok(signal.get());
    hsa_signal_store => |signal: SignalRef, value: i64| {
        signal.set(value);
        Ok(())
    };
    hsa_signal_silent_store => |signal: SignalRef, value: i64| {
        signal.set_silently(value);
        Ok(())
    };
    hsa_signal_add => update_by(AtomicI64::fetch_add);
    hsa_signal_subtract => update_by(AtomicI64::fetch_sub);
    hsa_signal_and => update_by(AtomicI64::fetch_and);
    hsa_signal_or => update_by(AtomicI64::fetch_or);
    hsa_signal_xor => update_by(AtomicI64::fetch_xor);
    hsa_signal_exchange =>
        |signal: SignalRef, new: i64| Ok(signal.update(|value| value.swap(new, SeqCst)));
    hsa_signal_cas => |signal: SignalRef, expected: i64, new: i64| {
        let (Ok(seen) | Err(seen)) =
            signal.update(|value| value.compare_exchange(expected, new, SeqCst, SeqCst));
        Ok(seen)
    };
    hsa_signal_wait => |signal: SignalRef, comparison, operand, timeout, state| {
        Ok(enter(|| signal.wait(Condition(comparison, operand), patience(timeout, state))))
    };
    hsa_amd_signal_wait_any => |count: u32, all: Signals, tests, operands, timeout, state, out| {
        let conditions = Conditions::new(all.first(count)?, tests, operands)?;
        wait_for_any(conditions, patience(timeout, state), out)
    };
    hsa_amd_signal_wait_all => |count: u32, all: Signals, tests, operands, timeout, state, out| {
        let conditions = Conditions::new(all.first(count)?, tests, operands)?;
        wait_for_all(conditions, patience(timeout, state), out)
    };
    hsa_signal_group_create => create_group;
    hsa_signal_group_destroy =>
        |group: hsa_signal_group_t| GROUPS.remove(group.handle).map(drop).ok_or(INVALID_GROUP);
    hsa_signal_group_wait_any => wait_for_group;
    hsa_amd_signal_async_handler => on_condition;
    hsa_amd_async_function => |function: extern "C" fn(*mut c_void), data: UserData| {
        Ok(runtime()?.defer(move || call_program(|| function(data.pointer())))?)
    };
}

const INVALID_SIGNAL: Status = Status(HSA_STATUS_ERROR_INVALID_SIGNAL);
const INVALID_GROUP: Status = Status(HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP);

type Signals = Array<hsa_signal_t>;
type Request = hsa_amd_signal_create_desc_t;

static GROUPS: Registry<Vec<Signal>> = Registry::new();

pub fn release_all(runtime: &Runtime) {
    GROUPS.clear();
    runtime.release_all_signals();
}

conversions! {
    |signal: hsa_signal_t| -> SignalRef {
        require(signal.handle != 0)?;
        runtime()?.signal_at(signal.handle).ok_or(INVALID_SIGNAL)
    }
    |condition: hsa_signal_condition_t| -> Comparison {
        match condition {
            HSA_SIGNAL_CONDITION_EQ => Ok(Self::Equal),
            HSA_SIGNAL_CONDITION_NE => Ok(Self::NotEqual),
            HSA_SIGNAL_CONDITION_LT => Ok(Self::Less),
            HSA_SIGNAL_CONDITION_GTE => Ok(Self::AtLeast),
            _ => Err(INVALID_ARGUMENT),
        }
    }
}

pub fn retain(signal: SignalRef) -> Result<Signal> {
    signal.retain().ok_or(INVALID_SIGNAL)
}

fn create(
    value: i64,
    count: u32,
    consumers: Array<hsa_agent_t>,
    attributes: u64,
) -> Result<hsa_signal_t> {
    let has = |attribute| attributes & u64::from(attribute) != 0;
    let created = if has(HSA_AMD_SIGNAL_IPC) {
        runtime()?.shareable_signal(value)
    } else if has(HSA_AMD_SIGNAL_AMD_GPU_ONLY) || leaves_out_the_host(consumers.first(count)?)? {
        runtime()?.signal(value, Wakeup::Polling)
    } else {
        runtime()?.signal(value, Wakeup::Interrupt)
    };
    Ok(hsa_signal_t { handle: created?.into_handle() })
}

fn create_as_asked(request: &Request) -> Result<hsa_signal_t> {
    let Request { initial_value, attributes, num_consumers, flags, .. } = *request;
    require(u32::from(request.version) == HSA_AMD_SIGNAL_CREATE_DESC_VERSION)?;
    require_zeros(&request.reserved_header).and(require_zeros(&request.reserved))?;
    let known = u64::from(HSA_AMD_SIGNAL_AMD_GPU_ONLY | HSA_AMD_SIGNAL_IPC);
    require(request.reserved_count == 0 && attributes & !known == 0)?;
    if u32::from(flags) == HSA_AMD_SIGNAL_CREATE_DEVICE_MEM_VALUE_WORD {
        require(num_consumers == 1 && attributes & u64::from(HSA_AMD_SIGNAL_IPC) == 0)?;
        // No GPU of ours says that it can hold a signal's value.
        return Err(agent::INVALID_AGENT);
    }
    require(u32::from(flags) == HSA_AMD_SIGNAL_CREATE_SYSTEM_MEM)?;
    // SAFETY: the program put the pointer in its request.
    create(initial_value, num_consumers, unsafe { Array::from_c(request.consumers) }?, attributes)
}

/// No consumers means all. As in AMD's runtime, they need only differ from each other.
fn leaves_out_the_host(consumers: &[hsa_agent_t]) -> Result<bool> {
    let handles: BTreeSet<_> = consumers.iter().map(|consumer| consumer.handle).collect();
    require(handles.len() == consumers.len())?;
    let is_cpu = |&consumer| agent::find(consumer).is_ok_and(|agent| agent.gpu().is_none());
    Ok(!consumers.is_empty() && !consumers.iter().any(is_cpu))
}

fn update_by(
    operation: impl FnOnce(&AtomicI64, i64, Ordering) -> i64,
) -> impl FnOnce(SignalRef, i64) -> Result {
    |signal, operand| {
        signal.update(|value| operation(value, operand, SeqCst));
        Ok(())
    }
}

fn patience(nanoseconds: u64, state: hsa_wait_state_t) -> Wait {
    let timeout = (nanoseconds != u64::MAX).then(|| Duration::from_nanos(nanoseconds));
    Wait { timeout, eager: state == HSA_WAIT_STATE_ACTIVE }
}

/// Signals with a condition each, and their places in the caller's arrays.
#[derive(Default)]
struct Conditions {
    signals: SmallVec<[SignalRef; 8]>,
    tests: SmallVec<[(usize, Condition); 8]>,
    places: usize,
}

impl Conditions {
    /// Null and stale handles are passed over, as in AMD's runtime.
    fn new(
        signals: &[hsa_signal_t],
        comparisons: Array<hsa_signal_condition_t>,
        operands: Array<i64>,
    ) -> Result<Self> {
        let (runtime, mut all) = (runtime()?, Self { places: signals.len(), ..Self::default() });
        let conditions =
            comparisons.each(signals.len())?.into_iter().zip(operands.first(signals.len())?);
        for (place, (signal, (comparison, &operand))) in signals.iter().zip(conditions).enumerate()
        {
            if let Some(signal) = runtime.signal_at(signal.handle) {
                all.signals.push(signal);
                all.tests.push((place, Condition(comparison, operand)));
            }
        }
        Ok(all)
    }

    /// The places and values of the signals whose conditions hold now.
    fn met(&self) -> impl Iterator<Item = (usize, i64)> {
        let seen = self.signals.iter().map(|signal| signal.get()).zip(&self.tests);
        seen.filter_map(|(value, &(place, condition))| {
            condition.holds(value).then_some((place, value))
        })
    }

    fn any(&self, wait: Wait) -> Option<(usize, i64)> {
        wait.until(&self.signals, || self.met().next())
    }
}

fn wait_for_any(conditions: Conditions, wait: Wait, value: Option<Out<i64>>) -> Result<u32> {
    let Some((place, seen)) = enter(|| conditions.any(wait)) else {
        return Ok(u32::MAX);
    };
    value.map(|value| value.put(seen));
    Ok(place as u32)
}

/// Each condition must have held at some time; they need not hold together.
fn wait_for_all(conditions: Conditions, wait: Wait, values: Array<i64>) -> Result<u32> {
    let mut seen = vec![None; conditions.places];
    let all_seen = || {
        conditions.met().for_each(|(place, value)| _ = seen[place].get_or_insert(value));
        conditions.tests.iter().all(|&(place, _)| seen[place].is_some()).then_some(0)
    };
    let result = enter(|| wait.until(&conditions.signals, all_seen));
    if !values.is_null() {
        values.fill(seen.into_iter().map(Option::unwrap_or_default))?;
    }
    Ok(result.unwrap_or(u32::MAX))
}

fn create_group(
    count: u32,
    signals: Signals,
    consumer_count: u32,
    consumers: Array<hsa_agent_t>,
    group: Out<hsa_signal_group_t>,
) -> Result {
    require(count > 0)?;
    consumers.each::<Agent>(consumer_count)?;
    let members = signals.each(count)?.into_iter().map(retain).collect::<Result<_>>()?;
    group.put(hsa_signal_group_t { handle: GROUPS.add(members) })
}

fn wait_for_group(
    group: hsa_signal_group_t,
    comparisons: Array<hsa_signal_condition_t>,
    operands: Array<i64>,
    state: hsa_wait_state_t,
    signal: Out<hsa_signal_t>,
    value: Option<Out<i64>>,
) -> Result {
    let members = GROUPS.get(group.handle).ok_or(INVALID_GROUP)?;
    let handles: Vec<_> =
        members.iter().map(|member| hsa_signal_t { handle: member.handle() }).collect();
    let conditions = Conditions::new(&handles, comparisons, operands)?;
    let (place, seen) = conditions.any(patience(u64::MAX, state)).ok_or(INVALID_GROUP)?;
    value.map(|value| value.put(seen));
    signal.put(handles[place])
}

fn on_condition(
    signal: SignalRef,
    comparison: Comparison,
    operand: i64,
    handler: extern "C" fn(i64, *mut c_void) -> bool,
    data: UserData,
) -> Result {
    ensure(!signal.is_for_gpus_only(), HSA_STATUS_ERROR_INVALID_SIGNAL)?;
    Ok(retain(signal)?.on(Condition(comparison, operand), move |value| {
        call_program(|| handler(value, data.pointer()))
    })?)
}
