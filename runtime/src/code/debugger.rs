//! The list through which a debugger finds GPU code, in the form that `ld.so` uses for libraries.

use std::ffi::{CString, c_char};
use std::ptr;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering};

use wavehost_host::ProcessLocal;
use wavehost_host::sync::Mutex;
use wavehost_kfd::GpuAddress;

/// Says where the trap handler leaves a stopped wave's state: see `kernels/trap_handler.s`.
const TRAP_HANDLER_ABI: i32 = 11;

const CONSISTENT: i32 = 0;
const ADDING: i32 = 1;
const DELETING: i32 = 2;

/// `struct r_debug` of `<link.h>`.
#[repr(C)]
struct Rendezvous {
    version: i32,
    first: AtomicPtr<Link>,
    breakpoint: extern "C" fn(),
    state: AtomicI32,
    linker_base: u64,
}

/// `struct link_map`.
#[repr(C)]
struct Link {
    load_address: u64,
    uri: *const c_char,
    dynamic_section: u64,
    next: *mut Link,
    previous: *mut Link,
}

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals, reason = "debuggers look for this name")]
static _amdgpu_r_debug: Rendezvous = Rendezvous {
    version: TRAP_HANDLER_ABI,
    first: AtomicPtr::new(ptr::null_mut()),
    breakpoint,
    state: AtomicI32::new(CONSISTENT),
    linker_base: 0,
};

/// A debugger stops here before and after each change.
#[inline(never)]
extern "C" fn breakpoint() {
    std::hint::black_box(&_amdgpu_r_debug);
}

pub(crate) fn debugger_rendezvous() -> u64 {
    &raw const _amdgpu_r_debug as u64
}

fn change(state: i32, edit: impl FnOnce()) {
    static CHANGING: ProcessLocal<Mutex<()>> = ProcessLocal::new();
    let _alone = CHANGING.get().lock();
    _amdgpu_r_debug.state.store(state, Ordering::SeqCst);
    breakpoint();
    edit();
    _amdgpu_r_debug.state.store(CONSISTENT, Ordering::SeqCst);
    breakpoint();
}

/// One code object's place in the list.
pub(crate) struct Announcement {
    link: AtomicPtr<Link>,
    pub uri: CString,
}

impl Announcement {
    pub fn new(GpuAddress(load_address): GpuAddress, uri: CString) -> Self {
        let (next, previous) = (ptr::null_mut(), ptr::null_mut());
        let link = Link { load_address, uri: uri.as_ptr(), dynamic_section: 0, next, previous };
        let link = Box::into_raw(Box::new(link));
        // SAFETY: links are live while listed, and only `change` touches them.
        change(ADDING, || unsafe {
            (*link).next = _amdgpu_r_debug.first.swap(link, Ordering::SeqCst);
            if let Some(next) = (*link).next.as_mut() {
                next.previous = link;
            }
        });
        Self { link: AtomicPtr::new(link), uri }
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        // SAFETY: as above; the link came from `Box::into_raw`.
        change(DELETING, || unsafe {
            let Link { next, previous, .. } = *Box::from_raw(*self.link.get_mut());
            match previous.as_mut() {
                Some(previous) => previous.next = next,
                None => _amdgpu_r_debug.first.store(next, Ordering::SeqCst),
            }
            if let Some(next) = next.as_mut() {
                next.previous = previous;
            }
        });
    }
}
