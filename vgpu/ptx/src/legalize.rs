//! Restates the operations that PTX has no good instruction for, in terms of those that it has.

use wavehost_compiler::Carries;
use wavehost_isa::WaveSize;
use wavehost_isa::ir::{Block, Builder, Op, Primitive as P, Value};
use wavehost_isa::routine::{Product, Routine, Sum};

use crate::LANES;

pub fn legalize(block: &Block) -> Block {
    let claims = |op: &Op| matches!(op, Op::Apply(P::FmaErrorF32 | P::FmaErrorF64, _));
    let block = &*wavehost_compiler::legalize(block, WaveSize::Wave32, claims);
    let builder = Builder::new(WaveSize::Wave32, block.lanes);
    let b = &builder;
    // The results of the latest routine, if it has been spelled out.
    let mut parts = Vec::new();
    let mut carries = Carries::default();
    let exit = b.append_with(block, |op| match *op {
        Op::Apply(..) => carries.join(b, op),
        Op::Routine { routine, ref inputs, .. } => {
            parts = spell_out(b, routine, inputs)?;
            parts.first().copied()
        }
        Op::Part(whole, index) if parts.first() == Some(&whole) => Some(parts[usize::from(index)]),
        _ => None,
    });
    builder.finish(exit)
}

/// The host runs the routines that are not spelled out here.
fn spell_out(b: &Builder, routine: Routine, inputs: &[Value]) -> Option<Vec<Value>> {
    match (routine, inputs) {
        (Routine::Scatter, &[value, target]) => Some(vec![scatter(b, value, target)]),
        (Routine::Product(product), _) if product.sum != Sum::F64 => {
            Some(multiply(b, product, inputs))
        }
        _ => None,
    }
}

fn scatter(b: &Builder, value: Value, target: Value) -> Value {
    let senders = (0..LANES.ilog2()).fold(b.active(), |senders, bit| {
        let has_bit = b.ballot(b.ne(b.and(target, 1u32 << bit), 0));
        let flip = b.lane_table(|lane| (lane >> bit & 1).wrapping_sub(1));
        b.and(senders, b.xor(has_bit, flip))
    });
    let highest = b.sub(LANES - 1, b.leading_zeros(senders));
    b.select(b.ne(senders, 0), b.shuffle(value, highest), 0)
}

/// Adds the products one by one, as the routine does. Tensor cores would round differently.
fn multiply(b: &Builder, product: Product, inputs: &[Value]) -> Vec<Value> {
    let (factors, addends) = inputs.split_at(2 * usize::from(product.elements));
    let factors = Vec::from_iter(factors.chunks(product.elements.into()));
    let lanes = LANES as usize;
    let sum = |(element, &addend): (usize, &Value)| {
        let terms = Vec::from_iter((0..lanes).map(|lane| product.terms(lanes, element, lane)));
        (0..product.depth.into()).fold(addend, |sum, k: usize| {
            let [x, y] = [0, 1].map(|matrix| {
                let holder = b.lane_table(|lane| terms[lane as usize][k][matrix].1 as u32);
                b.shuffle(factors[matrix][terms[0][k][matrix].0], holder)
            });
            if product.sum == Sum::I32 { b.add(b.mul(x, y), sum) } else { b.fma_f32(x, y, sum) }
        })
    };
    addends.iter().enumerate().map(sum).collect()
}
