//! Writes a library's exports from AMD's list of symbols and from our headers.
//!
//! No implementation is read. `declared.rs` has a type for each call that a header declares, and the
//! library implements `Built` for the calls that it has. `exports.rs` has a function for each symbol,
//! which rustc resolves to that implementation or else to the library's `unsupported`.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use quote::{format_ident, quote};

use crate::api::{Api, Signature};

/// How a library's symbols lead to its implementations.
pub struct Exports<'a> {
    pub api: &'a Api,
    /// The call that serves a function. Variants of one call share its implementation.
    pub call_of: fn(&str) -> String,
    /// The tables whose entries tools may replace: each one's name, and its functions in order.
    pub tables: &'a [(&'a str, &'a [&'a str])],
    /// The name under which the tables would list a symbol.
    pub listed_as: fn(&str) -> String,
    /// The symbols that are not functions. The library defines them itself.
    pub data: &'a [&'a str],
}

impl Exports<'_> {
    /// Writes `declared.rs` and `exports.rs` in `folder`.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let mut signatures = self.api.signatures();
        let calls = signatures.iter().map(|(name, it)| ((self.call_of)(name), it.clone()));
        let calls: BTreeMap<_, _> = calls.collect();
        fs::write(folder.join("declared.rs"), declarations(&calls))?;

        let mut symbols = self.api.symbols();
        symbols.retain(|symbol| !self.data.contains(&symbol.name));
        let listed = self.tables.iter().flat_map(|(_, functions)| functions.iter().copied());
        // What no header declares is not built, and in C a callee may ignore its arguments.
        let status = syn::parse_str(self.api.status).expect("a type's name");
        let undeclared = Signature { parameters: Vec::new(), output: status };
        for name in symbols.iter().map(|symbol| symbol.name).chain(listed) {
            let shared = calls.get(&(self.call_of)(name)).unwrap_or(&undeclared);
            signatures.entry(name.to_owned()).or_insert_with(|| shared.clone());
        }

        let mut code = resolution(&undeclared.output);
        for (name, signature) in &signatures {
            let call = Some((self.call_of)(name)).filter(|call| calls.contains_key(call));
            let is_exported = symbols.iter().any(|symbol| symbol.name == name);
            code += &self.functions(name, signature, call.as_deref(), is_exported);
        }
        for (table, functions) in self.tables {
            let (name, count) = (format_ident!("OWN_{table}"), functions.len());
            let own = functions.iter().map(|name| format_ident!("own_{name}"));
            code += &quote!(const #name: [*mut (); #count] = [#(#own as *mut ()),*];).to_string();
        }
        fs::write(folder.join("exports.rs"), code)
    }

    /// An export runs its call, or whatever has taken its slot in a table. `own_<name>` is the
    /// function for a table to hold.
    fn functions(&self, name: &str, it: &Signature, call: Option<&str>, exported: bool) -> String {
        let Signature { parameters, output } = it;
        let arguments: Vec<_> = (0..parameters.len()).map(|at| format_ident!("a{at}")).collect();
        let call = format_ident!("{}", call.unwrap_or("Undeclared"));
        let run = quote!(Export::<declared::#call>::run(#name, (#(#arguments,)*)));
        let define = |name: &str, body| {
            let name = format_ident!("{name}");
            quote!(pub unsafe extern "C" fn #name(#(#arguments: #parameters),*) -> #output {
                unsafe { #body }
            })
        };
        let listed = (self.listed_as)(name);
        let slot = self.tables.iter().find_map(|(table, functions)| {
            Some((format_ident!("{table}"), functions.iter().position(|it| **it == listed)?))
        });
        let needs_own = !exported || (slot.is_some() && listed == name);
        let own = needs_own.then(|| define(&format!("own_{name}"), run.clone()));
        let export = exported.then(|| {
            let function = quote!(unsafe extern "C" fn(#(#parameters),*) -> #output);
            let export = define(name, slot.map_or(run, |(table, slot)| {
                quote!(std::mem::transmute::<*mut (), #function>(#table.get(#slot))(#(#arguments),*))
            }));
            let line = format!("{name}\n");
            quote! {
                #[unsafe(no_mangle)] #export
                list_unless!(Export::<declared::#call>::WORKS, #line);
            }
        });
        format!("{}\n", quote!(#own #export))
    }
}

fn declarations(calls: &BTreeMap<String, Signature>) -> String {
    let traits = quote! {
        /// A call's signature in the headers.
        pub trait Declared {
            type Parameters;
            type Output;
        }

        /// Has a constant for each call with that many parameters.
        pub struct CallsOfArity<const COUNT: usize>;

        pub trait Built: Declared {
            /// False for an implementation that only refuses with more care than a stub would.
            const WORKS: bool = true;

            /// # Safety
            /// The arguments must be a C caller's, for the function `name`.
            unsafe fn run(name: &'static str, arguments: Self::Parameters) -> Self::Output;
        }

        pub struct Undeclared {}
    };
    let declare = |(name, Signature { parameters, output }): (&String, &Signature)| {
        let (name, count) = (format_ident!("{name}"), parameters.len());
        let code = quote! {
            pub struct #name {}
            impl CallsOfArity<#count> { pub const #name: () = (); }
            impl Declared for #name { type Parameters = (#(#parameters,)*); type Output = #output; }
        };
        format!("{code}\n")
    };
    format!("{traits}\n{}", calls.iter().map(declare).collect::<String>())
}

/// `Export::<Call>::run` finds the inherent function if `Call` is built, and otherwise the trait's.
fn resolution(status: &syn::Type) -> String {
    let code = quote! {
        struct Export<Call>(Call);

        impl<Call: declared::Built> Export<Call> {
            const WORKS: bool = Call::WORKS;

            #[inline(always)]
            unsafe fn run(name: &'static str, arguments: Call::Parameters) -> Call::Output {
                unsafe { Call::run(name, arguments) }
            }
        }

        trait Unbuilt {
            const WORKS: bool = false;

            fn run<Arguments>(name: &'static str, _: Arguments) -> #status {
                unsupported(name)
            }
        }

        impl<Call> Unbuilt for Export<Call> {}

        /// `wavehost inspect` reads this section to say what a program needs that we lack.
        macro_rules! list_unless {
            ($works:expr, $line:literal) => {
                const _: () = {
                    #[used]
                    #[unsafe(link_section = "wavehost_unsupported")]
                    static LINE: [u8; if $works { 0 } else { $line.len() }] =
                        *$line.as_bytes().first_chunk().unwrap();
                };
            };
        }
    };
    format!("{code}\n")
}
