//! Crates and modules are listed from the top down, and each uses only those below it.
//!
//! A folder's `mod.rs` is above all its files or below them all; re-exporting them is not a use.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use toml::{Table, Value};

use crate::modules::{Crate, Id, Target};
use crate::{ROOT, assert_none, fixture, read};

fn module_faults(root: &Path) -> Vec<String> {
    let source = Crate::read(root);
    let modules = &source.modules;
    let mut faults = Vec::new();
    // For each `mod.rs`: its uses of its files, and their uses of it.
    let mut families = BTreeMap::<_, [Vec<String>; 2]>::new();
    for (id, module) in modules.iter().enumerate() {
        // One line for each pair of modules is enough.
        let mut told = HashSet::new();
        let mut describe = |path: &[proc_macro2::Ident], verb, other: Id, why| {
            let (name, file) = (path.last().unwrap(), module.file.display());
            let (line, ours, theirs) =
                (name.span().start().line, &module.name, &modules[other].name);
            told.insert((verb, other))
                .then(|| format!("{file}:{line}: {ours} {verb} `{name}` of {theirs}{why}"))
        };
        for mention in &module.mentions {
            let Some((target, passed)) = source.resolve(id, &mention.path) else { continue };
            let ours = &module.lineage;
            // Ids grow downwards, and an ancestor is neither above nor below.
            let is_above = |&other: &Id| {
                modules[other].lineage < *ours && !ours.starts_with(&modules[other].lineage)
            };
            let owner = match target {
                Target::ItemOf(owner) => owner,
                Target::Module(owner) if mention.is_glob => owner,
                // Any other name for a module is a variable, or uses nothing yet.
                Target::Module(_) if mention.path.len() == 1 => continue,
                Target::Module(_) => id,
            };
            let theirs = &modules[owner].lineage;
            if let Some(above) = passed.into_iter().chain([owner]).rfind(is_above) {
                faults.extend(describe(&mention.path, "uses", above, ", which is above it"));
            } else if ours != theirs && theirs.starts_with(ours) && !mention.is_reexport {
                let [downwards, _] = families.entry(ours).or_default();
                downwards.extend(describe(&mention.path, "uses", owner, ""));
            } else if ours != theirs && ours.starts_with(theirs) {
                let [_, upwards] = families.entry(theirs).or_default();
                upwards.extend(describe(&mention.path, "uses", owner, ""));
            }
        }
        for of in &module.impls {
            if let Some((Target::ItemOf(owner), _)) = source.resolve(id, &of.path)
                && modules[owner].lineage.get(1) != module.lineage.get(1)
            {
                faults.extend(describe(&of.path, "adds methods to", owner, ""));
            }
        }
    }
    for mut directions in families.into_values() {
        directions.sort_by_key(Vec::len);
        let [fewer, more] = directions;
        faults.extend(fewer.iter().map(|fault| format!("{fault}, a loop with {}", more[0])));
    }
    faults
}

fn manifest(folder: &Path) -> Table {
    read(&folder.join("Cargo.toml")).parse().unwrap()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap())
}

fn crate_faults(root: &Path) -> Vec<String> {
    let (mut above, mut faults) = (Vec::new(), Vec::new());
    for member in strings(&manifest(root)["workspace"]["members"]) {
        let manifest = manifest(&root.join(member));
        let targets =
            manifest.get("target").and_then(Value::as_table).into_iter().flat_map(Table::values);
        for section in targets.filter_map(Value::as_table).chain([&manifest]) {
            let lists =
                ["dependencies", "build-dependencies"].map(|kind| section.get(kind)?.as_table());
            for (key, dependency) in lists.into_iter().flatten().flatten() {
                let name = dependency.get("package").and_then(Value::as_str).unwrap_or(key);
                if above.contains(&Value::from(name)) {
                    faults
                        .push(format!("{member}/Cargo.toml: depends on {name}, which is above it"));
                }
            }
        }
        above.push(manifest["package"]["name"].clone());
    }
    faults
}

#[test]
fn modules_use_only_those_below() {
    let root = Path::new(ROOT);
    let mut faults = Vec::new();
    for member in strings(&manifest(root)["workspace"]["metadata"]["layered"]) {
        let source = root.join(member).join("src");
        let roots = ["lib.rs", "main.rs"].map(|name| source.join(name));
        faults.extend(module_faults(roots.iter().find(|path| path.exists()).expect(member)));
    }
    assert_none(&faults);
}

#[test]
fn crates_use_only_those_below() {
    assert_none(&crate_faults(Path::new(ROOT)));
}

#[test]
fn a_dependency_on_a_crate_above_is_found() {
    for (kind, expected) in [
        ("dependencies", 1),
        ("build-dependencies", 1),
        ("target.x.dependencies", 1),
        ("dev-dependencies", 0),
    ] {
        let folder = fixture(&[
            ("Cargo.toml", "workspace.members = ['a', 'b']"),
            ("a/Cargo.toml", "package.name = 'high'\ndependencies.low.workspace = true"),
            ("b/Cargo.toml", &format!("package.name = 'low'\n{kind}.high.workspace = true")),
        ]);
        assert_eq!(crate_faults(folder.path()).len(), expected, "{kind}");
    }
}

/// The faults of a sound crate once `code` is the second line of `file`.
fn faults_with(file: &str, code: &str) -> Vec<String> {
    let files = [
        (
            "lib.rs",
            "mod top; mod over; mod under; mod low; pub use top::{Top as Renamed, flags::*};",
        ),
        (
            "top.rs",
            "pub mod flags { bitflags! { pub struct Flags: u8 {} } } pub use crate::low::Low; pub struct Top;",
        ),
        ("over/mod.rs", "mod a; mod b; pub use a::A; pub struct Over(b::B);"),
        ("over/a.rs", "pub struct A(super::b::B, crate::under::C);"),
        ("over/b.rs", "pub struct B;"),
        ("under/mod.rs", "mod c; pub use c::*; pub struct Under;"),
        ("under/c.rs", "pub struct C(super::Under);"),
        ("low.rs", "pub struct Low;"),
    ];
    let texts = files
        .map(|(name, text)| (name, format!("{text}\n{}", if name == file { code } else { "" })));
    let folder = fixture(&texts.each_ref().map(|(name, text)| (*name, text.as_str())));
    module_faults(&folder.path().join("lib.rs"))
}

#[test]
fn each_kind_of_wrong_import_is_found() {
    for (file, code, other) in [
        ("low.rs", "use crate::top::Top;", "top"),
        ("low.rs", "use crate::top::{self};", "top"),
        ("low.rs", "use super::{low::Low as L, top::{Top as T}};", "top"),
        ("low.rs", "use crate::top::*;", "top"),
        ("low.rs", "pub use self::super::top::Top;", "top"),
        ("low.rs", "use crate::Renamed;", "top"),
        ("low.rs", "use crate::Flags;", "top::flags"),
        ("low.rs", "use crate::top::Low as Same;", "top"),
        ("low.rs", "use crate as root; type T = Vec<root::Renamed>;", "top"),
        ("low.rs", "fn f() { use crate::top::Top; }", "top"),
        ("low.rs", "fn f() { crate::top::Top::new(); }", "top"),
        ("low.rs", "fn f() { crate::top::shout!(); }", "top"),
        ("low.rs", "fn f() { assert!(g(0..crate::top::MOST)); }", "top"),
        ("low.rs", "macro_rules! m { () => { use $crate::{top::Top}; } }", "top"),
        ("low.rs", "#[cfg(not(test))] mod inner { use crate::top::Top; }", "top"),
        ("over/b.rs", "use super::a::A;", "over::a"),
        ("over/b.rs", "use crate::over::A;", "over::a"),
        ("over/b.rs", "use super::Over;", "over"),
        ("over/b.rs", "use super::*;", "over"),
        ("under/mod.rs", "fn f(_: c::C) {}", "under::c"),
        ("under/mod.rs", "fn f(_: C) {}", "under::c"),
        ("top.rs", "impl Low {}", "low"),
    ] {
        let faults = faults_with(file, code);
        let is_expected = |fault: &String| {
            fault.contains(&format!("{file}:2: ")) && fault.contains(&format!("of crate::{other}"))
        };
        assert!(faults.iter().any(is_expected), "{code}: {faults:?}");
    }
}

#[test]
fn tests_comments_and_uses_downwards_are_allowed() {
    for (file, code) in [
        ("low.rs", "#[cfg(test)] mod tests { use crate::top::Top; }"),
        ("low.rs", "impl Low { #[cfg(test)] fn f(_: crate::top::Top) {} }"),
        ("low.rs", "/** [`crate::top::Top`] */ fn f(top: u8) { dbg!(top.top); }"),
        ("over/a.rs", "use crate::low::*; impl super::b::B {} impl Clone for Low {}"),
    ] {
        assert_none(&faults_with(file, code));
    }
}
