//! The machine code on the card, as the translator reads it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashMap;
use wavehost_engine::Card;
use wavehost_host::AddressMap;
use wavehost_host::sync::Mutex;
use wavehost_loader::CodeObject;
use wavehost_ptx::{Code, Layout};

use crate::NvidiaCard;

/// Reading VRAM takes about as long for this much as for a byte. It divides every mapping.
const CHUNK: u64 = 4096;

/// A loaded code object.
#[derive(Default)]
pub struct Object {
    layout: Layout,
    /// The functions to which its kernels so far may have stored pointers.
    pub exposed_functions: Mutex<BTreeSet<u64>>,
    pub is_unloaded: AtomicBool,
}

/// Each from its base to the end of its code.
#[derive(Default)]
pub struct Objects(Mutex<AddressMap<u64, Arc<Object>>>);

impl Objects {
    pub fn note(&self, base: u64, elf: Option<&[u8]>) {
        let object = elf.and_then(|elf| CodeObject::parse(elf).ok()).map(|object| {
            Arc::new(Object { layout: Layout::new(&object, base), ..Object::default() })
        });
        let old = match object {
            Some(object) => self.0.lock().insert(base..object.layout.text.end, object),
            None => self.0.lock().remove(base).map(|(_, old)| old),
        };
        old.inspect(|old| old.is_unloaded.store(true, Ordering::Release));
    }

    /// Code that no loader has announced is taken to have no functions.
    pub fn at(&self, pc: u64) -> Arc<Object> {
        let objects = self.0.lock();
        let last = objects.at(pc).map(|(_, object)| object);
        last.filter(|object| object.layout.text.contains(&pc)).cloned().unwrap_or_default()
    }
}

pub struct Reader<'a> {
    card: &'a NvidiaCard,
    object: &'a Object,
    /// Empty where nothing is mapped.
    chunks: FxHashMap<u64, Vec<u8>>,
}

impl<'a> Reader<'a> {
    pub fn new(card: &'a NvidiaCard, object: &'a Object) -> Self {
        Self { card, object, chunks: FxHashMap::default() }
    }

    pub fn read_ranges(&mut self, ranges: &[Range<u64>]) -> Vec<u8> {
        ranges.iter().flat_map(|it| self.read(it.start, (it.end - it.start) as usize)).collect()
    }
}

impl Code for Reader<'_> {
    fn read(&mut self, address: u64, limit: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < limit {
            let at = address.wrapping_add(bytes.len() as u64);
            let chunk = self.chunks.entry(at / CHUNK).or_insert_with(|| {
                let mut chunk = vec![0; CHUNK as usize];
                self.card.read(at - at % CHUNK, &mut chunk).map(|()| chunk).unwrap_or_default()
            });
            let Some(rest @ [_, ..]) = chunk.get((at % CHUNK) as usize..) else { break };
            bytes.extend(&rest[..rest.len().min(limit - bytes.len())]);
        }
        bytes
    }

    fn text(&self) -> Range<u64> {
        self.object.layout.text.clone()
    }

    fn outside_functions(&mut self) -> BTreeSet<u64> {
        &self.object.layout.functions_in_data(self) | &*self.object.exposed_functions.lock()
    }
}
