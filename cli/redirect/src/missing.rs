//! Says how to install AMD's compiler libraries, just before the dynamic loader gives up on one.

use std::io::Write;
use std::path::Path;

/// The loader's last resort: one of these, by the distribution.
const LAST_FOLDERS: [&str; 2] = ["/usr/lib", "/usr/lib64"];

/// `candidate` is a path that the loader is about to try, for a library that another depends on.
pub fn explain(candidate: &Path) {
    let is_last = LAST_FOLDERS.iter().any(|folder| candidate.parent() == Some(folder.as_ref()));
    let name = candidate.file_name().and_then(|name| name.to_str()).filter(|_| is_last);
    if let Some(name) = name
        && let Some(remedy) = wavehost_host::how_to_install(name)
        && !candidate.exists()
    {
        let _ = writeln!(std::io::stderr(), "wavehost: AMD's {name} is missing. {remedy}");
    }
}
