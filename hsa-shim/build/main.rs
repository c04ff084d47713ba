//! Generates the entry points from `exports.list`, and links the library under HSA's names.

mod list;

use std::collections::HashMap;
use std::path::Path;
use std::{env, fs, io};

use list::{Entry, Section};
use quote::{ToTokens, format_ident, quote};
use wavehost_shim_build::{Library, Symbol};

const LIST: &str = "exports.list";
const BINDINGS: &str = "../support/abi/src/hsa.rs";
const VERSION: &str = "ROCR_1";
/// The one export that is data. The runtime defines it.
const DEBUGGER_LIST: &str = "_amdgpu_r_debug";

type Signatures = HashMap<String, syn::Signature>;

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LIST}\ncargo::rerun-if-changed={BINDINGS}");
    let sections = list::parse(&fs::read_to_string(LIST)?);
    let signatures = signatures(&fs::read_to_string(BINDINGS)?);

    let code: String = sections.iter().map(|section| section_code(section, &signatures)).collect();
    let code = code + &unsupported_section(&sections);
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap()).join("exports.rs"), code)?;

    let entries = sections.iter().flat_map(|section| &section.entries);
    let names = entries.flat_map(|entry| exported_names(entry, &signatures));
    let exports = names.chain([DEBUGGER_LIST.to_owned()]).map(|name| Symbol::new(&name, VERSION));
    Library {
        cargo_name: "libhsa_runtime64.so",
        soname: "libhsa-runtime64.so.1",
        aliases: &["libhsa-runtime64.so", "libhsa-runtime64.so.1"],
        exports: &exports.collect::<Vec<_>>(),
    }
    .link()
}

fn signatures(bindings: &str) -> Signatures {
    let mut signatures = Signatures::new();
    for item in syn::parse_file(bindings).expect("the bindings parse").items {
        let syn::Item::ForeignMod(block) = item else { continue };
        for item in block.items {
            if let syn::ForeignItem::Fn(function) = item {
                signatures.insert(function.sig.ident.to_string(), function.sig);
            }
        }
    }
    signatures
}

/// `wavehost inspect` reads this section to say what a program needs that we lack.
fn unsupported_section(sections: &[Section]) -> String {
    let entries = sections.iter().flat_map(|section| &section.entries);
    let unbuilt = entries.filter(|entry| entry.function.is_none());
    let names: String = unbuilt.map(|entry| format!("{}\n", entry.name)).collect();
    format!(
        "#[used] #[unsafe(link_section = \"wavehost_unsupported\")]
        static UNSUPPORTED: [u8; {}] = *b{names:?};",
        names.len()
    )
}

fn exported_names(entry: &Entry, signatures: &Signatures) -> Vec<String> {
    let older = entry.name.replace("_scacq_screl", "_acq_rel").replace("_sc", "_");
    let older = (older != entry.name && signatures.contains_key(&older)).then_some(older);
    [entry.name.clone()].into_iter().chain(older).filter(|_| !entry.hidden).collect()
}

fn section_code(section: &Section, signatures: &Signatures) -> String {
    let mut code = String::new();
    for (slot, entry) in section.entries.iter().enumerate() {
        code += &entry_code(
            entry,
            section.table.as_ref().map(|table| (&*table.name, slot)),
            signatures,
        );
    }
    if let Some(list::Table { name, major, step }) = &section.table {
        let (name, count) = (format_ident!("{name}"), section.entries.len());
        let entries = section.entries.iter().map(|entry| format_ident!("own_{}", entry.name));
        let table = quote! {
            pub static #name: Table<#count> = Table::new(#major, #step, [#(#entries as *mut ()),*]);
        };
        code += &format!("{table}\n");
    }
    code
}

/// `own_<name>` is our implementation. The exports call it, or whatever has taken its slot.
fn entry_code(entry: &Entry, slot: Option<(&str, usize)>, signatures: &Signatures) -> String {
    let name = &entry.name;
    // What the headers do not declare is not built, and in C a callee may ignore its arguments.
    let undeclared = syn::parse_quote!(fn undeclared() -> hsa_status_t);
    let syn::Signature { inputs, output, .. } = signatures.get(name).unwrap_or(&undeclared);
    let (arguments, types): (Vec<_>, Vec<_>) = (inputs.iter())
        .filter_map(|input| match input {
            syn::FnArg::Typed(typed) => Some((&typed.pat, &typed.ty)),
            syn::FnArg::Receiver(_) => None,
        })
        .unzip();

    let body = match &entry.function {
        Some(path) => {
            let path: syn::Path = syn::parse_str(path).expect("a function's path");
            let first = (!entry.in_order).then(|| quote!(#(refuse_if_invalid(&#arguments)?;)*));
            quote! {
                #(let #arguments = FromC::from_c(#arguments);)*
                #first
                crate::#path(#(#arguments?),*)
            }
        }
        None => quote!(unsupported(#name)),
    };
    let needs_init = (!entry.anytime).then(|| quote!(crate::session::runtime()?;));
    let own = format_ident!("own_{name}");
    let mut code = quote! {
        pub unsafe extern "C" fn #own(#inputs) #output {
            guard(#name, || unsafe { #needs_init #body })
        }
    };

    let target = match slot {
        Some((table, slot)) => {
            let table = format_ident!("{table}");
            quote!(transmute::<*mut (), unsafe extern "C" fn(#(#types),*) #output>(#table.get(#slot)))
        }
        None => own.to_token_stream(),
    };
    for export in exported_names(entry, signatures) {
        let export = format_ident!("{export}");
        code.extend(quote! {
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn #export(#inputs) #output {
                unsafe { #target(#(#arguments),*) }
            }
        });
    }
    format!("{code}\n")
}
