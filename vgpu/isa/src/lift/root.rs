//! The Newton–Raphson steps with which compilers turn `v_rsq_f64` into a correctly rounded root.
//!
//! As with a division, where one block holds them all their result is stated as a single square
//! root, and the steps remain only if something else reads them.

use super::{Step, float};
use crate::ir::{Primitive as P, Value};

/// `sum`, which is a fused multiply-add, or the square root that it is the last step to.
pub fn recognized(s: &Step, sum: Value) -> Value {
    let Some(x) = radicand(s, sum).filter(|&x| usual_steps(s, x) == sum) else { return sum };
    // The steps multiply zero by infinity. Compilers set those two aside, and scale up a number so
    // small that the remainders would underflow.
    let is_extreme = s.or_bool(s.is_zero(x), s.eq_f64(x, f64::INFINITY));
    s.select64(is_extreme, f64::NAN, s.sqrt_f64(x))
}

/// The `x` in `root + (x - root²) * anything`.
fn radicand(s: &Step, sum: Value) -> Option<Value> {
    let [_, remainder, root] = s.arguments_of(sum, P::FmaF64)?;
    let [factor, _, x] = s.arguments_of(remainder, P::FmaF64)?;
    (factor == root).then_some(x)
}

fn usual_steps(s: &Step, x: Value) -> Value {
    let (estimate, half) = (float::reciprocal_root(s, x), s.constant(0.5f64));
    let [root, half_inverse] = [x, half].map(|it| s.rounded_mul(it, estimate));
    let error = s.rounded_fma(s.negated(half_inverse), root, half);
    let [root, half_inverse] = [root, half_inverse].map(|it| s.rounded_fma(it, error, it));
    let refine = |root| s.rounded_fma(s.rounded_fma(s.negated(root), root, x), half_inverse, root);
    refine(refine(root))
}
