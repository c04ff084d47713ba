//! A compiler's sequence for a quotient or a root costs one operation. Any other is run as written.

use wavehost_isa::ir::{Lanes, Location, Op, Primitive, RegisterSet, VectorRegister};
use wavehost_isa::{Target, lift};

use crate::{Machine, USUAL_MODE, llvm};

const SINGLE: &str = "
    v_div_scale_f32 v2, null, v1, v1, v0
    v_div_scale_f32 v5, vcc_lo, v0, v1, v0
    v_rcp_f32 v3, v2
    v_fma_f32 v4, -v2, v3, 1.0
    v_fmac_f32 v3, v4, v3
    v_mul_f32 v4, v5, v3
    v_fma_f32 v6, -v2, v4, v5
    v_fmac_f32 v4, v6, v3
    v_fma_f32 v2, -v2, v4, v5
    v_div_fmas_f32 v2, v2, v3, v4
    v_div_fixup_f32 v0, v2, v1, v0";

const DOUBLE: &str = "
    v_div_scale_f64 v[4:5], null, v[2:3], v[2:3], v[0:1]
    v_div_scale_f64 v[10:11], vcc_lo, v[0:1], v[2:3], v[0:1]
    v_rcp_f64 v[6:7], v[4:5]
    v_fma_f64 v[8:9], -v[4:5], v[6:7], 1.0
    v_fma_f64 v[6:7], v[6:7], v[8:9], v[6:7]
    v_fma_f64 v[8:9], -v[4:5], v[6:7], 1.0
    v_fma_f64 v[6:7], v[6:7], v[8:9], v[6:7]
    v_mul_f64 v[8:9], v[10:11], v[6:7]
    v_fma_f64 v[4:5], -v[4:5], v[8:9], v[10:11]
    v_div_fmas_f64 v[4:5], v[4:5], v[6:7], v[8:9]
    v_div_fixup_f64 v[0:1], v[4:5], v[2:3], v[0:1]";

const ROOT: &str = "
    v_rsq_f64 v[2:3], v[0:1]
    v_mul_f64 v[4:5], v[0:1], v[2:3]
    v_mul_f64 v[2:3], v[2:3], 0.5
    v_fma_f64 v[6:7], -v[2:3], v[4:5], 0.5
    v_fma_f64 v[4:5], v[4:5], v[6:7], v[4:5]
    v_fma_f64 v[2:3], v[2:3], v[6:7], v[2:3]
    v_fma_f64 v[6:7], -v[4:5], v[4:5], v[0:1]
    v_fma_f64 v[4:5], v[6:7], v[2:3], v[4:5]
    v_fma_f64 v[6:7], -v[4:5], v[4:5], v[0:1]
    v_fma_f64 v[0:1], v[6:7], v[2:3], v[4:5]";

/// The arithmetic that `v0` depends on.
fn arithmetic(source: &str) -> Vec<Primitive> {
    let machine = Machine::all(Target::GFX1100)[0];
    let lines = Vec::from_iter(source.trim().lines().map(str::to_owned));
    let code = Vec::from_iter(llvm::assemble(machine, &lines).into_iter().flat_map(Option::unwrap));
    let mut block =
        lift(&machine.kernel(), Location { pc: 0, mode: USUAL_MODE }, Lanes::Any, &code);
    let mut live = RegisterSet::NONE;
    live.insert(VectorRegister(0));
    block.prune(live);
    let primitives = block.insts.iter().filter_map(|inst| match inst.op {
        Op::Apply(Primitive::Pack | Primitive::Low, _) => None,
        Op::Apply(primitive, _) => Some(primitive),
        _ => None,
    });
    primitives.collect()
}

#[test]
fn the_usual_steps_become_one_division() {
    assert_eq!(arithmetic(SINGLE), [Primitive::DivF32]);
    assert_eq!(arithmetic(DOUBLE), [Primitive::DivF64]);
}

#[test]
fn so_do_those_that_flush_denormals() {
    let source = SINGLE
        .replace("v_fma_f32 v4", "s_denorm_mode 15\nv_fma_f32 v4")
        .replace("v_div_fmas", "s_denorm_mode 12\nv_div_fmas");
    let mut found = arithmetic(&format!("s_denorm_mode 12{source}"));
    found.retain(|&it| it != Primitive::FlushF32);
    assert_eq!(found, [Primitive::DivF32]);
}

#[test]
fn the_usual_steps_become_one_root() {
    let dear = [Primitive::SqrtF64, Primitive::DivF64, Primitive::FmaF64];
    let used = |source: &str| dear.map(|it| arithmetic(source).contains(&it));
    assert_eq!(used(ROOT), [true, false, false]);
    assert_eq!(used(&ROOT.replace("0.5", "1.0")), [true; 3]);
}

#[test]
fn other_steps_are_kept() {
    assert!(arithmetic(&SINGLE.replace("1.0", "2.0")).contains(&Primitive::FmaF32));
    assert!(arithmetic(&DOUBLE.replace("vcc_lo", "s0")).contains(&Primitive::FmaF64));
}
