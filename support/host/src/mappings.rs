//! What Linux has mapped at an address of the process.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const MAPS: &str = "/proc/self/maps";

/// One line of `/proc/self/maps`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<u64>,
    pub is_readable: bool,
    pub is_writable: bool,
}

/// Before Linux 6.11 this reads the list up to `address`, which takes fifty times as long.
pub fn at(address: u64) -> Option<Mapping> {
    query(address).or_else(|| Some(search(address)?.0))
}

pub fn file_at(address: u64) -> Option<PathBuf> {
    let (_, line) = search(address)?;
    Some(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..]).into())
}

fn query(address: u64) -> Option<Mapping> {
    const PROCMAP_QUERY: u32 = 0xc068_6611;
    let mut words = [0u64; 13];
    (words[0], words[2]) = (size_of_val(&words) as u64, address);
    let file = File::open(MAPS).ok()?;
    // SAFETY: the words are a `procmap_query` that asks for no name, and so holds no pointer.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), PROCMAP_QUERY as _, &raw mut words) };
    let [_, _, _, start, end, flags, ..] = words;
    let (is_readable, is_writable) = (flags & 1 != 0, flags & 2 != 0);
    (result == 0).then_some(Mapping { range: start..end, is_readable, is_writable })
}

/// Also gives the line.
fn search(address: u64) -> Option<(Mapping, Vec<u8>)> {
    let parse = |line: Vec<u8>| {
        let mut fields = line.split(|byte| b"- ".contains(byte));
        let mut bound = || u64::from_str_radix(str::from_utf8(fields.next()?).ok()?, 16).ok();
        let range = bound()?..bound()?;
        let permissions = line.split(|&byte| byte == b' ').nth(1)?;
        let [is_readable, is_writable] = [b'r', b'w'].map(|it| permissions.contains(&it));
        Some((Mapping { range, is_readable, is_writable }, line))
    };
    let lines = BufReader::new(File::open(MAPS).ok()?).split(b'\n').map_while(Result::ok);
    let found = lines.filter_map(parse).find(|(mapping, _)| mapping.range.end > address);
    found.filter(|(mapping, _)| mapping.range.start <= address)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pages::{self, PAGE_SIZE};

    #[test]
    fn both_ways_of_asking_find_a_mapping_between_guards() {
        let guard = pages::map_aligned(4 * PAGE_SIZE, PAGE_SIZE, libc::PROT_NONE).unwrap();
        let range = guard + PAGE_SIZE..guard + 3 * PAGE_SIZE;
        // SAFETY: the pages are this test's.
        unsafe { libc::mprotect(range.start as _, 2 * PAGE_SIZE as usize, libc::PROT_READ) };
        let expected = Mapping { range: range.clone(), is_readable: true, is_writable: false };
        assert_eq!(at(range.end - 1).as_ref(), Some(&expected));
        assert_eq!(search(range.start).unwrap().0, expected);
        assert!(!at(range.end).unwrap().is_readable);
        assert_eq!(at(0), None);
    }
}
