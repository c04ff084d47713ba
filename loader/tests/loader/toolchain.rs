//! What the real compiler emits.

use std::fs;
use std::path::Path;

use wavehost_conformance::{Toolchain, output_of};
use wavehost_loader::ArgumentKind::{ByValue, GlobalBuffer, HiddenPrintfBuffer};
use wavehost_loader::{
    CodeObject, FatBinarySection, Format, Image, Processor, SymbolKind, TargetId, images,
};

use crate::containers::assert_measured_exactly;

fn build(tool: &str, input: &str, flags: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("output");
    let mut command = Toolchain::find().unwrap().tool(tool);
    command.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/loader"));
    output_of(command.args(flags).arg(input).arg("-o").arg(&output)).unwrap();
    fs::read(output).unwrap()
}

fn check_module(code: &[u8], target: &str, version: u8) {
    const BASE: u64 = 0x7f00_0000_0000;
    assert_measured_exactly(code);
    let object = CodeObject::parse(code).unwrap();
    assert_eq!((object.target().to_string().as_str(), object.version()), (target, version));

    let metadata = object.metadata().unwrap();
    let kernel = &metadata.kernels[0];
    assert_eq!(
        (kernel.name.as_str(), kernel.group_segment_size, kernel.max_workgroup_size),
        ("step", 256, 128)
    );
    let arguments: Vec<_> =
        kernel.explicit_arguments().map(|a| (a.kind, a.offset, a.size)).collect();
    assert_eq!(arguments, [(GlobalBuffer, 0, 8), (ByValue, 8, 1), (ByValue, 16, 8)]);
    assert!(kernel.arguments.iter().any(|argument| argument.kind == HiddenPrintfBuffer));
    assert_eq!(
        metadata.printf_formats().map(|(_, format)| format).collect::<Vec<_>>(),
        [b"small, %d\n"]
    );

    let symbols = object.symbols().unwrap();
    let symbol = |name: &str| *symbols.iter().find(|symbol| symbol.name == name).unwrap();
    assert!(symbols.iter().all(|symbol| object.symbol(symbol.name) == Ok(Some(*symbol))));
    assert_eq!(object.symbol("step.k"), Ok(None));
    let variables = object.variables().unwrap();
    assert!(variables.contains(&symbol("counter")) && !variables.contains(&symbol("step.kd")));
    let SymbolKind::Kernel(descriptor) = symbol(&kernel.symbol).kind else {
        panic!("not a descriptor")
    };
    assert_eq!(
        symbol("step.kd").offset.wrapping_add_signed(descriptor.entry_offset),
        symbol("step").offset
    );
    assert_eq!((descriptor.group_segment_size, descriptor.wave32), (256, kernel.wave_size == 32));

    let memory = object.load(BASE, |_| None).unwrap();
    let value = |name| &memory[symbol(name).offset as usize..][..symbol(name).size as usize];
    assert_eq!(value("counter"), 7i32.to_le_bytes());
    assert_eq!(value("where"), (BASE + symbol("counter").offset).to_le_bytes());
}

#[test]
fn a_host_object_with_a_compressed_bundle() {
    let targets = ["--offload-arch=gfx90a:xnack+", "--offload-arch=gfx11-generic"];
    let flags = ["-c", "--offload-compress", "-mcode-object-version=6", "-mprintf-kind=buffered"];
    let file = build("hipcc", "module.hip", &[&targets[..], &flags].concat());
    let section = FatBinarySection::find(&file).unwrap().unwrap();
    let image = Image::parse(images(&file[section.file_range]).next().unwrap().unwrap()).unwrap();
    assert_eq!(image.format(), Format::CompressedBundle);
    for (gpu, target) in [("gfx90a:sramecc+:xnack+", "gfx90a:xnack+"), ("gfx1151", "gfx11-generic")]
    {
        let (entry, _) = image.choose(&gpu.parse().unwrap()).unwrap();
        check_module(&image.code(entry).unwrap(), target, 6);
    }
}

#[test]
fn plain_bundles_of_older_versions() {
    for version in [4, 5] {
        let flag = format!("-mcode-object-version={version}");
        let bytes = build(
            "hipcc",
            "module.hip",
            &["--genco", "--offload-arch=gfx906", "-mprintf-kind=buffered", &flag],
        );
        let image = Image::parse(&bytes).unwrap();
        check_module(&image.code(&image.entries()[0]).unwrap(), "gfx906", version);
    }
}

#[test]
fn the_processor_table_agrees_with_llvm() {
    // LLVM 21 has withdrawn the first two, and came before the others.
    let unknown = ["gfx940", "gfx941", "gfx1251", "gfx12-5-generic"];
    for processor in Processor::all().filter(|processor| !unknown.contains(&processor.name())) {
        let cpu = format!("-mcpu={processor}");
        let flags =
            ["-triple=amdgcn-amd-amdhsa", "-filetype=obj", "--amdhsa-code-object-version=6", &cpu];
        let object = build("llvm-mc", "/dev/null", &flags);
        let target = Image::parse(&object).unwrap().entries()[0].target.to_string();
        assert_eq!(target.parse(), Ok(TargetId::new(processor)));
        // Bits 8 and 10 of `e_flags` say that the feature exists and may be on or off. A gfx1250's
        // are set although clang lets no target id name them.
        let flags = if processor.name() == "gfx1250" { 0 } else { object[49] };
        assert_eq!(
            (flags & 1 != 0, flags & 4 != 0),
            (processor.has_xnack(), processor.has_sramecc()),
            "{processor}"
        );
    }
}
