//! Answers what waves ask of the host: atomics on its memory, interrupts, and the routines that
//! have no PTX. It also hears why a wave has stopped.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use wavehost_engine::{AccessKind, Card, Fault, FaultKind, Gpu, WaveId};
use wavehost_host::sync::Mutex;
use wavehost_isa::WaveSize;
use wavehost_isa::ir::{AtomicOp, Location, Type};
use wavehost_isa::routine::{self, Faulted, Routine};
use wavehost_ptx::protocol::{Caller, PLANES, Plane, Request, SLOTS, Slot};
use wavehost_ptx::{Geometry, LANES};

use crate::card::host_pointer;
use crate::cuda::{Entered, Result};
use crate::program::Variant;
use crate::{NvidiaCard, rank, refusal};

/// A routine's lanes mostly read near each other, so VRAM is fetched in pieces of this size.
const LINE: u64 = 4096;

/// A dispatch whose waves may ask.
pub struct Client {
    pub gpu: Arc<dyn Gpu>,
    pub variant: Arc<Variant>,
    pub geometry: Geometry,
    /// The first of its waves that could not go on.
    pub fault: OnceLock<Fault>,
}

#[repr(C)]
struct Shared {
    slots: [Slot; SLOTS],
    spare_word: AtomicU64,
}

pub struct Mailbox {
    shared: NonNull<Shared>,
    /// By serial number. Whoever holds this answers.
    clients: Mutex<FxHashMap<u64, Arc<Client>>, rank::Mailbox>,
}

// SAFETY: the slots last for ever, and the host touches them only while it holds `clients`.
unsafe impl Send for Mailbox {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mailbox {}

impl Mailbox {
    pub fn new(cuda: &Entered) -> Result<Self> {
        Ok(Self {
            shared: cuda.allocate_on_host(size_of::<Shared>())?.cast(),
            clients: Mutex::default(),
        })
    }

    pub fn slots_address(&self) -> u64 {
        self.shared.as_ptr() as u64
    }

    /// A word that kernels can write. It is for whoever holds the card's stations.
    pub fn spare_word(&self) -> &AtomicU64 {
        // SAFETY: the memory lasts for ever.
        unsafe { &(*self.shared.as_ptr()).spare_word }
    }

    pub fn admit(&self, serial: u64, client: Arc<Client>) {
        self.clients.lock().insert(serial, client);
    }

    pub fn dismiss(&self, serial: u64) {
        self.clients.lock().remove(&serial);
    }

    /// Answers each wave that is waiting, and says whether there was one.
    pub fn serve(&self, card: &NvidiaCard) -> bool {
        let clients = self.clients.lock();
        let mut was_asked = false;
        for index in 0..SLOTS {
            // SAFETY: the memory lasts for ever. From changing `asked` until it sees the answer,
            // the wave leaves the rest of the slot to us.
            unsafe {
                let slot = &raw mut (*self.shared.as_ptr()).slots[index];
                let asked = AtomicU32::from_ptr(&raw mut (*slot).asked).load(Ordering::Acquire);
                let answered = AtomicU32::from_ptr(&raw mut (*slot).answered);
                if asked == answered.load(Ordering::Relaxed) {
                    continue;
                }
                let caller = (*slot).caller;
                if let Some(client) = clients.get(&caller.serial) {
                    client.answer(card, caller, &mut (*slot).planes);
                }
                answered.store(asked, Ordering::Release);
            }
            was_asked = true;
        }
        was_asked
    }
}

fn lanes_in(mask: u32) -> impl Iterator<Item = usize> {
    (0..LANES as usize).filter(move |lane| mask >> lane & 1 != 0)
}

fn page_fault(card: &NvidiaCard, address: u64, size: usize, access: AccessKind) -> FaultKind {
    FaultKind::Page { address, size: size as u32, access, present: card.find(address).is_some() }
}

impl Client {
    fn answer(&self, card: &NvidiaCard, caller: Caller, planes: &mut [Plane; PLANES]) {
        let Some(Ok(compiled)) = self.variant.compiled.get() else { return };
        let Some(site) = compiled.translation.sites.get(caller.site as usize) else { return };
        let workgroup = self.geometry.workgroup(caller.block);
        let wave = WaveId { workgroup, wave: caller.wave, pc: site.pc };
        let operand = |n: usize, lane: usize| {
            u64::from(planes[2 * n][lane]) | u64::from(planes[2 * n + 1][lane]) << 32
        };
        let untranslated = |why: &str| {
            let name = site.instruction.unwrap_or("an instruction");
            Err(refusal(&format!("`{name}` at {:#x} cannot be translated, as {why}", site.pc)))
        };
        let outcome = match site.request {
            Request::Atomic { op, ty } => {
                let mut results = [[0; LANES as usize]; 2];
                let outcome = lanes_in(caller.lanes).try_for_each(|lane| {
                    let old = update(card, op, ty, [0, 1, 2].map(|n| operand(n, lane)))?;
                    (results[0][lane], results[1][lane]) = (old as u32, (old >> 32) as u32);
                    Ok(())
                });
                planes[..2].copy_from_slice(&results);
                outcome
            }
            Request::Routine { routine, inputs, outputs } => {
                run(card, routine, caller.lanes, planes, [inputs, outputs])
            }
            Request::Interrupt => return self.gpu.interrupt(&wave, operand(0, 0) as u32),
            Request::Jump => match (Location { pc: operand(0, 0), mode: operand(1, 0) as u32 }) {
                target if target.is_halted() => Err(FaultKind::Halted),
                target if card.find(target.pc).is_none() => {
                    Err(page_fault(card, target.pc, 4, AccessKind::Execute))
                }
                target => {
                    untranslated(&format!("nothing foretold that it would go to {target:x?}"))
                }
            },
            Request::Halt => Err(FaultKind::Halted),
            Request::Illegal(ref text) => Err(FaultKind::IllegalInstruction(text.clone())),
            Request::Untranslated(why) => untranslated(why),
        };
        if let Err(kind) = outcome {
            let instruction = site.instruction.map(str::to_owned);
            self.fault.get_or_init(|| Fault { kind, wave, work_item: None, instruction });
        }
    }
}

/// Does one lane's atomic on host memory, and gives what that held.
fn update(
    card: &NvidiaCard,
    op: AtomicOp,
    ty: Type,
    [address, data, compare]: [u64; 3],
) -> std::result::Result<u64, FaultKind> {
    let size = if ty == Type::B64 { 8 } else { 4 };
    let found = card.find(address);
    let mapping = found.as_ref().and_then(|found| found.0.on_host()).filter(|it| it.is_writable());
    let mapping = mapping.ok_or_else(|| page_fault(card, address, size, AccessKind::Write))?;
    if !address.is_multiple_of(size as u64) {
        return Err(FaultKind::MemoryViolation { address });
    }
    let (place, order) = (host_pointer(mapping, address), Ordering::SeqCst);
    let new = |old: u64| op.apply(ty, old, data, compare);
    // SAFETY: the word is aligned, and inside a writable mapping.
    Ok(unsafe {
        match ty {
            Type::B64 => AtomicU64::from_ptr(place.cast()).update(order, order, new),
            _ => AtomicU32::from_ptr(place.cast())
                .update(order, order, |old| new(old.into()) as u32)
                .into(),
        }
    })
}

fn run(
    card: &NvidiaCard,
    routine: Routine,
    lanes: u32,
    planes: &mut [Plane],
    [inputs, outputs]: [usize; 2],
) -> std::result::Result<(), FaultKind> {
    let widen = |plane: &Plane| std::array::from_fn(|lane| plane.get(lane).copied().unwrap_or(0));
    let inputs = Vec::from_iter(planes[..inputs].iter().map(widen));
    let mut outputs = vec![[0; 64]; outputs];
    let mut memory = RoutineMemory { card, lines: FxHashMap::default(), failure: None };
    let call = routine::Call {
        wave_size: WaveSize::Wave32,
        active: lanes.into(),
        inputs: &inputs,
        outputs: &mut outputs,
        memory: &mut memory,
    };
    if routine.run(call).is_ok() {
        planes
            .iter_mut()
            .zip(outputs)
            .for_each(|(to, from)| to.copy_from_slice(&from[..LANES as usize]));
    }
    memory.failure.map_or(Ok(()), Err)
}

struct RoutineMemory<'a> {
    card: &'a NvidiaCard,
    lines: FxHashMap<u64, Vec<u8>>,
    failure: Option<FaultKind>,
}

impl RoutineMemory<'_> {
    fn fail(&mut self, address: u64, size: usize, access: AccessKind) -> Faulted {
        self.failure = Some(page_fault(self.card, address, size, access));
        Faulted
    }

    /// The host cannot reach a running workgroup's own state.
    fn refuse(&mut self, what: &str) -> Faulted {
        let reason = format!("the NVIDIA engine has no {what}; run with WAVEHOST_DEVICE=cpu");
        self.failure = Some(FaultKind::IllegalInstruction(reason));
        Faulted
    }
}

impl routine::Memory for RoutineMemory<'_> {
    fn read(&mut self, _: u32, address: u64, bytes: &mut [u8]) -> std::result::Result<(), Faulted> {
        let size = bytes.len();
        for (byte, at) in bytes.iter_mut().zip(address..) {
            if !self.lines.contains_key(&(at / LINE)) {
                let mut line = vec![0; LINE as usize];
                self.card
                    .read(at - at % LINE, &mut line)
                    .map_err(|_| self.fail(at, size, AccessKind::Read))?;
                self.lines.insert(at / LINE, line);
            }
            *byte = self.lines[&(at / LINE)][(at % LINE) as usize];
        }
        Ok(())
    }

    fn write(&mut self, _: u32, address: u64, bytes: &[u8]) -> std::result::Result<(), Faulted> {
        self.card
            .write(address, bytes)
            .map_err(|_| self.fail(address, bytes.len(), AccessKind::Write))
    }

    fn read_lds(&mut self, _: u32, _: &mut [u8]) -> std::result::Result<(), Faulted> {
        Err(self.refuse("tensor copies"))
    }

    fn write_lds(&mut self, _: u32, _: &[u8]) -> std::result::Result<(), Faulted> {
        Err(self.refuse("tensor copies"))
    }

    fn named_barriers(&mut self) -> std::result::Result<&mut routine::NamedBarriers, Faulted> {
        Err(self.refuse("named barriers"))
    }
}
