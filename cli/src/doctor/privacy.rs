//! Takes out of a report whatever could say whose machine it came from.

use regex::{Captures, Regex};
use wavehost_host::settings;

pub fn redact(report: &str) -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let names =
        ["USER", "LOGNAME", "SUDO_USER"].map(|name| settings::exact(name)?.into_string().ok());
    redact_names(report, names.iter().chain([&host]).flatten().map(|name| name.trim()))
}

fn redact_names<'a>(report: &str, names: impl Iterator<Item = &'a str>) -> String {
    let regex = |pattern: &str| Regex::new(pattern).expect("the patterns are valid");
    // A path may hold spaces, so the rest of its line goes with it. Device nodes may stay.
    let paths = regex(r"(?m)(^|[\s=`])(?:(/dev/\S*)|[/~].*)");
    let without_path = |found: &Captures<'_>| {
        format!("{}{}", &found[1], found.get(2).map_or("<path>", |node| node.as_str()))
    };
    let mut report = paths.replace_all(report, without_path).into_owned();

    let mut replace =
        |pattern: &str, with: &str| report = regex(pattern).replace_all(&report, with).into_owned();
    // One of the process's groups is usually named after its user.
    replace(r"is in \[.*?\]", "is in [<groups>]");
    replace(r"GPU-[0-9a-fA-F-]{8,}", "GPU-<id>");
    for name in names.filter(|name| !name.is_empty()) {
        replace(&format!(r"\b{}\b", regex::escape(name)), "<name>");
    }
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_personal_details_go() {
        let report = "HIP_PATH=/home/Ada Lovelace/rocm\n\
                      ROCR_VISIBLE_DEVICES=GPU-0123456789abcdef\n\
                      cannot open /dev/kfd: this process is in [ada, lab]. ada@engine is not adamant";
        let expected = "HIP_PATH=<path>\n\
                        ROCR_VISIBLE_DEVICES=GPU-<id>\n\
                        cannot open /dev/kfd: this process is in [<groups>]. <name>@<name> is not adamant";
        assert_eq!(redact_names(report, ["ada", "engine", ""].into_iter()), expected);
    }
}
