//! Asks the C compiler for every size, offset and constant that the bindings hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use quote::ToTokens;

use crate::Api;

type Records = BTreeMap<String, Vec<syn::Field>>;

/// C expressions that between them pin down the API's constants and layouts.
pub fn expressions(api: &Api, include: &Path) -> Vec<String> {
    let mut expressions = Vec::new();
    let mut records = Records::new();
    for item in api.committed().items {
        match item {
            syn::Item::Const(item) if item.ident != "_" => {
                expressions.push((item.ident.to_string(), item.ident.to_string()));
            }
            syn::Item::Struct(item) => {
                records.insert(item.ident.to_string(), item.fields.into_iter().collect());
            }
            syn::Item::Union(item) => {
                records.insert(item.ident.to_string(), item.fields.named.into_iter().collect());
            }
            _ => {}
        }
    }
    let tagged = tagged_types(api, include);
    for name in records.keys().filter(|name| !name.contains("__")) {
        let members = members(&records, name);
        if members.is_empty() {
            continue;
        }
        let spellings = [format!("struct {name}"), format!("union {name}")];
        let c_type = spellings.iter().find(|c_type| tagged.contains(*c_type)).unwrap_or(name);
        let mut ask =
            |member: &str, expression| expressions.push((format!("{name}.{member}"), expression));
        ask("", format!("sizeof({c_type})"));
        ask("", format!("_Alignof({c_type})"));
        for member in members {
            ask(&member, format!("offsetof({c_type}, {member})"));
            ask(&member, format!("sizeof((({c_type} *)0)->{member})"));
        }
    }
    let declared = expressions.into_iter().filter(|(name, _)| api.amd_declares(name));
    declared.map(|(_, expression)| expression).collect()
}

/// How C names each member of `record`, those of unnamed inner types included.
fn members(records: &Records, record: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for field in &records[record] {
        let name = field.ident.as_ref().map(ToString::to_string).unwrap_or_default();
        let field_type = field.ty.to_token_stream().to_string();
        let is_unnamed = field_type.contains("__bindgen_ty") && records.contains_key(&field_type);
        let inner = if is_unnamed { members(records, &field_type) } else { Vec::new() };
        if name.starts_with("__bindgen_anon") {
            paths.extend(inner);
        } else if !name.is_empty() && !name.starts_with('_') {
            // bindgen appends an underscore to Rust's keywords.
            let name = name.trim_end_matches('_');
            paths.push(name.to_owned());
            paths.extend(inner.iter().map(|member| format!("{name}.{member}")));
        }
    }
    paths
}

/// Every `struct name` and `union name` in the headers. Other types are known by a typedef.
fn tagged_types(api: &Api, include: &Path) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("types.c");
    fs::write(&source, api.includes(include)).unwrap();
    let text = run(compiler(include).args(["-E", "-D__attribute__(x)="]).arg(source));
    let words = text.split(|c: char| c.is_whitespace() || ";*".contains(c));
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let tags = words.windows(2).filter(|pair| matches!(pair[0], "struct" | "union"));
    tags.map(|pair| pair.join(" ")).collect()
}

/// The value of each expression when compiled against the headers under `include`.
pub fn evaluate(api: &Api, include: &Path, expressions: &[String]) -> Vec<String> {
    let prints: String =
        expressions.iter().map(|e| format!("printf(\"%lld\\n\", (long long)({e}));\n")).collect();
    let includes = api.includes(include);
    let text =
        format!("#include <stddef.h>\n#include <stdio.h>\n{includes}int main() {{{prints}}}");
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("probe.c"), folder.path().join("probe"));
    fs::write(&source, text).unwrap();
    run(compiler(include).arg(source).arg("-o").arg(&program));
    run(&mut Command::new(program)).lines().map(str::to_owned).collect()
}

fn compiler(include: &Path) -> Command {
    let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let mut build = cc::Build::new();
    build.host(&host).target(&host).opt_level(0).debug(false).cargo_metadata(false);
    build.warnings(false).include(include).get_compiler().to_command()
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
