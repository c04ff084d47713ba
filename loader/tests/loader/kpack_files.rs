//! Writers for kpack's formats, from their description. The command's tests use them too.

use serde_json::{Value, json};

/// A key, a target and its code.
pub type Member<'a> = (&'a str, &'a str, &'a [u8]);

pub fn reference(name: &str, paths: &[&str]) -> Vec<u8> {
    rmp_serde::to_vec(&json!({ "kernel_name": name, "kpack_search_paths": paths })).unwrap()
}

pub fn archive(members: &[Member<'_>], zstd: bool) -> Vec<u8> {
    edited_archive(members, zstd, |_| {})
}

/// `edit` may change the table of contents.
pub fn edited_archive(
    members: &[Member<'_>],
    zstd: bool,
    edit: impl FnOnce(&mut Value),
) -> Vec<u8> {
    const DATA_START: usize = 64;
    let mut data = if zstd { (members.len() as u32).to_le_bytes().to_vec() } else { Vec::new() };
    let (mut toc, mut blobs) = (json!({}), Vec::new());
    for (ordinal, &(key, target, code)) in members.iter().enumerate() {
        toc[key][target] =
            json!({ "type": "hsaco", "ordinal": ordinal, "original_size": code.len() });
        if zstd {
            let frame = zstd::encode_all(code, 1).unwrap();
            data.extend([&(frame.len() as u32).to_le_bytes()[..], &frame].concat());
        } else {
            blobs.push(json!({ "offset": DATA_START + data.len(), "size": code.len() }));
            data.extend(code);
        }
    }
    let mut table = match zstd {
        true => json!({
            "compression_scheme": "zstd-per-kernel",
            "zstd_offset": DATA_START,
            "zstd_size": data.len(),
        }),
        false => json!({ "compression_scheme": "none", "blobs": blobs }),
    };
    table["format_version"] = 1.into();
    table["gfx_arches"] = members.iter().map(|&(_, target, _)| target).collect();
    table["toc"] = toc;
    edit(&mut table);
    let table_offset = (DATA_START + data.len()) as u64;
    let mut header = [&b"KPAK\x01\0\0\0"[..], &table_offset.to_le_bytes()].concat();
    header.resize(DATA_START, 0);
    [header, data, rmp_serde::to_vec(&table).unwrap()].concat()
}
