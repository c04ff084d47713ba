//! The kernels, for x86-64.
//!
//! All that a kernel calls is inlined into it, which is how generic code comes to be compiled for
//! the kernel's instructions, and how a tile's sums come to be in registers.
//!
//! # Safety
//! Every unsafe function here needs the same promise: the host has the job's extensions, the vectors
//! are those that the job was made for, and the areas hold its planes and panels.

mod brain_floats;
mod bytes;
mod plain;
mod walk;
mod vector;

use std::arch::x86_64::{__m256i, __m512i};

use super::job::Job;
use super::panel::Packing;
use super::place::Areas;
use crate::host::Extensions;

type Kernel = unsafe extern "C" fn(&Job, Areas);

pub fn of(job: &Job) -> Kernel {
    macro_rules! kernel {
        ($features:literal, $run:expr) => {{
            #[target_feature(enable = $features)]
            unsafe extern "C" fn kernel(job: &Job, areas: Areas) {
                // SAFETY: the caller's promise.
                unsafe { $run(job, areas) }
            }
            kernel
        }};
        ($run:expr) => {
            kernel!("avx512bw,avx512dq,avx512vbmi,avx512vnni", $run)
        };
    }
    match (job.extensions, job.packing) {
        (Extensions::Avx2(_), _) => kernel!("avx2,fma,f16c", plain::run::<__m256i>),
        (_, Packing::Single | Packing::Shorts) => kernel!(plain::run::<__m512i>),
        (_, Packing::Bytes) => kernel!(bytes::run),
        (_, Packing::BrainFloats) => kernel!(brain_floats::run),
    }
}
