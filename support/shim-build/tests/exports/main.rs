//! Holds the exports to AMD's libraries, to our headers and to the manual.
//!
//! With `WAVEHOST_REGENERATE=1`, the generated files are rewritten rather than compared.

mod signatures;
mod symbols;
