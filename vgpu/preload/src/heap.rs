//! The one way from this library to `malloc` and `free`, which `build.rs` has the linker enforce.
//!
//! The unwinder that is linked in would give each a second relocation. UCX can replace the allocator
//! by rewriting relocations, but rewrites only one for each name, which would leave us with two heaps.

use std::ffi::c_void;

use crate::export;

// A program may have wrappers of its own.
std::arch::global_asm!(".hidden __wrap_malloc", ".hidden __wrap_free");

unsafe extern "C" {
    fn __real_malloc(size: usize) -> *mut c_void;
    fn __real_free(memory: *mut c_void);
}

export! {
    fn [__wrap_malloc] (size: usize) -> *mut c_void {
        __real_malloc(size)
    }

    fn [__wrap_free] (memory: *mut c_void) -> () {
        __real_free(memory)
    }
}
