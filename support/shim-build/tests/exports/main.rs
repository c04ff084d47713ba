//! Holds the exports to AMD's libraries, to our headers and to the manual.
//!
//! With `WAVEHOST_REGENERATE=1`, the generated files are rewritten rather than compared.

#![expect(clippy::disallowed_methods, reason = "a test's process is its own")]

mod signatures;
mod symbols;
mod versions;
