//! The lists that hide and renumber GPUs.
//!
//! An entry is an index, or the start of a UUID. The first that is neither ends the list, and a list
//! that is set but blank hides every GPU.

use super::setting::Setting;

/// Whose list is meant. HIP's filters what HSA's has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// An entry that repeats another, or that fits several GPUs, ends the list.
    Hsa,
    /// Such an entry is skipped, or means the first that it fits.
    Hip,
}

impl Layer {
    /// The first that is set decides.
    fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Hsa => &["ROCR_VISIBLE_DEVICES"],
            Self::Hip => &["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
        }
    }
}

/// The indices of the GPUs that `layer` shows, in order. Each of `uuids` is of the form `GPU-<hex>`.
pub fn visible_gpus(layer: Layer, uuids: &[impl AsRef<str>]) -> Vec<usize> {
    let uuids: Vec<_> = uuids.iter().map(|uuid| uuid.as_ref().to_lowercase()).collect();
    let mut lists = layer.variables().iter().map(|name| Setting::read(name));
    match lists.find(|list| list.value.is_some()) {
        Some(list) => select(&list, layer, &uuids),
        None => (0..uuids.len()).collect(),
    }
}

fn select(list: &Setting, layer: Layer, uuids: &[String]) -> Vec<usize> {
    let mut chosen = Vec::new();
    for entry in list.text().unwrap_or_default().split(',').map(str::trim) {
        let lowered = entry.to_lowercase();
        let index = match parse_index(&lowered) {
            Some(index) => usize::try_from(index).ok().filter(|&index| index < uuids.len()),
            None if entry.is_empty() => None,
            None => find_uuid(&lowered, layer, uuids).or_else(|| {
                let expected = "an index or one GPU's UUID, with commas between, such as 0,2";
                log::warn!("{}; the list ends there", list.error(entry, expected));
                None
            }),
        };
        match index {
            Some(index) if !chosen.contains(&index) => chosen.push(index),
            Some(_) if layer == Layer::Hip => {}
            _ => break,
        }
    }
    chosen
}

/// A number as C writes one.
fn parse_index(entry: &str) -> Option<i64> {
    match (entry.strip_prefix("0x"), entry.starts_with('0')) {
        (Some(digits), _) => i64::from_str_radix(digits, 16).ok(),
        (None, true) => i64::from_str_radix(entry, 8).ok(),
        (None, false) => entry.parse().ok(),
    }
}

fn find_uuid(entry: &str, layer: Layer, uuids: &[String]) -> Option<usize> {
    let digits = entry.strip_prefix("gpu-")?;
    let mut fitting = (0..uuids.len()).filter(|&index| uuids[index].starts_with(entry));
    let first = fitting.next()?;
    (layer == Layer::Hip || !digits.is_empty() && fitting.next().is_none()).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(list: &str) -> [Vec<usize>; 2] {
        let uuids = ["gpu-abc0", "gpu-abd0", "gpu-ef00"].map(String::from);
        [Layer::Hsa, Layer::Hip]
            .map(|layer| select(&Setting::new("LIST", Some(list)), layer, &uuids))
    }

    #[test]
    fn a_list_selects_and_orders_until_a_wrong_entry() {
        let cases: [(&str, &[usize]); 11] = [
            ("2,0", &[2, 0]),
            ("\"2, 0\"\r", &[2, 0]),
            ("1,", &[1]),
            ("0x2,01", &[2, 1]),
            ("GPU-ABD,gpu-e", &[1, 2]),
            ("1,3,0", &[1]),
            ("1,,0", &[1]),
            ("-1,0", &[]),
            ("NoDevFiles", &[]),
            (" ", &[]),
            ("", &[]),
        ];
        for (list, expected) in cases {
            assert_eq!(selected(list), [expected; 2], "{list:?}");
        }
    }

    #[test]
    fn the_layers_differ_over_repeated_and_ambiguous_entries() {
        assert_eq!(selected("1,1,0"), [&[1][..], &[1, 0]]);
        assert_eq!(selected("2,GPU-ab,1"), [&[2][..], &[2, 0, 1]]);
    }
}
