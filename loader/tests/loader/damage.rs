//! Damaged files give errors, never panics.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;
use wavehost_loader::containers;

use crate::containers::wrappings;
use crate::exercise::{load_all, unpack_all};
use crate::files::{Object, bundle, hip_id, one_kernel};
use crate::{host_files, kpack};

fn specimens() -> Vec<Vec<u8>> {
    let argument = json!({ ".value_kind": "by_value", ".offset": 0, ".size": 4 });
    let notes = vec![one_kernel(json!({ ".args": [argument], ".language": "OpenCL C" }))];
    let object = Object { notes, relocations: vec![(Object::ADDRESS, 3, 1, 0)] }.encode();
    let mut all = wrappings(&bundle(&[(hip_id("gfx1100"), object.clone())]));
    all.push(object);
    all
}

#[test]
fn every_truncation_is_refused() {
    for specimen in specimens() {
        assert_eq!(load_all(&specimen), Ok(()));
        for length in 0..specimen.len() {
            assert!(load_all(&specimen[..length]).is_err(), "{length} of {} bytes", specimen.len());
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(1500))]

    #[test]
    fn overwritten_bytes_break_no_promise(edits in vec((any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()], 1..9usize), 1..4)) {
        static SPECIMENS: std::sync::LazyLock<Vec<Vec<u8>>> = std::sync::LazyLock::new(|| {
            [specimens(), kpack::specimens().into(), host_files::specimens()].concat()
        });
        for mut specimen in SPECIMENS.clone() {
            for &(at, byte, run) in &edits {
                let at = at.index(specimen.len());
                specimen[at..].iter_mut().take(run).for_each(|place| *place = byte);
            }
            // Some edits are harmless, so either result will do.
            let _ = (load_all(&specimen), unpack_all(&specimen), containers(&specimen));
        }
    }
}
