//! What is known of each of AMD's libraries: its names, its symbols and their signatures.

use std::collections::BTreeMap;

use quote::quote;

use crate::symbols::Symbol;

pub struct Api {
    /// The file that Cargo writes.
    pub(crate) cargo_name: &'static str,
    pub(crate) soname: &'static str,
    /// Further file names. They are symbolic links, so a process that asks for two gets one instance.
    pub(crate) aliases: &'static [&'static str],
    /// bindgen's rendering of our headers.
    bindings: &'static str,
    /// A line of `name@@version` for each symbol of any release.
    symbols: &'static str,
    /// The type that most calls return.
    pub(crate) status: &'static str,
}

pub const HIP: Api = Api {
    cargo_name: "libamdhip64.so",
    soname: "libamdhip64.so.7",
    aliases: &["libamdhip64.so.5", "libamdhip64.so.6"],
    bindings: include_str!("../../abi/src/hip.rs"),
    symbols: include_str!("../../abi/symbols/hip.list"),
    status: "hipError_t",
};

pub const HSA: Api = Api {
    cargo_name: "libhsa_runtime64.so",
    soname: "libhsa-runtime64.so.1",
    aliases: &["libhsa-runtime64.so"],
    bindings: include_str!("../../abi/src/hsa.rs"),
    symbols: include_str!("../../abi/symbols/hsa.list"),
    status: "hsa_status_t",
};

#[derive(Clone)]
pub(crate) struct Signature {
    pub parameters: Vec<syn::Type>,
    pub output: syn::Type,
}

impl Api {
    pub fn symbols(&self) -> Vec<Symbol> {
        let lines = self.symbols.lines().filter_map(|line| line.split_once("@@"));
        lines.map(|(name, version)| Symbol { name, version }).collect()
    }

    /// Code that names each declared function's type after it, for those who call through tables.
    pub fn function_types(&self) -> String {
        let alias = |(name, Signature { parameters, output })| {
            format!(
                "pub type {name} = {};\n",
                quote!(unsafe extern "C" fn(#(#parameters),*) -> #output)
            )
        };
        self.signatures().into_iter().map(alias).collect()
    }

    pub(crate) fn signatures(&self) -> BTreeMap<String, Signature> {
        let mut signatures = BTreeMap::new();
        for item in syn::parse_file(self.bindings).expect("the bindings parse").items {
            let syn::Item::ForeignMod(block) = item else { continue };
            for item in block.items {
                let syn::ForeignItem::Fn(syn::ForeignItemFn { sig, .. }) = item else { continue };
                let parameters = sig.inputs.into_iter().filter_map(|input| match input {
                    syn::FnArg::Typed(typed) => Some(*typed.ty),
                    syn::FnArg::Receiver(_) => None,
                });
                let output = match sig.output {
                    syn::ReturnType::Type(_, output) => *output,
                    syn::ReturnType::Default => syn::parse_quote!(()),
                };
                let signature = Signature { parameters: parameters.collect(), output };
                signatures.insert(sig.ident.to_string(), signature);
            }
        }
        signatures
    }
}
