//! Profilers and debuggers: finding them, and giving them the tables that the exports dispatch through.

mod library;
pub mod scratch;

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use wavehost_host::settings::{Setting, or_ignore};
use wavehost_host::sync::Mutex;
use wavehost_runtime::ProcessLocal;

use self::library::Library;
use crate::exports::{AMD, CORE, FINALIZER, IMAGES, PC_SAMPLING, Table};

/// A loaded library that defines this is a tool. Those with lower values start first.
const PRIORITY: &CStr = c"HSA_AMD_TOOL_PRIORITY";
const ROOT_VERSION: u32 = 3;
/// The release of AMD's runtime whose tables these are, 1.15.0, as rocprofiler-register counts.
const REGISTERED_VERSION: u32 = 11_500;

/// AMD's `HsaApiTable`.
static ROOT: Table<6> = Table::new(
    ROOT_VERSION,
    1,
    [
        &raw const CORE as _,
        &raw const AMD as _,
        &raw const FINALIZER as _,
        &raw const IMAGES as _,
        &raw const scratch::LISTENERS as _,
        &raw const PC_SAMPLING as _,
    ],
);

type OnLoad = extern "C" fn(*const Table<6>, u64, u64, *const *const c_char) -> bool;
type OnUnload = extern "C" fn();
type Register = extern "C" fn(
    *const c_char,
    extern "C" fn() -> u32,
    u32,
    *mut *const c_void,
    u64,
    *mut u64,
) -> u32;

/// In the order in which they were loaded.
static UNLOADERS: ProcessLocal<Mutex<Vec<OnUnload>>> = ProcessLocal::new();

/// What the dynamic loader has to say of the process's tools.
pub struct Tools {
    /// That of rocprofiler-register, if it is installed.
    register: Option<Register>,
    /// Those of `HSA_TOOLS_LIB`, then those that are loaded already.
    tools: Vec<Tool>,
    unopened: Vec<(CString, String)>,
}

struct Tool {
    name: CString,
    on_load: Option<OnLoad>,
    on_unload: Option<OnUnload>,
}

impl Tools {
    pub fn find() -> Self {
        let may_register =
            or_ignore(Setting::read("HSA_TOOLS_DISABLE_REGISTER").switch()) != Some(true);
        let registrar = may_register.then(|| Library::open(c"librocprofiler-register.so.0"));
        // SAFETY: this is the function's type.
        let register = registrar.and_then(|library| unsafe {
            library.ok()?.symbol::<Register>(c"rocprofiler_register_library_api_table")
        });
        let (mut libraries, mut unopened) = (Vec::new(), Vec::new());
        for name in split(Setting::read("HSA_TOOLS_LIB").verbatim()) {
            match Library::open(&name) {
                Ok(library) => libraries.push(library),
                Err(why) => unopened.push((name, why)),
            }
        }
        let mut present = Library::all_defining(PRIORITY);
        // SAFETY: the name is that of a 32-bit constant.
        present.sort_by_key(|library| unsafe { library.symbol::<&u32>(PRIORITY) });
        libraries.extend(present);
        let distinct =
            libraries.iter().enumerate().filter(|(at, it)| !libraries[..*at].contains(it));
        Self { register, tools: distinct.map(|(_, library)| Tool::of(library)).collect(), unopened }
    }

    /// The tools may call any export meanwhile.
    pub fn start(self) {
        if self.register.is_some_and(is_taken_by_rocprofiler) {
            return;
        }
        let mut failed = Vec::new();
        for (name, why) in self.unopened {
            log::warn!("cannot load a tool of HSA_TOOLS_LIB: {why}");
            failed.push(name);
        }
        for tool in self.tools {
            if !tool.start(&failed) {
                let name = tool.name.to_string_lossy();
                log::warn!("the tool {name} has no OnLoad, or refused to start");
                failed.push(tool.name);
            }
        }
    }
}

impl Tool {
    fn of(library: &Library) -> Self {
        // SAFETY: these are the types that the names stand for.
        let (on_load, on_unload) =
            unsafe { (library.symbol(c"OnLoad"), library.symbol(c"OnUnload")) };
        Self { name: library.name.clone(), on_load, on_unload }
    }

    fn start(&self, failed: &[CString]) -> bool {
        let names: Vec<_> = failed.iter().map(|name| name.as_ptr()).collect();
        let call = |on_load: OnLoad| {
            on_load(&ROOT, ROOT_VERSION.into(), names.len() as u64, names.as_ptr())
        };
        let started = self.on_load.is_some_and(call);
        UNLOADERS.get().lock().extend(self.on_unload.filter(|_| started));
        started
    }
}

/// Offers the tables to rocprofiler-register. It takes them if it has a tool.
fn is_taken_by_rocprofiler(register: Register) -> bool {
    const SUCCESS: u32 = 0;
    extern "C" fn version() -> u32 {
        REGISTERED_VERSION
    }
    let (mut tables, mut id) = ([ptr::from_ref(&ROOT).cast()], 0);
    register(c"hsa".as_ptr(), version, REGISTERED_VERSION, tables.as_mut_ptr(), 1, &mut id)
        == SUCCESS
}

/// Stops the tools. They stay mapped, since a handler of theirs may still be running.
pub fn unload() {
    let unloaders = std::mem::take(&mut *UNLOADERS.get().lock());
    unloaders.into_iter().rev().for_each(|on_unload| on_unload());
    CORE.restore();
    AMD.restore();
    FINALIZER.restore();
    IMAGES.restore();
    PC_SAMPLING.restore();
    scratch::LISTENERS.restore();
}

/// Names are separated by spaces, but for those in double quotes or after a backslash.
fn split(list: &str) -> Vec<CString> {
    let (mut names, mut name, mut is_quoted) = (Vec::new(), Vec::new(), false);
    let mut bytes = list.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => name.extend(bytes.next()),
            b' ' if !is_quoted => names.push(std::mem::take(&mut name)),
            _ => name.push(byte),
        }
    }
    let names = names.into_iter().chain([name]).filter(|name| !name.is_empty());
    names.filter_map(|name| CString::new(name).ok()).collect()
}
