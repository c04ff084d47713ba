//! Reads a crate's modules, but for test code, and follows each path to what it names.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Ident, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit::{self, Visit};
use syn::{ImplItem, Item, UseName, UsePath, UseRename, UseTree};

/// A module's place in [`Crate::modules`], which is in the order of declaration, parents first.
pub type Id = usize;

pub struct Crate {
    pub modules: Vec<Module>,
}

#[derive(Default)]
pub struct Module {
    /// As in `crate::memory::pool`.
    pub name: String,
    pub file: PathBuf,
    /// The modules from the crate's root to the one whose file this is.
    pub lineage: Vec<Id>,
    /// Every path that the code mentions, and every import.
    pub mentions: Vec<Mention>,
    /// The types that have an inherent `impl` here.
    pub impls: Vec<Mention>,
    parent: Id,
    children: HashMap<String, Id>,
    /// For each name, the `mentions` that bring it in.
    imports: HashMap<String, Vec<usize>>,
    defined: HashSet<String>,
}

#[derive(Default)]
pub struct Mention {
    pub path: Vec<Ident>,
    pub is_glob: bool,
    pub is_reexport: bool,
}

#[derive(Clone, Copy)]
pub enum Target {
    Module(Id),
    ItemOf(Id),
}

impl Crate {
    pub fn read(root: &Path) -> Self {
        let mut this = Self { modules: Vec::new() };
        let module = Module { name: "crate".into(), file: root.into(), ..Module::default() };
        this.add(module, root.parent().unwrap(), None);
        this
    }

    fn add(&mut self, mut module: Module, folder: &Path, inline: Option<Vec<Item>>) {
        let id = self.modules.len();
        let mut items = inline.unwrap_or_else(|| {
            module.lineage.push(id);
            syn::parse_file(&crate::read(&module.file)).expect(&module.name).items
        });
        items.retain(|item| !is_test(item));
        for item in items.iter().filter(|item| !matches!(item, Item::Mod(_))) {
            module.define(item.to_token_stream(), matches!(item, Item::Macro(_)));
            module.visit_item(item);
        }
        self.modules.push(module);
        for item in items {
            let Item::Mod(child) = item else { continue };
            let next = self.modules.len();
            self.modules[id].children.insert(child.ident.to_string(), next);
            let (parent, folder) = (&self.modules[id], folder.join(child.ident.to_string()));
            let file = match child.content {
                Some(_) => parent.file.clone(),
                None if folder.join("mod.rs").exists() => folder.join("mod.rs"),
                None => folder.with_extension("rs"),
            };
            let (name, lineage) =
                (format!("{}::{}", parent.name, child.ident), parent.lineage.clone());
            let module = Module { name, file, lineage, parent: id, ..Module::default() };
            self.add(module, &folder, child.content.map(|(_, items)| items));
        }
    }

    /// What `path` names in `from`, if that is in this crate, and the modules on the way there.
    pub fn resolve(&self, from: Id, path: &[Ident]) -> Option<(Target, Vec<Id>)> {
        let mut search = Search { modules: &self.modules, passed: Vec::new(), open: Vec::new() };
        Some((search.follow(from, path)?, search.passed))
    }
}

struct Search<'a> {
    modules: &'a [Module],
    passed: Vec<Id>,
    /// The imports being followed, which cannot lead through themselves.
    open: Vec<&'a Mention>,
}

impl Search<'_> {
    fn follow(&mut self, from: Id, path: &[Ident]) -> Option<Target> {
        let mut target = Target::Module(from);
        for (index, segment) in path.iter().enumerate() {
            let Target::Module(at) = target else { break };
            target = match segment.to_string().as_str() {
                "crate" => Target::Module(0),
                "self" => target,
                "super" => Target::Module(self.modules[at].parent),
                name => match self.find(at, name, index + 1 < path.len()) {
                    // A macro may have made it.
                    None if index > 0 && !self.modules[at].imports.contains_key(name) => {
                        Target::ItemOf(at)
                    }
                    found => found?,
                },
            };
            let (Target::Module(id) | Target::ItemOf(id)) = target;
            self.passed.push(id);
        }
        Some(target)
    }

    /// A function may share its name with a module, which is meant only if more of the path follows.
    fn find(&mut self, at: Id, name: &str, is_prefix: bool) -> Option<Target> {
        let module = &self.modules[at];
        let child = module.children.get(name).copied().map(Target::Module);
        if child.is_some() && is_prefix {
            return child;
        }
        if module.defined.contains(name) {
            return Some(Target::ItemOf(at));
        }
        let is_glob = child.is_none() && !module.imports.contains_key(name);
        let imports = module.imports.get(if is_glob { "*" } else { name });
        let imported = imports.into_iter().flatten().find_map(|&index| {
            let import = &module.mentions[index];
            if self.open.iter().any(|open| std::ptr::eq(*open, import)) {
                return None;
            }
            let passed = self.passed.len();
            self.open.push(import);
            let found = match self.follow(at, &import.path) {
                Some(Target::Module(id)) if is_glob => self.find(id, name, is_prefix),
                found => found.filter(|_| !is_glob),
            };
            self.open.pop();
            if found.is_none() {
                self.passed.truncate(passed);
            }
            found
        });
        imported.or(child)
    }
}

fn is_test(item: &impl ToTokens) -> bool {
    let tokens = item.to_token_stream().into_iter();
    let mut attributes = tokens.take_while(|token| !matches!(token, TokenTree::Ident(_)));
    attributes.any(|token| token.to_string() == "[cfg (test)]")
}

fn is_colon(token: &TokenTree, spacing: Spacing) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == ':' && it.spacing() == spacing)
}

impl Module {
    /// Goes by keywords, so as to see into the likes of `bitflags!`.
    fn define(&mut self, tokens: TokenStream, descend: bool) {
        const KEYWORDS: &[&str] =
            &["const", "enum", "fn", "macro_rules", "static", "struct", "trait", "type", "union"];
        let mut after_keyword = false;
        for token in tokens {
            match token {
                TokenTree::Group(group) if descend => self.define(group.stream(), false),
                TokenTree::Ident(word) if KEYWORDS.iter().any(|keyword| word == keyword) => {
                    after_keyword = true
                }
                TokenTree::Ident(name) if std::mem::take(&mut after_keyword) => {
                    _ = self.defined.insert(name.to_string())
                }
                _ => {}
            }
        }
    }

    fn import(&mut self, mut path: Vec<Ident>, tree: &UseTree, is_reexport: bool) {
        if let UseTree::Path(UsePath { ident, .. })
        | UseTree::Name(UseName { ident })
        | UseTree::Rename(UseRename { ident, .. }) = tree
        {
            path.push(ident.clone());
        }
        let binds = match tree {
            UseTree::Path(rest) => return self.import(path, &rest.tree, is_reexport),
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|it| self.import(path.clone(), it, is_reexport));
            }
            UseTree::Name(_) => path.iter().rfind(|name| *name != "self").unwrap().to_string(),
            UseTree::Rename(tree) => tree.rename.to_string(),
            UseTree::Glob(_) => "*".into(),
        };
        self.mentions.push(Mention { path, is_glob: binds == "*", is_reexport });
        self.imports.entry(binds).or_default().push(self.mentions.len() - 1);
    }

    /// Finds the paths in a macro's or an attribute's tokens, which have no grammar to go by.
    fn scan(&mut self, prefix: &[Ident], tokens: TokenStream) {
        let (mut path, mut is_field) = (prefix.to_vec(), false);
        let mut tokens = tokens.into_iter().peekable();
        while let Some(token) = tokens.next() {
            match &token {
                TokenTree::Ident(name) if !is_field => path.push(name.clone()),
                TokenTree::Group(group) => self.scan(&path, group.stream()),
                _ => {}
            }
            // The second dot of `..` starts no field.
            is_field = !is_field && matches!(&token, TokenTree::Punct(dot) if dot.as_char() == '.');
            if tokens.next_if(|next| is_colon(next, Spacing::Joint)).is_some() {
                tokens.next();
            } else {
                let path = std::mem::replace(&mut path, prefix.to_vec());
                if !path.is_empty()
                    && !tokens.peek().is_some_and(|next| is_colon(next, Spacing::Alone))
                {
                    self.mentions.push(Mention { path, ..Mention::default() });
                }
            }
        }
    }
}

impl From<&syn::Path> for Mention {
    fn from(path: &syn::Path) -> Self {
        Self {
            path: path.segments.iter().map(|segment| segment.ident.clone()).collect(),
            ..Self::default()
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Vec::new(), &item.tree, !matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        if let (None, syn::Type::Path(of)) = (&item.trait_, &*item.self_ty) {
            self.impls.push((&of.path).into());
        }
        visit::visit_item_impl(self, item);
    }

    fn visit_impl_item(&mut self, item: &ImplItem) {
        if !is_test(item) {
            visit::visit_impl_item(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.into());
        visit::visit_path(self, path);
    }

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.scan(&[], tokens.clone());
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}
