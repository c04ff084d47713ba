//! Bundles in each wrapping, and their limits.

use proptest::collection::vec;
use proptest::prelude::*;
use wavehost_loader::{Error, Image, Wrapper, images, limits, measure};

use crate::files::{Object, bundle, compress, fields, hip_id};

/// Plain, then every version and method of compression.
pub fn wrappings(plain: &[u8]) -> Vec<Vec<u8>> {
    let compressed =
        (1..=3).flat_map(|version| [false, true].map(|zstd| compress(plain, version, zstd)));
    compressed.chain([plain.to_vec()]).collect()
}

fn entries() -> impl Strategy<Value = Vec<(String, Vec<u8>)>> {
    let id = prop::sample::select(&["gfx906", "gfx90a:xnack+", "gfx11-generic", "gfx9999"])
        .prop_map(hip_id);
    vec((id, vec(any::<u8>(), 0..300)), 0..5)
}

/// Fails if `measure` asks for a byte past the image's end.
pub fn assert_measured_exactly(image: &[u8]) {
    assert_eq!(measure(|length| &image[..length]).unwrap().len(), image.len());
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn entries_come_back_as_they_went_in(entries in entries()) {
        for bytes in wrappings(&bundle(&entries)) {
            assert_measured_exactly(&bytes);
            let image = Image::parse(&bytes).unwrap();
            let read = image.entries().iter().map(|entry| (hip_id(&entry.target.to_string()), image.code(entry).unwrap().to_vec()));
            prop_assert_eq!(&read.collect::<Vec<_>>(), &entries);
        }
    }

    #[test]
    fn a_section_splits_into_its_images(entries in entries(), padding in 0..9usize) {
        let mut all = wrappings(&bundle(&entries));
        all.push(Object::default().encode());
        let section = all.join(&vec![0; padding][..]);
        prop_assert_eq!(images(&section).collect::<Result<Vec<_>, _>>().unwrap(), all);
    }
}

#[test]
fn a_stream_of_many_blocks_is_measured() {
    let code = (0..200_000u32).flat_map(|i| (i / 64).to_le_bytes()).collect();
    wrappings(&bundle(&[(hip_id("gfx1100"), code)]))
        .iter()
        .for_each(|image| assert_measured_exactly(image));
}

fn limit_passed(bytes: &[u8]) -> limits::Limit {
    match Image::parse(bytes).err() {
        Some(Error::PastLimit { limit, .. }) => limit,
        other => panic!("{other:?}"),
    }
}

#[test]
fn claims_past_the_limits_are_refused_before_they_are_read() {
    let claiming = |at: usize, value: u64| {
        let mut bytes = bundle(&[]);
        bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        wrappings(&bytes)
    };
    for (at, limit) in [
        (24, limits::BUNDLE_ENTRIES),
        (40, limits::CODE_OBJECT_SIZE),
        (48, limits::ENTRY_ID_LENGTH),
    ] {
        for bytes in claiming(at, limit.most + 1) {
            assert_eq!(limit_passed(&bytes), limit);
        }
    }

    let header = |total, plain| {
        [&b"CCOB"[..], &fields(&[(3, 2), (1, 2), (total, 8), (plain, 8), (0, 8)])].concat()
    };
    assert_eq!(limit_passed(&header(32, u64::MAX)), limits::DECOMPRESSED_SIZE);
    assert_eq!(limit_passed(&header(u64::MAX, 0)), limits::IMAGE_SIZE);
}

#[test]
fn containers_do_not_nest() {
    let twice = compress(&compress(&bundle(&[]), 3, true), 3, true);
    assert_eq!(Image::parse(&twice).err(), Some(Error::UnknownFormat));
}

#[test]
fn a_wrapper_points_to_its_image_or_to_a_kpack_reference() {
    const ADDRESS: u64 = 0x7000_1234_5000;
    let parse =
        |magic| Wrapper::parse(&fields(&[(magic, 4), (1, 4), (ADDRESS, 8), (7, 4), (9, 4)]));
    assert_eq!(parse(0x4849_5046), Ok(Wrapper::Embedded { image: ADDRESS }));
    assert_eq!(parse(0x4b50_4948), Ok(Wrapper::Packed { reference: ADDRESS, index: 7 }));
    assert!(matches!(parse(0x4662_43b1), Err(Error::Malformed { .. })));
}
