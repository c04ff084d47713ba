//! Profilers and debuggers: finding them, and giving them the tables that the exports dispatch through.

pub mod scratch;

use std::ffi::{CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use wavehost_host::settings::{Setting, or_ignore};
use wavehost_host::sync::Mutex;
use wavehost_host::{Binding, Library, ProcessLocal, call_program, objects};

use crate::table::Table;

/// A loaded library that defines this is a tool. Those with lower values start first.
const PRIORITY: &str = "HSA_AMD_TOOL_PRIORITY";
pub const ROOT_VERSION: u32 = 3;
/// The release of AMD's runtime whose tables these are, 1.21.0, as rocprofiler-register counts.
const REGISTERED_VERSION: u32 = 12_100;

/// AMD's `HsaApiTable`.
pub type Root = Table<6>;

type OnLoad = extern "C" fn(*const Root, u64, u64, *const *const c_char) -> bool;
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
    library: Library,
    name: CString,
    on_load: Option<OnLoad>,
    on_unload: Option<OnUnload>,
}

impl Tools {
    pub fn find() -> Self {
        let may_register =
            or_ignore(Setting::read("HSA_TOOLS_DISABLE_REGISTER").switch()) != Some(true);
        let registrar = may_register.then(|| open(b"librocprofiler-register.so.0"));
        // SAFETY: this is the function's type.
        let register = registrar.and_then(|library| unsafe {
            library.ok()?.symbol::<Register>("rocprofiler_register_library_api_table")
        });
        let (mut libraries, mut unopened) = (Vec::new(), Vec::new());
        for name in split(Setting::read("HSA_TOOLS_LIB").verbatim()) {
            match open(name.as_bytes()) {
                Ok(library) => libraries.push((library, name)),
                Err(why) => unopened.push((name, why)),
            }
        }
        let loaded = objects::filter_map(|object| Some(object.name().to_owned()));
        let mut present = Vec::from_iter(loaded.into_iter().filter_map(|name| {
            Some((Library::defining(OsStr::from_bytes(name.as_bytes()), PRIORITY)?, name))
        }));
        // SAFETY: the name is that of a 32-bit constant.
        present.sort_by_key(|(library, _)| unsafe { library.symbol::<&u32>(PRIORITY) });
        let mut tools = Vec::<Tool>::new();
        for (library, name) in libraries.into_iter().chain(present) {
            if tools.iter().all(|tool| tool.library != library) {
                // SAFETY: these are the types that the names stand for.
                let (on_load, on_unload) =
                    unsafe { (library.symbol("OnLoad"), library.symbol("OnUnload")) };
                tools.push(Tool { library, name, on_load, on_unload });
            }
        }
        Self { register, tools, unopened }
    }

    /// The tools may call any export meanwhile.
    pub fn start(self, root: &'static Root) {
        if self.register.is_some_and(|register| is_taken_by_rocprofiler(register, root)) {
            return;
        }
        let mut failed = Vec::new();
        for (name, why) in self.unopened {
            log::warn!("cannot load a tool of HSA_TOOLS_LIB: {why}");
            failed.push(name);
        }
        for tool in self.tools {
            if !tool.start(root, &failed) {
                let name = tool.name.to_string_lossy();
                log::warn!("the tool {name} has no OnLoad, or refused to start");
                failed.push(tool.name);
            }
        }
    }
}

fn open(name: &[u8]) -> Result<Library, String> {
    // SAFETY: the user has asked for this library's constructors to run.
    unsafe { Library::open(OsStr::from_bytes(name), Binding::Lazy) }
}

impl Tool {
    fn start(&self, root: &Root, failed: &[CString]) -> bool {
        let names: Vec<_> = failed.iter().map(|name| name.as_ptr()).collect();
        let call = |on_load: OnLoad| {
            call_program(|| on_load(root, ROOT_VERSION.into(), names.len() as u64, names.as_ptr()))
        };
        let started = self.on_load.is_some_and(call);
        UNLOADERS.get().lock().extend(self.on_unload.filter(|_| started));
        started
    }
}

/// Offers the tables to rocprofiler-register. It takes them if it has a tool.
fn is_taken_by_rocprofiler(register: Register, root: &Root) -> bool {
    const SUCCESS: u32 = 0;
    extern "C" fn version() -> u32 {
        REGISTERED_VERSION
    }
    let (mut tables, mut id) = ([ptr::from_ref(root).cast()], 0);
    let (name, tables) = (c"hsa".as_ptr(), tables.as_mut_ptr());
    call_program(|| register(name, version, REGISTERED_VERSION, tables, 1, &mut id)) == SUCCESS
}

/// Stops the tools. They stay mapped, since a handler of theirs may still be running.
pub fn unload() {
    let unloaders = std::mem::take(&mut *UNLOADERS.get().lock());
    unloaders.into_iter().rev().for_each(|on_unload| call_program(|| on_unload()));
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
