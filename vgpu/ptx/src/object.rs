//! Where a loaded code object has its machine code and its data.

use std::collections::BTreeSet;
use std::ops::Range;

use wavehost_loader::CodeObject;

/// The GPU memory that a kernel's code is in.
pub trait Code {
    /// Up to `limit` bytes from `address` on; none if it is not mapped.
    fn read(&mut self, address: u64, limit: usize) -> Vec<u8>;

    /// The machine code of the kernel's code object.
    fn text(&self) -> Range<u64>;

    /// The functions in it that the kernel may be handed pointers to.
    fn outside_functions(&mut self) -> BTreeSet<u64>;
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub text: Range<u64>,
    /// The data that the file gives values to, where tables of functions are.
    pub data: Vec<Range<u64>>,
}

impl Layout {
    /// That of `object`, once it is loaded at `base`.
    pub fn new(object: &CodeObject, base: u64) -> Self {
        let places = |executable: bool| {
            let segments = object.segments().iter().filter(move |it| it.executable == executable);
            segments.map(|it| base + it.offset..base + it.offset + it.bytes.len() as u64)
        };
        let text = places(true).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        Self { text: text.unwrap_or_default(), data: places(false).collect() }
    }

    /// The pointers into the machine code that the data holds.
    pub fn functions_in_data(&self, code: &mut dyn Code) -> BTreeSet<u64> {
        let mut functions = BTreeSet::new();
        for range in &self.data {
            let start = range.start.next_multiple_of(8);
            let bytes = code.read(start, range.end.saturating_sub(start) as usize);
            let words = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            functions.extend(words.filter(|word| self.text.contains(word)));
        }
        functions
    }
}
