//! Makes up for what being audited costs a program: room for its libraries' thread-local data.
//!
//! glibc sizes each thread's static block before it loads an audit library, and so before it has
//! seen the program's libraries. One whose data must be in that block, as jemalloc's and the
//! sanitizers' must, then fails to load. A tunable adds room, but every thread's stack pays for it.
//! So a process that runs short starts again with just enough, before any of its code has run.

use std::ffi::{CStr, CString, c_char};
use std::fs::{self, File};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, ptr};

use goblin::elf64::header::{Header, SIZEOF_EHDR};
use goblin::elf64::program_header::{PT_TLS, ProgramHeader, SIZEOF_PHDR};
use wavehost_host::settings;

pub const TUNABLES: &str = "GLIBC_TUNABLES";
const ROOM: &str = "glibc.rtld.optional_static_tls=";
const DEFAULT_ROOM: u64 = 512;
/// What glibc has to spare besides, at the least.
const SURPLUS: u64 = 1024;
/// Precedes what we add to the tunables. glibc skips a name that it does not know.
const OURS: &str = ":wavehost.restarted=1";

/// Notes a library that the program starts with. This may not return.
pub fn make_room_for(library: &Path) {
    static NEEDED: AtomicU64 = AtomicU64::new(0);
    let Some(size) = size_of_data(library) else { return };
    let needed = NEEDED.fetch_add(size, Ordering::Relaxed) + size;
    let tunables =
        settings::exact(TUNABLES).and_then(|it| it.into_string().ok()).unwrap_or_default();
    let room = room_in(&tunables);
    if needed > room + SURPLUS {
        restart(&format!("{tunables}{OURS}:{ROOM}{}", room + needed));
    }
}

/// Cuts ours off the tunables, since the program's children have other needs.
pub fn remove_ours(tunables: &mut [u8]) {
    if let Some(start) = tunables.windows(OURS.len()).position(|text| text == OURS.as_bytes()) {
        tunables[start] = 0;
    }
}

fn room_in(tunables: &str) -> u64 {
    let mut values = tunables.rsplit(':').filter_map(|tunable| tunable.strip_prefix(ROOM));
    let parse = |value: &str| match value.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => value.parse().ok(),
    };
    values.find_map(parse).unwrap_or(DEFAULT_ROOM)
}

/// The most that a library's thread-local data takes, with padding, if it has any.
fn size_of_data(library: &Path) -> Option<u64> {
    let (file, mut header) = (File::open(library).ok()?, [0u64; SIZEOF_EHDR / 8]);
    file.read_exact_at(bytemuck::cast_slice_mut(&mut header), 0).ok()?;
    let header = Header::from_bytes(bytemuck::cast_ref(&header));
    let mut table = vec![0; usize::from(header.e_phnum) * SIZEOF_PHDR];
    file.read_exact_at(&mut table, header.e_phoff).ok()?;
    let segments = ProgramHeader::from_bytes(&table, header.e_phnum.into());
    segments.iter().find(|it| it.p_type == PT_TLS).map(|it| it.p_memsz + it.p_align)
}

/// The file that the kernel started, which may be a script's interpreter or an explicit `ld.so`. The
/// path that was asked for is better if it leads there, as the process is named after that.
fn program() -> Option<PathBuf> {
    let file = env::current_exe().ok()?;
    // SAFETY: Linux gives every process this entry, and it is a C string.
    let asked = crate::as_path(unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as _) });
    Some(if asked.canonicalize().is_ok_and(|it| it == file) { asked.to_owned() } else { file })
}

/// Returns only if it fails, and leaves the dynamic loader to complain.
fn restart(tunables: &str) -> Option<()> {
    let program = CString::new(program()?.into_os_string().into_vec()).ok()?;
    let line = fs::read("/proc/self/cmdline").ok().filter(|line| line.ends_with(&[0]))?;
    let words = line.split_inclusive(|&byte| byte == 0).map(|word| word.as_ptr().cast());
    let words: Vec<*const c_char> = words.chain([ptr::null()]).collect();
    // SAFETY: the process has one thread yet, and each word ends in a null byte.
    unsafe {
        env::set_var(TUNABLES, tunables);
        libc::execv(program.as_ptr(), words.as_ptr());
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_tunable_decides_the_room() {
        assert_eq!(room_in("glibc.malloc.check=3"), DEFAULT_ROOM);
        assert_eq!(room_in(&format!("{ROOM}100{OURS}:{ROOM}0x2000:other=1")), 0x2000);
    }
}
