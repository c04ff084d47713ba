//! Device code in host files, wherever a compiler leaves it.

use wavehost_loader::kpack::Search;
use wavehost_loader::{Error, containers, limits};

use crate::containers::wrappings;
use crate::files::{Object, bundle, fields, hip_id};
use crate::kpack_files::reference;

/// An x86-64 program whose one segment has these sections.
fn program(sections: &[(&str, &[u8])]) -> Vec<u8> {
    let names = String::from_iter(sections.iter().map(|(name, _)| format!("\0{name}"))) + "\0";
    let (mut file, mut table, mut name) = (vec![0; 64 + 56], vec![0; 64], 1);
    for (text, bytes) in sections.iter().chain([&("", names.as_bytes())]) {
        let place = [0, 0, file.len(), bytes.len(), 0, 1, 0].map(|word| (word as u64, 8));
        table.extend([fields(&[(name, 4), (1, 4)]), fields(&place)].concat());
        file.extend(*bytes);
        name += text.len() as u64 + 1;
    }
    let (end, count) = (file.len() as u64, sections.len() as u64 + 2);
    let start = [
        b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec(),
        fields(&[(3, 2), (62, 2), (1, 4), (0, 8), (64, 8), (end, 8), (0, 4)]),
        fields(&[64, 56, 1, 64, count, count - 1].map(|value| (value, 2))),
        fields(&[1, 0, 0, 0, end, end, 8].map(|word| (word, 8))),
    ];
    file.splice(..64 + 56, start.concat());
    [file, table].concat()
}

fn without_section_headers(mut file: Vec<u8>) -> Vec<u8> {
    file[40..48].fill(0);
    file[60..64].fill(0);
    file
}

/// With the number of sections and the index of their names kept as a file of 65,280 keeps them.
fn with_extended_numbering(mut file: Vec<u8>) -> Vec<u8> {
    let first = u64::from_le_bytes(file[40..48].try_into().unwrap()) as usize;
    file.copy_within(60..62, first + 32);
    file.copy_within(62..64, first + 40);
    file[60..64].copy_from_slice(&[0, 0, 0xff, 0xff]);
    file
}

/// LLVM's, with an entry for each GPU. All hold `code`.
fn offload_binary(version: u64, gpus: &[&str], code: &[u8]) -> Vec<u8> {
    let (count, pair_size) = (gpus.len() as u64, 8 * (version + 1));
    let (pairs, strings) = (32 + 40 * count, 32 + (40 + pair_size) * count);
    let (mut entries, mut pair_table, mut text) = (Vec::new(), Vec::new(), b"arch\0".to_vec());
    let image = strings + gpus.iter().fold(5, |size, gpu| size + gpu.len() as u64 + 1);
    for gpu in gpus {
        entries.extend([0x10001, pairs + pair_table.len() as u64 * 8, 1, image, code.len() as u64]);
        let pair = [strings, strings + text.len() as u64, gpu.len() as u64];
        pair_table.extend(&pair[..version as usize + 1]);
        text.extend([gpu.as_bytes(), b"\0"].concat());
    }
    let last = if version == 1 { 40 } else { count };
    let header = vec![version << 32 | 0xad10_ff10, image + code.len() as u64, 32, last];
    let words = [header, entries, pair_table].concat().into_iter().flat_map(u64::to_le_bytes);
    [words.collect(), text, code.to_vec()].concat()
}

/// Each unit's targets. All its code must be `Object`'s.
fn units(file: &[u8]) -> Result<Vec<String>, Error> {
    let mut all = Vec::new();
    for container in containers(file)? {
        for unit in container.open("/absent/file".as_ref(), &Search::default(), None)?.units {
            let unit = unit?;
            assert!(
                unit.variants.iter().all(|it| it.code().unwrap() == Object::default().encode())
            );
            all.push(Vec::from_iter(unit.targets().map(ToString::to_string)).join(" "));
        }
    }
    Ok(all)
}

fn cases() -> Vec<(Vec<u8>, Vec<&'static str>)> {
    let code = Object::default().encode();
    let bundles = wrappings(&bundle(&[(hip_id("gfx906"), code.clone())])).concat();
    let old = ["gfx90a:xnack+", "sm_80"].map(|gpu| offload_binary(1, &[gpu], &code)).join(&0);
    let new = offload_binary(2, &["gfx942", "gfx1030"], &code);
    let data = [b"CCOB and __CLANG_OFFLOAD_BUNDLE__ are only text here", &code[..]].concat();
    vec![
        (program(&[(".hip_fatbin", &bundles)]), vec!["gfx906"; 7]),
        (program(&[(".llvm.offloading", &old)]), vec!["gfx90a:xnack+ sm_80"]),
        (program(&[(".llvm.offloading", &new)]), vec!["gfx942 gfx1030"]),
        (program(&[(".rodata", &data), (".gnu.offload_funcs", &[0; 8])]), vec!["gfx1100"]),
    ]
}

pub fn specimens() -> Vec<Vec<u8>> {
    let named = Vec::from_iter(cases().into_iter().skip(1).map(|(file, _)| file));
    [named.clone(), named.into_iter().map(without_section_headers).collect()].concat()
}

#[test]
fn code_is_found_with_or_without_section_headers() {
    for (file, expected) in cases() {
        assert_eq!(units(&file).unwrap(), expected);
        assert_eq!(units(&with_extended_numbering(file.clone())).unwrap(), expected);
        assert_eq!(units(&without_section_headers(file)).unwrap(), expected);
    }
}

#[test]
fn an_object_file_of_gccs_has_no_target_yet() {
    let file = program(&[(".gnu.offload_lto_.opts", &Object::default().encode())]);
    assert_eq!(units(&file).unwrap(), ["undecided"]);
}

#[test]
fn a_code_object_among_an_ordinary_programs_data_is_not_its_code() {
    assert_eq!(units(&program(&[(".rodata", &Object::default().encode())])), Ok(vec![]));
}

#[test]
fn what_is_left_of_a_split_binarys_bundles_is_ignored() {
    let scraps = bundle(&[(hip_id("gfx906"), vec![0; 8])]);
    let file = program(&[(".hip_fatbin", &scraps), (".rocm_kpack_ref", &reference("a", &["b"]))]);
    for file in [file.clone(), without_section_headers(file)] {
        let found = containers(&file).unwrap();
        assert!(matches!(&found[..], [only] if only.is_in_archives()));
    }
}

#[test]
fn a_search_gives_up_among_too_many_false_starts() {
    let file = without_section_headers(program(&[(".rodata", &b"CCOB".repeat(2000))]));
    assert!(matches!(units(&file), Err(Error::PastLimit { limit: limits::FALSE_STARTS, .. })));
}
