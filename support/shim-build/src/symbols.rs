//! Versioned symbols, and the version script that exports them.

use std::collections::BTreeMap;

/// A dynamic symbol and the version node that it belongs to.
pub struct Symbol {
    pub name: &'static str,
    pub version: &'static str,
}

/// A script that exports `symbols` and hides everything else.
pub(crate) fn version_script(symbols: &[Symbol]) -> String {
    let mut nodes = BTreeMap::<&str, String>::new();
    for Symbol { name, version } in symbols {
        *nodes.entry(version).or_default() += &format!("    {name};\n");
    }
    let node = |(index, (version, names))| {
        let hide_the_rest = if index == 0 { "  local: *;\n" } else { "" };
        format!("{version} {{\n  global:\n{names}{hide_the_rest}}};\n")
    };
    nodes.into_iter().enumerate().map(node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_has_one_node_for_each_version() {
        let symbols =
            [("a", "v1"), ("b", "v2"), ("c", "v1")].map(|(name, version)| Symbol { name, version });
        assert_eq!(
            version_script(&symbols),
            "v1 {\n  global:\n    a;\n    c;\n  local: *;\n};\nv2 {\n  global:\n    b;\n};\n"
        );
    }
}
