//! Where code objects come from: readers, and HSA 1.0's code objects, which own a copy.

use std::ffi::c_void;
use std::fs::{self, File};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::slice;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use wavehost_runtime::Error;
use wavehost_runtime::loader::CodeObject;

use crate::handles::Registry;
use crate::isa;
use crate::prelude::*;

exports! {
    hsa_code_object_reader_create_from_memory =>
        |source, size, reader| add(borrow(source, size), reader);
    hsa_code_object_reader_create_from_file => from_file;
    hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size => from_part_of_file;
    hsa_code_object_reader_destroy => |reader: Reader| {
        READERS.remove(reader.handle).map(drop).ok_or(INVALID_READER)
    };
    hsa_code_object_deserialize => |source, size, _: Options, object: Out<hsa_code_object_t>| {
        let bytes = borrow(source, size).bytes().to_vec();
        object.put(hsa_code_object_t { handle: OBJECTS.add(Source::Owned { bytes, uri: None }) })
    };
    hsa_code_object_serialize => serialize;
    hsa_code_object_destroy =>
        |object: hsa_code_object_t| OBJECTS.remove(object.handle).map(drop).ok_or(INVALID_OBJECT);
    hsa_code_object_get_info => object_info;
}

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'.').remove(b'~').remove(b'-');
const INVALID_FILE: Status = Status(HSA_STATUS_ERROR_INVALID_FILE);
const INVALID_READER: Status = Status(HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER);
const INVALID_OBJECT: Status = Status(HSA_STATUS_ERROR_INVALID_CODE_OBJECT);

type Reader = hsa_code_object_reader_t;

/// The bytes of an ELF file.
pub enum Source {
    /// The program's, which it keeps for as long as the reader.
    Borrowed {
        address: u64,
        size: usize,
    },
    Owned {
        bytes: Vec<u8>,
        uri: Option<String>,
    },
}

static READERS: Registry<Source> = Registry::new();
static OBJECTS: Registry<Source> = Registry::new();

pub fn release_all() {
    READERS.clear();
    OBJECTS.clear();
}

conversions! {
    |reader: Reader| -> Arc<Source> { READERS.get(reader.handle).ok_or(INVALID_READER) }
    |object: hsa_code_object_t| -> Arc<Source> { OBJECTS.get(object.handle).ok_or(INVALID_OBJECT) }
}

impl Source {
    /// The address and size of the bytes, which may be gone once the reader is.
    pub fn span(&self) -> (u64, usize) {
        match self {
            Self::Borrowed { address, size } => (*address, *size),
            Self::Owned { bytes, .. } => (bytes.as_ptr() as u64, bytes.len()),
        }
    }

    /// Only for a call that was given the reader's handle.
    pub fn bytes(&self) -> &[u8] {
        let (address, size) = self.span();
        // SAFETY: they are ours, or the reader is live and so the program has kept them.
        unsafe { slice::from_raw_parts(address as _, size) }
    }

    pub fn uri(&self) -> Option<String> {
        match self {
            Self::Borrowed { .. } => None,
            Self::Owned { uri, .. } => uri.clone(),
        }
    }
}

fn borrow(Address(address): Address, Size(size): Size) -> Source {
    Source::Borrowed { address, size: size as usize }
}

fn add(source: Source, reader: Out<Reader>) -> Result {
    reader.put(Reader { handle: READERS.add(source) })
}

fn duplicate(descriptor: hsa_file_t) -> Result<File> {
    ensure(descriptor >= 0, HSA_STATUS_ERROR_INVALID_FILE)?;
    // SAFETY: it is only duplicated, which fails if it is not open.
    let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
    borrowed.try_clone_to_owned().map(File::from).map_err(|_| INVALID_FILE)
}

fn length(file: &File) -> Result<u64> {
    file.metadata().map(|metadata| metadata.len()).map_err(|_| INVALID_FILE)
}

fn from_file(descriptor: hsa_file_t, reader: Out<Reader>) -> Result {
    from_part_of_file(descriptor, 0, length(&duplicate(descriptor)?)?, reader)
}

fn from_part_of_file(
    descriptor: hsa_file_t,
    offset: u64,
    size: u64,
    reader: Out<Reader>,
) -> Result {
    let file = duplicate(descriptor)?;
    let fits = size > 0 && offset.saturating_add(size) <= length(&file)?;
    ensure(fits, HSA_STATUS_ERROR_INVALID_CODE_OBJECT)?;
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, offset).map_err(|_| INVALID_FILE)?;
    let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok();
    let path = path.as_ref().map(|path| percent_encode(path.as_os_str().as_bytes(), ESCAPED));
    let uri = path.map(|path| format!("file://{path}#offset={offset}&size={size}"));
    add(Source::Owned { bytes, uri }, reader)
}

fn serialize(
    object: Arc<Source>,
    allocate: extern "C" fn(usize, hsa_callback_data_t, *mut *mut c_void) -> hsa_status_t,
    data: hsa_callback_data_t,
    _: Options,
    address: Out<*mut c_void>,
    size: Out<usize>,
) -> Result {
    let (bytes, mut room) = (object.bytes(), std::ptr::null_mut());
    call_back(|| allocate(bytes.len(), data, &mut room))?;
    ensure(!room.is_null(), HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
    // SAFETY: the program's allocator has just made room for them.
    unsafe { room.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    address.put(room)?;
    size.put(bytes.len())
}

fn object_info(object: Arc<Source>, attribute: hsa_code_object_info_t, answer: Answer) -> Result {
    let parsed = CodeObject::parse(object.bytes()).map_err(Error::from)?;
    match attribute {
        HSA_CODE_OBJECT_INFO_VERSION => answer.text(&format!("{}.0", parsed.version()), 64),
        HSA_CODE_OBJECT_INFO_TYPE => answer.is(HSA_CODE_OBJECT_TYPE_PROGRAM),
        HSA_CODE_OBJECT_INFO_ISA => answer.is(isa::handle(parsed.target())),
        HSA_CODE_OBJECT_INFO_MACHINE_MODEL => answer.is(HSA_MACHINE_MODEL_LARGE),
        HSA_CODE_OBJECT_INFO_PROFILE => answer.is(HSA_PROFILE_BASE),
        HSA_CODE_OBJECT_INFO_DEFAULT_FLOAT_ROUNDING_MODE => {
            answer.is(HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR)
        }
        _ => Err(INVALID_ARGUMENT),
    }
}
