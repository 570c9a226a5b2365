//! Works out which files of a crate name things that other files define.
//!
//! Every path counts, in a `use`, in code or in a macro's arguments, and is followed through
//! re-exports to its definition. Code under `#[cfg(test)]` does not count.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::sync::LazyLock;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit::{self, Visit};

type Path = Vec<String>;

#[derive(Default)]
pub struct Crate {
    modules: BTreeMap<Path, Module>,
    /// The text of each file, by its name under `src/`.
    texts: BTreeMap<String, String>,
    imports: BTreeSet<(String, String)>,
}

#[derive(Default)]
struct Module {
    file: String,
    children: Vec<String>,
    defined: BTreeSet<String>,
    /// What each `use` binds.
    aliases: Vec<(String, Path)>,
    globs: Vec<Path>,
    paths: Vec<Path>,
    safe_with_pointer: Vec<String>,
}

/// A module, or with `is_item` something that it defines.
struct Target {
    module: Path,
    is_item: bool,
}

pub static SOURCE: LazyLock<Crate> = LazyLock::new(|| {
    let source =
        Crate::read(&|file| fs::read_to_string(format!("{}/src/{file}", env!("CARGO_MANIFEST_DIR"))).ok());
    assert!(source.imports.len() > source.texts.len(), "too few imports were found");
    source
});

impl Crate {
    pub fn read(load: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut source = Self::default();
        source.add_file(Path::new(), &["lib.rs".into()], load);
        let mut imports = BTreeSet::new();
        for (name, module) in &source.modules {
            let targets = module.paths.iter().filter_map(|path| source.resolve(name, path, 0));
            let files =
                targets.filter(|target| target.is_item).map(|target| &source.modules[&target.module].file);
            imports.extend(
                files.filter(|file| **file != module.file).map(|file| (module.file.clone(), file.clone())),
            );
        }
        Self { imports, ..source }
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.texts.keys().map(String::as_str)
    }

    pub fn files_with(&self, word: &'static str) -> impl Iterator<Item = &str> {
        self.files().filter(move |file| self.texts[*file].contains(word))
    }

    pub fn imports(&self) -> impl Iterator<Item = (&str, &str)> {
        self.imports.iter().map(|(from, to)| (from.as_str(), to.as_str()))
    }

    /// In the order of lib.rs.
    pub fn top_modules(&self) -> Vec<String> {
        self.modules[&Path::new()].children.clone()
    }

    pub fn safe_functions_with_pointers(&self) -> Vec<String> {
        let of = |module: &Module| {
            Vec::from_iter(module.safe_with_pointer.iter().map(|name| format!("{}: {name}", module.file)))
        };
        self.modules.values().flat_map(of).collect()
    }

    /// The shortest chain of imports that leads from `file` back to it.
    pub fn circle<'a>(&'a self, file: &'a str) -> Option<Vec<&'a str>> {
        let (mut chains, mut seen) = (VecDeque::from([vec![file]]), BTreeSet::new());
        while let Some(chain) = chains.pop_front() {
            let last = chain[chain.len() - 1];
            for (_, next) in
                self.imports.range((last.into(), String::new())..).take_while(|(from, _)| from == last)
            {
                let longer = [&chain[..], &[next]].concat();
                if next == file {
                    return Some(longer);
                }
                chains.extend(seen.insert(next).then_some(longer));
            }
        }
        None
    }

    fn add_file(&mut self, name: Path, candidates: &[String], load: &dyn Fn(&str) -> Option<String>) {
        let found = candidates.iter().find_map(|file| Some((file, load(file)?)));
        let (file, text) = found.unwrap_or_else(|| panic!("none of {candidates:?} exists"));
        self.add_module(name, file, &syn::parse_file(&text).unwrap().items, load);
        self.texts.insert(file.clone(), text);
    }

    fn add_module(
        &mut self,
        name: Path,
        file: &str,
        items: &[syn::Item],
        load: &dyn Fn(&str) -> Option<String>,
    ) {
        let mut module = Module { file: file.into(), ..Module::default() };
        items.iter().for_each(|item| module.visit_item(item));
        for item in items {
            let syn::Item::Mod(child) = item else { continue };
            if is_for_tests(&child.attrs) {
                continue;
            }
            let name = [&name[..], &[child.ident.to_string()]].concat();
            let stem = name.join("/");
            match &child.content {
                Some((_, items)) => self.add_module(name, file, items, load),
                None => self.add_file(name, &[format!("{stem}.rs"), format!("{stem}/mod.rs")], load),
            }
        }
        self.modules.insert(name, module);
    }

    /// `None` for what lies outside the crate, and for a local variable.
    fn resolve(&self, from: &Path, path: &[String], depth: usize) -> Option<Target> {
        let mut target = Target { module: from.clone(), is_item: false };
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                _ if target.is_item => break,
                "crate" => target.module.clear(),
                "super" => drop(target.module.pop()),
                "self" => {}
                name => match self.look_up(&target.module, name, index + 1 == path.len(), depth) {
                    Some(found) => target = found,
                    None if index == 0 => return None,
                    // A macro defines it.
                    None => {
                        target.is_item =
                            !self.modules[&target.module].aliases.iter().any(|(alias, _)| alias == name);
                        return target.is_item.then_some(target);
                    }
                },
            }
        }
        Some(target)
    }

    /// A module and a function may share a name. The last segment of a path means the function.
    fn look_up(&self, at: &Path, name: &str, is_last: bool, depth: usize) -> Option<Target> {
        let module = self.modules.get(at).filter(|_| depth < 8)?;
        let child = [&at[..], &[name.into()]].concat();
        let child = self.modules.contains_key(&child).then_some(Target { module: child, is_item: false });
        if child.is_some() && !is_last {
            return child;
        }
        let own = module.defined.contains(name).then(|| Target { module: at.clone(), is_item: true });
        let aliases = module.aliases.iter().filter(|(alias, _)| alias == name);
        let aliased = aliases.filter_map(|(_, path)| self.resolve(at, path, depth + 1));
        let globs = module.globs.iter().filter_map(|glob| self.resolve(at, glob, depth + 4));
        let globbed = globs
            .filter(|glob| !glob.is_item)
            .filter_map(|glob| self.look_up(&glob.module, name, is_last, depth + 1));
        let found: Vec<_> = own.into_iter().chain(aliased).chain(child).chain(globbed).collect();
        found.into_iter().min_by_key(|target| target.is_item != is_last)
    }
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let path = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let mut bind = |alias: &syn::Ident, name| {
            let alias = if alias == "self" { prefix.last().unwrap().clone() } else { alias.to_string() };
            self.aliases.push((alias, path(name)));
            self.paths.push(path(name));
        };
        match tree {
            syn::UseTree::Name(leaf) => bind(&leaf.ident, &leaf.ident),
            syn::UseTree::Rename(leaf) => bind(&leaf.rename, &leaf.ident),
            syn::UseTree::Path(branch) => self.add_use(&path(&branch.ident), &branch.tree),
            syn::UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            syn::UseTree::Glob(_) => {
                self.globs.push(prefix.into());
                self.paths.push([prefix, &["*".into()]].concat());
            }
        }
    }

    /// The paths among a macro's or an attribute's tokens, and in the strings that serde takes for paths.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Path::new(), 0);
        for token in tokens {
            let is_colon = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == ':');
            if !is_colon && colons != 2 {
                self.add_path(std::mem::take(&mut path));
            }
            colons = if is_colon { colons + 1 } else { 0 };
            match token {
                TokenTree::Ident(name) => path.push(name.to_string()),
                TokenTree::Group(group) => self.add_tokens(group.stream()),
                TokenTree::Literal(text) => {
                    self.add_path(text.to_string().trim_matches('"').split("::").map(String::from).collect())
                }
                TokenTree::Punct(_) => {}
            }
        }
        self.add_path(path);
    }

    /// A function is taken to trust a pointer if it is given one and has an `unsafe` block.
    fn check_pointers(&mut self, signature: &syn::Signature, body: &syn::Block) {
        let is_pointer = |input: &syn::FnArg| matches!(input, syn::FnArg::Typed(typed) if matches!(*typed.ty, syn::Type::Ptr(_)));
        let says_unsafe = |code: &dyn ToTokens| code.to_token_stream().to_string().contains("unsafe ");
        if signature.inputs.iter().any(is_pointer) && says_unsafe(body) && !says_unsafe(signature) {
            self.safe_with_pointer.push(signature.ident.to_string());
        }
    }

    /// A single name was brought in by a `use`, which counts already.
    fn add_path(&mut self, path: Path) {
        self.paths.extend((path.len() > 1).then_some(path));
    }
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.meta.to_token_stream().to_string() == "cfg (test)")
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &syn::Item) {
        let (attributes, name) = match item {
            syn::Item::Const(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            syn::Item::Static(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Type(item) => (&item.attrs, Some(&item.ident)),
            syn::Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            syn::Item::Impl(item) => (&item.attrs, None),
            syn::Item::Mod(item) => (&item.attrs, None),
            syn::Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if is_for_tests(attributes) {
            return;
        }
        self.defined.extend(name.map(ToString::to_string));
        match item {
            syn::Item::Mod(child) => self.children.push(child.ident.to_string()),
            syn::Item::Use(item) => self.add_use(&[], &item.tree),
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// `pub(in crate::a)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        self.add_tokens(tokens.clone());
    }

    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.check_pointers(&function.sig, &function.block);
        visit::visit_item_fn(self, function);
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        self.check_pointers(&function.sig, &function.block);
        visit::visit_impl_item_fn(self, function);
    }
}
