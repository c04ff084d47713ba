//! Versioned symbols: reading them from a declaration list, and writing them as a version script.

use std::collections::BTreeMap;

/// A dynamic symbol and the version node that it belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub version: String,
}

impl Symbol {
    pub fn new(name: &str, version: &str) -> Self {
        Self { name: name.to_owned(), version: version.to_owned() }
    }
}

/// The symbols that a declaration list names: one for each line that begins `"VERSION" name`.
pub fn declared_symbols(source: &str) -> Vec<Symbol> {
    source.lines().filter_map(declared_symbol).collect()
}

fn declared_symbol(line: &str) -> Option<Symbol> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (version, rest) = line.trim_start().strip_prefix('"')?.split_once("\" ")?;
    let name = rest.split(|c| !is_word(c)).next()?;
    let is_version = !version.is_empty() && version.chars().all(|c| is_word(c) || c == '.');
    (is_version && !name.is_empty()).then(|| Symbol::new(name, version))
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
    fn declarations_are_told_from_other_lines() {
        let source = r#"
            // "v_1" commented
            "v_1" first(argument: u32) => call(
                "some text" as argument);
            "v_2.5" second;
        "#;
        assert_eq!(
            declared_symbols(source),
            [Symbol::new("first", "v_1"), Symbol::new("second", "v_2.5")]
        );
    }

    #[test]
    fn a_script_has_one_node_for_each_version() {
        let symbols = [Symbol::new("a", "v1"), Symbol::new("b", "v2"), Symbol::new("c", "v1")];
        assert_eq!(
            version_script(&symbols),
            "v1 {\n  global:\n    a;\n    c;\n  local: *;\n};\nv2 {\n  global:\n    b;\n};\n"
        );
    }
}
