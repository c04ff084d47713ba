//! What holds for any bytes at all.

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use wavehost_isa::ir::{self, Input, Lanes, ScalarRegister};
use wavehost_isa::{DecodeError, Instruction, Kernel, Op, Target, decode, entry_block, gaps};

use crate::{Machine, USUAL_MODE, samples, targets};

fn machine() -> impl Strategy<Value = Machine> {
    prop::sample::select(Vec::from_iter(targets().into_iter().flat_map(Machine::all)))
}

proptest! {
    #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_instruction_depends_on_its_own_bytes_and_needs_them_all(
        Machine { target, wave_size } in machine(),
        code in any::<[u8; Instruction::MAX_SIZE]>(),
    ) {
        let decoded = decode(target, wave_size, &code);
        prop_assert_ne!(&decoded, &Err(DecodeError::Truncated));
        if let Ok(instruction) = decoded {
            let size = instruction.size();
            prop_assert!(instruction.to_string().starts_with(instruction.name()));
            prop_assert_eq!(decode(target, wave_size, &code[..size]), Ok(instruction));
            prop_assert_eq!(decode(target, wave_size, &code[..size - 1]), Err(DecodeError::Truncated));
        }
    }

    #[test]
    fn any_code_gives_a_block_and_a_refusal_says_where(
        machine in machine(),
        code in prop::collection::vec(any::<u8>(), 0..64),
        mode in any::<u32>(),
    ) {
        if let Some(reason) = machine.refusal(&code, mode, Lanes::Any) {
            prop_assert!(reason.contains(" at 0x10") && reason.contains("bytes"), "{}", reason);
        }
        prop_assert!(gaps(machine.target, &code).iter().all(|gap| gap.offset < code.len()));
    }

    #[test]
    fn any_descriptor_gives_an_entry_block(machine in machine(), descriptor in any::<[u8; 64]>()) {
        let block = entry_block(&Kernel::new(machine.target, 0x1000, &descriptor));
        prop_assert_eq!(block.exit.successors().count(), 1);
    }

    #[test]
    fn a_kernel_without_a_descriptor_starts_with_its_user_data(machine in machine(), count in 0..=16u8) {
        let rsrc = [0, u32::from(count) << 1, 0];
        let block = entry_block(&Kernel::from_registers(machine.target, 0x1000, rsrc, machine.wave_size));
        let given = block.insts.iter().filter_map(|inst| {
            let ir::Op::WriteScalar(register, value) = inst.op else { return None };
            let ir::Op::Input(Input::UserData(word)) = block[value].op else { return None };
            Some((register, word))
        });
        prop_assert!(given.eq((0..count).map(|word| (ScalarRegister(word), word))));
    }
}

/// The builder asserts the type and shape of every operand, so this tries every meaning with
/// operands and modifiers that no assembler would allow.
#[test]
fn every_meaning_builds_well_formed_ir_in_every_mode() {
    let mut rng = Rng::with_seed(1);
    for machine in targets().into_iter().flat_map(Machine::all) {
        let mut ran = Vec::new();
        for (op, code) in samples::attempts(&mut rng, machine.target, Op::ALL, 24) {
            let Ok(instruction) = decode(machine.target, machine.wave_size, &code) else {
                continue;
            };
            let mode = if rng.bool() { USUAL_MODE } else { rng.u32(..) & 0xf080_03ff };
            let lanes = if rng.bool() { Lanes::All } else { Lanes::Any };
            if machine.refusal(&code[..instruction.size()], mode, lanes).is_none() {
                ran.push(op);
            }
        }
        ran.dedup();
        assert!(ran.len() > 900, "only {} instructions ran on {machine:?}", ran.len());
    }
}

#[test]
fn an_instruction_that_we_lack_is_reported_with_its_name_address_and_bytes() {
    // `s_nop 0`, then `ds_gws_sema_v gds`.
    let code = [0, 0, 0x80, 0xbf, 0, 0, 0x6a, 0xd8, 0, 0, 0, 0];
    let reason = Machine::all(Target::GFX1100)[0].refusal(&code, USUAL_MODE, Lanes::All).unwrap();
    for part in ["ds_gws_sema_v", "0x1004", "00 00 6a d8 00 00 00 00"] {
        assert!(reason.contains(part), "{reason}");
    }
    let gaps = gaps(Target::GFX1100, &code);
    assert!(matches!(&gaps[..], [gap] if gap.name == "ds_gws_sema_v" && gap.offset == 4));
}
