//! The declaration list: every symbol that AMD's HIP 5.2, 6.4 or 7.2 exports, with its version.
//!
//! `build.rs` makes the version script from the lines in this folder that begin with a version.

/// Declares exports that return a status. Names that precede one signature share it and its body;
/// in a name that ends in `_spt`, a null stream is the thread's own. They enter through [`call`],
/// unless the list begins by naming another way.
macro_rules! exports {
    (through $entry:ident: $($($version:literal $name:ident),+ ($($argument:ident: $type:ty),*) => $body:expr;)*) => {
        $(exports!(@each $entry [$($name)+] ($($argument: $type),*) $body);)*
    };
    (@each $entry:ident [$($name:ident)+] $arguments:tt $body:expr) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $name $arguments -> wavehost_abi::hip::hipError_t {
            $crate::exports::$entry(stringify!($name), || $body)
        })+
    };
    ($($list:tt)*) => { exports!(through call: $($list)*); };
}

/// Declares exports that leave the last error alone. Each says what it returns if its body fails.
macro_rules! plain_exports {
    ($($($version:literal $name:ident),+ ($($argument:ident: $type:ty),*) -> $result:ty => $body:expr, else $fallback:expr;)*) => {
        $(plain_exports!(@each [$($name)+] ($($argument: $type),*) $result, $body, $fallback);)*
    };
    (@each [$($name:ident)+] $arguments:tt $result:ty, $body:expr, $fallback:expr) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $name $arguments -> $result {
            $crate::exports::guard(stringify!($name), || $body).unwrap_or($fallback)
        })+
    };
}

/// Declares exports that say that they are not built, and return `hipErrorNotSupported`.
macro_rules! unbuilt {
    ($($version:literal $name:ident;)*) => {
        exports! { $($version $name() => $crate::exports::unbuilt(stringify!($name));)* }

        // `wavehost inspect` reads the names from the file.
        const _: () = {
            const NAMES: &str = concat!($(stringify!($name), "\n"),*);
            #[used]
            #[unsafe(link_section = "wavehost_unsupported")]
            static LISTED: [u8; NAMES.len()] = *NAMES.as_bytes().first_chunk().unwrap();
        };
    };
}

mod array;
mod context;
mod copy;
mod device;
mod error;
mod graph;
mod launch;
mod library;
mod memory;
mod module;
mod node;
mod pool;
mod rtc;
mod runtime;
mod stream;
mod texture;
mod unbuilt;
mod virtual_memory;

use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use wavehost_abi::hip::hipError_t;
use wavehost_host::sanitizer::Unseen;

use crate::error::{Error, Result, status};
use crate::forked;
use crate::journal::Call;
use crate::settings::start_log;
use crate::thread::{self, Thread};

/// Runs the body of an export that returns a status, and records that as the thread's latest.
#[inline]
fn call(name: &'static str, body: impl FnOnce() -> Result) -> hipError_t {
    fn shared(name: &'static str, body: &mut dyn FnMut() -> Result) -> hipError_t {
        status(enter(|thread| {
            let result = contain(name, thread, &mut || {
                start_log();
                if forked::is_forked() { forked::call(name, body) } else { body() }
            });
            thread.last_error.record(result);
            result
        }))
    }
    let mut body = Some(body);
    shared(name, &mut || body.take().ok_or(Error::Unknown)?())
}

/// [`call`] for a body that only touches its own thread's state, and so needs no lock, log or
/// journal. Two of a launch's three calls are such.
#[inline]
fn local_call(_name: &'static str, body: impl FnOnce() -> Result) -> hipError_t {
    let _unseen = Unseen::begin();
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Error::Unknown));
    thread::with(|thread| thread.last_error.record(result));
    status(result)
}

/// Runs the body of an export that leaves the last error alone.
#[inline]
fn guard<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    fn shared(name: &'static str, body: &mut dyn FnMut() -> Result) -> Result {
        enter(|thread| contain(name, thread, body))
    }
    let (mut body, mut answer) = (Some(body), None);
    shared(name, &mut || body.take().ok_or(Error::Unknown)?().map(|it| answer = Some(it)))?;
    answer.ok_or(Error::Unknown)
}

#[inline]
fn enter(body: impl FnOnce(&Thread) -> Result) -> Result {
    wavehost_host::enter(|| thread::with(body))
}

/// Runs the body of any export, in code that they all share. No panic crosses into the program.
fn contain(name: &'static str, thread: &Thread, body: &mut dyn FnMut() -> Result) -> Result {
    let mut call = None;
    thread.depth.update(|depth| depth + 1);
    let result = catch_unwind(AssertUnwindSafe(|| {
        call = Call::begin(name);
        thread.default_stream_is_own.set(name.ends_with("_spt"));
        body()
    }));
    thread.depth.update(|depth| depth - 1);
    let result = result.unwrap_or(Err(Error::Unknown));
    // The work has been done, so a failure to tell of it changes no result.
    _ = catch_unwind(AssertUnwindSafe(|| {
        if let Some(call) = call {
            call.end(result);
        }
        match result {
            Ok(()) => log::trace!("{name}"),
            Err(error) => log::debug!("{name} failed: {error:?}"),
        }
    }));
    result
}

fn unbuilt<T>(name: &'static str) -> Result<T> {
    static REPORTED: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let mut reported = REPORTED.lock();
    if !reported.contains(&name) {
        reported.push(name);
        start_log();
        log::warn!("{name} is not supported");
    }
    Err(Error::NotSupported)
}
