//! What a binary keeps in place of the device code that was moved out of it.

use crate::message_pack::{Reader, malformed};
use crate::{Result, limits};

/// The binary's name in its archives, and where they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    name: String,
    pub(super) patterns: Vec<String>,
}

impl Reference {
    /// How one starts, with either field first.
    pub(crate) const STARTS: [&[u8]; 2] = [b"\x82\xabkernel_name", b"\x82\xb2kpack_search_paths"];

    /// It states no length, so `bytes` may run on past its end.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = &bytes[..bytes.len().min(limits::KPACK_REFERENCE_SIZE.most as usize)];
        let (mut name, mut patterns) = (None, Vec::new());
        Reader(bytes).map(|reader, key| match key {
            b"kernel_name" => reader.string().map(|text| name = Some(text.to_owned())),
            b"kpack_search_paths" => (0..reader.array()?)
                .try_for_each(|_| reader.string().map(|text| patterns.push(text.to_owned()))),
            _ => reader.skip(),
        })?;
        match name {
            Some(name) if !patterns.is_empty() => Ok(Self { name, patterns }),
            _ => Err(malformed("a kpack reference needs a kernel_name and kpack_search_paths")),
        }
    }

    /// What the archives call the code of the binary's wrapper number `index`.
    pub fn key(&self, index: u32) -> String {
        format!("{}#{index}", self.name)
    }

    pub(super) fn owns(&self, key: &str) -> bool {
        key.rsplit_once('#').is_some_and(|(name, _)| name == self.name)
    }
}
