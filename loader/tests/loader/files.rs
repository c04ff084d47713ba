//! Writers for the formats under test, from their descriptions and with no code of the loader's.

use std::io::Write;

use serde_json::{Value, json};

/// Little-endian fields, each given with its size.
pub fn fields(values: &[(u64, usize)]) -> Vec<u8> {
    values.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
}

fn words(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn hip_id(target: &str) -> String {
    format!("hipv4-amdgcn-amd-amdhsa--{target}")
}

/// A bundle of the host's empty entry and `entries`, which are ids and their code.
pub fn bundle(entries: &[(String, Vec<u8>)]) -> Vec<u8> {
    let host = ("host-x86_64-unknown-linux-gnu-".to_owned(), Vec::new());
    let entries: Vec<_> = [&host].into_iter().chain(entries).collect();
    let mut table = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &words(&[entries.len() as u64])].concat();
    let table_size = table.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    let mut code = Vec::new();
    for (id, bytes) in entries {
        table.extend(words(&[table_size + code.len(), bytes.len(), id.len()].map(|n| n as u64)));
        table.extend(id.as_bytes());
        code.extend(bytes);
    }
    [table, code].concat()
}

pub fn compress(plain: &[u8], version: u64, zstd: bool) -> Vec<u8> {
    let stream = if zstd {
        zstd::encode_all(plain, 1).unwrap()
    } else {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    let (plain_size, stream_size) = (plain.len() as u64, stream.len() as u64);
    let sizes = match version {
        1 => fields(&[(plain_size, 4)]),
        2 => fields(&[(24 + stream_size, 4), (plain_size, 4)]),
        _ => fields(&[(32 + stream_size, 8), (plain_size, 8)]),
    };
    [&b"CCOB"[..], &fields(&[(version, 2), (zstd.into(), 2)]), &sizes, &[0; 8], &stream].concat()
}

/// Metadata with one kernel, which has these fields and a symbol. Keys are written in sorted order.
pub fn one_kernel(mut kernel: Value) -> Vec<u8> {
    kernel[".symbol"] = "k.kd".into();
    rmp_serde::to_vec(&json!({ "amdhsa.kernels": [kernel] })).unwrap()
}

/// A gfx1100 code object with one segment at [`Self::ADDRESS`]: 64 bytes of 0xee, then 64 of zero.
/// Symbol 1 is `inside`, 16 bytes into it, and symbol 2 is the undefined `outside`.
#[derive(Default)]
pub struct Object {
    pub notes: Vec<Vec<u8>>,
    /// Address, type, symbol and addend.
    pub relocations: Vec<(u64, u32, u32, i64)>,
}

impl Object {
    pub const ADDRESS: u64 = 0x1000;

    pub fn encode(&self) -> Vec<u8> {
        let mut file = vec![0; 64 + 2 * 56];
        let mut append = |bytes: &[u8]| {
            let at = file.len() as u64;
            file.extend(bytes);
            file.resize(file.len().next_multiple_of(8), 0);
            (at, bytes.len() as u64)
        };
        let note = |body: &Vec<u8>| {
            let header = fields(&[(7, 4), (body.len() as u64, 4), (32, 4)]);
            [&header, &b"AMDGPU\0\0"[..], body, &vec![0; body.len().wrapping_neg() % 4]].concat()
        };
        let symbol = |name, section, value, size| {
            fields(&[(name, 4), (0x11, 2), (section, 2), (value, 8), (size, 8)])
        };
        let relocation = |&(address, kind, symbol, addend): &(u64, u32, u32, i64)| {
            fields(&[(address, 8), (kind.into(), 4), (symbol.into(), 4), (addend as u64, 8)])
        };
        let section = |kind, flags, (at, size), link| {
            [fields(&[(0, 4), (kind, 4)]), words(&[flags, 0, at, size, link, 8, 0])].concat()
        };
        let segment = |kind, (at, size), address, extra: u64| {
            let place = words(&[at, address, address, size, size + extra, 8]);
            [fields(&[(kind, 4), (6, 4)]), place].concat()
        };

        let data = append(&[0xee; 64]);
        let notes = append(&self.notes.iter().flat_map(note).collect::<Vec<_>>());
        let names = append(b"\0inside\0outside\0");
        let symbols = append(
            &[vec![0; 24], symbol(1, 1, Self::ADDRESS + 16, 4), symbol(8, 0, 0, 0)].concat(),
        );
        let relocations = append(&self.relocations.iter().flat_map(relocation).collect::<Vec<_>>());
        let sections = [
            vec![0; 64],
            section(1, 3, data, 0),
            section(3, 2, names, 0),
            section(11, 2, symbols, 2),
            section(4, 2, relocations, 3),
        ];
        let (sections, _) = append(&sections.concat());

        let start = [
            b"\x7fELF\x02\x01\x01\x40\x03\0\0\0\0\0\0\0".to_vec(),
            fields(&[(3, 2), (224, 2), (1, 4), (0, 8), (64, 8), (sections, 8), (0x41, 4)]),
            fields(&[64, 56, 2, 64, 5, 2].map(|value| (value, 2))),
            segment(1, data, Self::ADDRESS, 64),
            segment(4, notes, 0, 0),
        ]
        .concat();
        file[..start.len()].copy_from_slice(&start);
        file
    }
}
