//! The HSA and HIP C types, generated from `include/`.
//!
//! bindgen's output is committed, so that a build needs no libclang. `tests/headers` regenerates
//! it, and compares every size, offset, constant and signature with AMD's headers. C enums are
//! plain integers here, because a C caller may pass any value.

#![no_std]
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]
#![allow(unpredictable_function_pointer_comparisons, clippy::undocumented_unsafe_blocks)]

// bindgen's accessors for bit-fields are not to clippy's taste.
#[allow(clippy::all)]
pub mod hip;
pub mod hsa;
pub mod tables;
