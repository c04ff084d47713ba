//! LLVM's assembler and disassembler, as the judge of our decoder.
//!
//! We print what we decoded as assembler text. If LLVM assembles that to the same bits as its own
//! disassembly, the two agree on the opcode, every operand and every modifier.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;
use wavehost_conformance::{Toolchain, output_of};
use wavehost_isa::{Family, decode};

use crate::Machine;

fn tool(name: &str, machine: Machine, input: &Path) -> Command {
    let true16 = if machine.target.family() >= Family::Rdna3 { ",+real-true16" } else { "" };
    let mut tool = Toolchain::find().unwrap().tool(name);
    tool.arg("--triple=amdgcn").arg(format!("--mcpu={}", machine.target));
    tool.arg(format!("--mattr=+wavefrontsize{}{true16}", machine.wave_size.lanes())).arg(input);
    tool
}

fn file_of(lines: impl Iterator<Item = String>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, String::from_iter(lines)).unwrap();
    file
}

/// The first instruction in each piece of code, or a `.long` if there is none.
pub fn disassemble(machine: Machine, pieces: &[Vec<u8>]) -> Vec<String> {
    let labelled = |(index, piece): (usize, &Vec<u8>)| {
        format!("p{index}: .byte {}\n", format!("{piece:?}").trim_matches(['[', ']']))
    };
    let (source, object) =
        (file_of(pieces.iter().enumerate().map(labelled)), NamedTempFile::new().unwrap());
    let mut assembler = tool("llvm-mc", machine, source.path());
    output_of(assembler.args(["--filetype=obj", "-o"]).arg(object.path())).unwrap();
    let mut disassembler = tool("llvm-objdump", machine, object.path());
    let output = disassembler.arg("-dz").env("LLVM_DISABLE_SYMBOLIZATION", "1").output().unwrap();
    // It crashes on some invalid operands. Those pieces are found by halving, and count as none.
    if output.status.signal().is_some() {
        return match pieces.split_at(pieces.len() / 2) {
            ([], _) => vec![".long".into()],
            (first, second) => [first, second].map(|half| disassemble(machine, half)).concat(),
        };
    }
    let listing = String::from_utf8_lossy(&output.stdout);
    let first = |block: &str| block.split("//").next().unwrap().trim().to_owned();
    let texts = Vec::from_iter(listing.split(">:\n").skip(1).map(first));
    assert_eq!(texts.len(), pieces.len());
    texts
}

/// The bytes of each line, if it is a valid instruction.
pub fn assemble(machine: Machine, lines: &[String]) -> Vec<Option<Vec<u8>>> {
    /// Follows each line, which keeps the output in step where one is rejected.
    const MARKER: &str = "s_movk_i32 s101, 0x5eed";
    // After some errors the assembler skips the next line too, so it is given one to spare.
    let source = file_of(lines.iter().map(|line| format!("{line}\n.text\n{MARKER}\n")));
    let mut assembler = tool("llvm-mc", machine, source.path());
    let output = assembler.arg("--show-encoding").stderr(Stdio::null()).output().unwrap();

    let (mut answers, mut answer) = (Vec::new(), None);
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        match line.split_once("; encoding: [") {
            Some((text, _)) if text.contains(MARKER) => answers.push(answer.take()),
            Some((_, encoding)) => {
                let byte = |hex: &str| u8::from_str_radix(hex.strip_prefix("0x")?, 16).ok();
                answer = encoding.trim_end_matches(']').split(',').map(byte).collect();
            }
            None => {}
        }
    }
    assert_eq!(answers.len(), lines.len(), "llvm-mc for {machine:?}: {}", output.status);
    answers
}

/// Drops what only steers the caches, and an offset of zero, which gfx9 can encode in two ways.
/// On an atomic, one of the cache bits also asks for the old value.
fn without_cache_hints(text: &str) -> String {
    let is_atomic = text.contains("_atomic_");
    let word = |word| match word {
        "glc" | "sc0" if is_atomic => word,
        "glc" | "slc" | "dlc" | "scc" | "sc0" | "sc1" | "nt" | "nv" | "lwe" => "",
        "matrix_a_reuse" | "matrix_b_reuse" => "",
        "offset:0x0" => "",
        _ if word.starts_with("th:") && word.contains("RETURN") => "th:TH_ATOMIC_RETURN",
        _ if word.starts_with("th:") || word.starts_with("scope:") => "",
        _ => word,
    };
    Vec::from_iter(text.split(' ').map(word)).join(" ")
}

/// LLVM 22 marks a literal that an inline constant could have stood for, and we do not.
fn without_forced_literals(text: &str) -> String {
    let Some((before, rest)) = text.split_once("lit(") else { return text.into() };
    before.to_owned() + &without_forced_literals(&rest.replacen(')', "", 1))
}

/// Compilers extend the sign of a 16-bit literal, and LLVM does not show the half that is ignored.
fn without_sign_extension(text: &str) -> String {
    let is_narrow = text.split(' ').next().is_some_and(|name| name.contains("16"));
    let word = |word: &str| match word.strip_prefix("0xffff") {
        Some(rest) if is_narrow && rest.trim_end_matches(',').len() == 4 => format!("0x{rest}"),
        _ => word.to_owned(),
    };
    Vec::from_iter(text.split(' ').map(word)).join(" ")
}

/// The instructions that we and LLVM read differently, each with both readings.
pub fn disputes(machine: Machine, pieces: &[Vec<u8>]) -> Vec<(Vec<u8>, String)> {
    let Machine { target, wave_size } = machine;
    let ours = Vec::from_iter(pieces.iter().map(|piece| match decode(target, wave_size, piece) {
        Ok(ours) if ours.size() == piece.len() => ours.to_string(),
        Ok(ours) => format!("<{} bytes long>", ours.size()),
        Err(error) => format!("<{error}>"),
    }));
    let actual = assemble(machine, &ours);

    // Most of our text assembles to the very same bytes, which settles it.
    let open = (0..pieces.len()).filter(|&index| actual[index].as_ref() != Some(&pieces[index]));
    let open = Vec::from_iter(open);
    let theirs =
        disassemble(machine, &Vec::from_iter(open.iter().map(|&index| pieces[index].clone())));
    let plain = |text: &String| without_forced_literals(&without_cache_hints(text));
    let expected = assemble(machine, &Vec::from_iter(theirs.iter().map(plain)));
    let narrowed = Vec::from_iter(open.iter().map(|&index| without_sign_extension(&ours[index])));
    let bits = expected.into_iter().zip(assemble(machine, &narrowed));
    let mut disputes = Vec::new();
    for ((index, theirs), (expected, narrowed)) in open.into_iter().zip(theirs).zip(bits) {
        let (piece, ours) = (&pieces[index], &ours[index]);
        let same_bits = expected.is_some() && (expected == actual[index] || expected == narrowed);
        // Padding can be an instruction that LLVM reads, but would not assemble.
        if !same_bits && without_forced_literals(&theirs) != *ours {
            let both =
                format!("{target} {wave_size:?} {piece:02x?}\n  LLVM: {theirs}\n  ours: {ours}");
            disputes.push((piece.clone(), both));
        }
    }
    disputes
}
