//! Symbols, as a programmer wrote them.

/// A name that is not C++'s is left as it is. A kernel named `f` would otherwise read as `float`.
pub fn demangle(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|it| it.demangle(&Default::default()).ok()).unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_mangled_names_change() {
        assert_eq!(
            ["_Z3addPfi", "f", "_Z!"].map(super::demangle),
            ["add(float*, int)", "f", "_Z!"]
        );
    }
}
