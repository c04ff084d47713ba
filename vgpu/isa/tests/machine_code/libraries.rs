//! Every distinct instruction in a folder of programs, libraries and code objects.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use rustc_hash::FxHashSet;
use wavehost_isa::ir::Lanes;
use wavehost_isa::{Op, Target, decode};
use wavehost_loader::{CodeObject, EntryTarget, FatBinarySection, Image, images};

use crate::{Machine, USUAL_MODE, assert_none, llvm, targets};

type Instructions = HashMap<Target, Distinct>;

/// Nearly every instruction has been seen before and is one or two words long, so those lengths
/// are looked up without decoding.
#[derive(Default)]
struct Distinct {
    single: FxHashSet<u32>,
    double: FxHashSet<u64>,
    all: FxHashSet<Vec<u8>>,
}

fn collect_folder(folder: &Path, found: &mut Instructions) {
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            collect_folder(&entry.path(), found);
        } else if kind.is_file() {
            let file = std::fs::read(entry.path()).unwrap();
            match FatBinarySection::find(&file) {
                Ok(Some(section)) => images(&file[section.file_range])
                    .for_each(|image| collect_image(image.unwrap(), found)),
                _ => collect_image(&file, found),
            }
        }
    }
}

fn collect_image(bytes: &[u8], found: &mut Instructions) {
    let Ok(image) = Image::parse(bytes) else { return };
    for entry in image.entries() {
        let EntryTarget::Gpu(id) = &entry.target else { continue };
        let is_this = |target: &Target| Some(target.version()) == id.processor.version();
        let Some(target) = targets().into_iter().find(is_this) else { continue };
        let file = image.code(entry).unwrap();
        for segment in
            CodeObject::parse(&file).unwrap().segments().iter().filter(|segment| segment.executable)
        {
            collect_code(target, segment.bytes, found.entry(target).or_default());
        }
    }
}

/// A length that we get wrong shows up later, as bytes that LLVM reads differently.
fn collect_code(target: Target, mut code: &[u8], found: &mut Distinct) {
    let wave_size = Machine::all(target)[0].wave_size;
    while let Some(&first) = code.first_chunk() {
        let single = u32::from_le_bytes(first);
        let double = code.first_chunk().map(|&words| u64::from_le_bytes(words));
        let size = if found.single.contains(&single) {
            4
        } else if double.is_some_and(|double| found.double.contains(&double)) {
            8
        } else {
            let size = decode(target, wave_size, code).ok().map(|instruction| instruction.size());
            found.single.extend((size == Some(4)).then_some(single));
            found.double.extend(double.filter(|_| size == Some(8)));
            found.all.insert(code[..size.unwrap_or(4)].to_vec());
            size.unwrap_or(4)
        };
        code = &code[size..];
    }
}

#[test]
#[ignore = "needs a folder of binaries, in WAVEHOST_TEST_BINARIES"]
fn real_code_decodes_as_llvm_has_it_and_runs() {
    const BATCH: usize = 200_000;
    let folder = wavehost_host::settings::exact("WAVEHOST_TEST_BINARIES")
        .expect("WAVEHOST_TEST_BINARIES is set");
    let mut found = Instructions::new();
    collect_folder(folder.as_ref(), &mut found);
    assert!(!found.is_empty(), "there is no GPU code in {}", folder.display());

    let mut problems = Vec::new();
    for (target, pieces) in found {
        let (machines, pieces) = (Machine::all(target), Vec::from_iter(pieces.all));
        let (mut ops, mut refused) = (BTreeSet::new(), BTreeMap::new());
        for piece in &pieces {
            let Ok(instruction) = decode(target, machines[0].wave_size, piece) else { continue };
            ops.extend(instruction.ops());
            // Linkers pad with these two.
            if !instruction.ops().all(|op| matches!(op, Op::s_code_end | Op::v_illegal)) {
                let reason = machines[0].refusal(piece, USUAL_MODE, Lanes::Any);
                refused.extend(reason.map(|reason| (instruction.name(), reason)));
            }
        }
        problems.extend(refused.into_values());
        for batch in pieces.chunks(BATCH) {
            // What is wrong for one wave size may come from a kernel of the other.
            let mut disputes = llvm::disputes(machines[0], batch);
            for &machine in &machines[1..] {
                let pieces = Vec::from_iter(disputes.iter().map(|(piece, _)| piece.clone()));
                let still: FxHashSet<_> =
                    llvm::disputes(machine, &pieces).into_iter().map(|(piece, _)| piece).collect();
                disputes.retain(|(piece, _)| still.contains(piece));
            }
            problems.extend(disputes.into_iter().map(|(_, why)| why));
        }
        println!("{target}: {} distinct instructions of {} opcodes", pieces.len(), ops.len());
    }
    assert_none(&problems);
}
