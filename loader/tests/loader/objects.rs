//! Relocations and metadata.

use proptest::prelude::*;
use serde_json::{Value, json};
use wavehost_loader::{ArgumentKind, CodeObject, Error, Kernel, Metadata, limits};

use crate::files::{Object, one_kernel};

fn metadata(notes: Vec<Vec<u8>>) -> Result<Metadata, Error> {
    CodeObject::parse(&Object { notes, ..Object::default() }.encode())?.metadata()
}

fn kernel(fields: Value) -> Result<Kernel, Error> {
    Ok(metadata(vec![one_kernel(fields)])?.kernels.remove(0))
}

fn load(
    relocations: Vec<(u64, u32, u32, i64)>,
    base: u64,
    outside: Option<u64>,
) -> Result<Vec<u8>, Error> {
    let file = Object { relocations, ..Object::default() }.encode();
    CodeObject::parse(&file)?.load(base, |name| outside.filter(|_| name == "outside"))
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn relocations_write_their_own_bytes_only(base in 0..1u64 << 47, outside in 0..1u64 << 47, addend in 0..1i64 << 20) {
        const AT: u64 = Object::ADDRESS;
        let relocations = vec![(AT, 1, 1, addend), (AT + 8, 2, 1, addend), (AT + 17, 3, 2, -addend), (AT + 32, 6, 2, 0), (AT + 120, 13, 0, addend)];
        let inside = base + AT + 16 + addend as u64;
        let mut expected = [vec![0; AT as usize], vec![0xee; 64], vec![0; 64]].concat();
        let writes = [(0, inside, 4), (8, inside >> 32, 4), (17, outside.wrapping_sub(addend as u64), 8), (32, outside, 4), (120, base + addend as u64, 8)];
        for (at, value, size) in writes {
            expected[AT as usize + at..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        prop_assert_eq!(load(relocations, base, Some(outside)).unwrap(), expected);
    }
}

#[test]
fn bad_relocations_are_refused() {
    let error = |relocation| load(vec![relocation], 0, None).unwrap_err();
    assert_eq!(error((Object::ADDRESS, 3, 2, 0)), Error::UndefinedSymbol("outside".into()));
    assert!(matches!(error((Object::ADDRESS + 121, 13, 0, 0)), Error::Malformed { .. }));
    assert!(matches!(error((Object::ADDRESS, 3, 3, 0)), Error::Malformed { .. }));
    assert!(matches!(error((Object::ADDRESS, 99, 1, 0)), Error::Unsupported(_)));
}

#[test]
fn booleans_have_three_spellings() {
    for truth in [false, true] {
        for value in [json!(truth), json!(u8::from(truth)), json!(u8::from(truth).to_string())] {
            let read = kernel(json!({ ".uses_dynamic_stack": value })).unwrap();
            assert_eq!(read.uses_dynamic_stack, truth);
        }
    }
}

#[test]
fn the_notes_of_linked_objects_are_joined() {
    let notes = ["first", "second"].map(|name| one_kernel(json!({ ".name": name })));
    let names: Vec<_> =
        metadata(notes.into()).unwrap().kernels.into_iter().map(|kernel| kernel.name).collect();
    assert_eq!(names, ["first", "second"]);
}

#[test]
fn arguments_lie_within_the_kernarg_size() {
    let read = |kind, offset: u32| {
        let argument = json!({ ".value_kind": kind, ".offset": offset, ".size": 8 });
        kernel(json!({ ".args": [argument], ".kernarg_segment_size": 16 }))
    };
    let kernel = read("hidden_from_the_future", 24).unwrap();
    assert_eq!((kernel.kernarg_size, kernel.arguments[0].kind), (32, ArgumentKind::HiddenUnknown));
    assert!(matches!(read("by_value", u32::MAX), Err(Error::PastLimit { .. })));
    assert!(matches!(read("from_the_future", 0), Err(Error::Malformed { .. })));
}

#[test]
fn unknown_fields_are_skipped_to_a_limited_depth() {
    let nested = |depth| (1..depth).fold(json!(1u64 << 40), |inner, _| json!(["x", inner]));
    let read = |depth| kernel(json!({ ".new": nested(depth), ".vgpr_count": 7 }));
    let limit = limits::METADATA_DEPTH;
    assert_eq!(read(limit.most).unwrap().vgpr_count, 7);
    assert_eq!(read(limit.most + 1), Err(Error::PastLimit { limit, found: limit.most + 1 }));
}
