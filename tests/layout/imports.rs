//! Finds which files of a crate each file uses.
//!
//! A name counts against the file that defines it, however it was reached. Declaring a module or
//! exporting a name is no use of it, and neither is anything in a test.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// The path of a module from its crate's root, or any other path.
pub type Module = Vec<String>;
pub type Imports = BTreeMap<Module, Vec<Module>>;

#[derive(Default)]
struct File {
    /// The modules that it declares, and keeps in files of their own.
    children: Vec<String>,
    defined: BTreeSet<String>,
    /// What each name in a `use` stands for.
    aliases: BTreeMap<String, Module>,
    globs: Vec<Module>,
    used: Vec<Module>,
}

pub fn of(source: &Path) -> Imports {
    let mut files = BTreeMap::new();
    read(source, Module::new(), &mut files);
    let imports = files.iter().map(|(module, file)| {
        let homes = file
            .used
            .iter()
            .filter_map(|path| home(&files, module, path));
        let others = BTreeSet::from_iter(homes.filter(|home| home != module));
        (module.clone(), Vec::from_iter(others))
    });
    imports.collect()
}

fn read(source: &Path, module: Module, files: &mut BTreeMap<Module, File>) {
    let stem = source.join(module.join("/"));
    let paths = [
        stem.join("lib.rs"),
        stem.join("mod.rs"),
        stem.with_extension("rs"),
    ];
    let text = paths.iter().find_map(|path| fs::read_to_string(path).ok());
    let mut file = File::default();
    file.visit_file(&syn::parse_file(&text.expect("a module has a file")).unwrap());
    for child in &file.children {
        read(
            source,
            [&module[..], std::slice::from_ref(child)].concat(),
            files,
        );
    }
    files.insert(module, file);
}

/// The file that defines what `path` means in `module`, if that is in this crate.
fn home(files: &BTreeMap<Module, File>, module: &[String], path: &[String]) -> Option<Module> {
    let (Some((first, rest)), file) = (path.split_first(), &files[module]) else {
        return Some(module.into());
    };
    let via = |prefix: &Module, rest: &[String]| home(files, module, &[prefix, rest].concat());
    match first.as_str() {
        "crate" => home(files, &[], rest),
        "self" => home(files, module, rest),
        "super" => home(files, module.split_last()?.1, rest),
        // A function may have the name of the module that it is exported from.
        _ if file.children.contains(first)
            && !(rest.is_empty() && file.aliases.contains_key(first)) =>
        {
            home(files, &[module, &path[..1]].concat(), rest)
        }
        _ if file.defined.contains(first) => Some(module.into()),
        _ => match file.aliases.get(first) {
            Some(alias) if alias[0] == *first && !file.children.contains(first) => None,
            Some(alias) => via(alias, rest),
            None => (file.globs.iter().filter(|glob| glob[0] != *first))
                .filter_map(|glob| home_of_module(files, module, glob))
                .find(|inner| files[inner].defined.contains(first)),
        },
    }
}

fn home_of_module(
    files: &BTreeMap<Module, File>,
    module: &[String],
    glob: &[String],
) -> Option<Module> {
    let file = &files[module];
    let is_ours =
        ["crate", "super", "self"].contains(&&*glob[0]) || file.children.contains(&glob[0]);
    is_ours.then(|| home(files, module, glob)).flatten()
}

fn is_test(attributes: &[Attribute]) -> bool {
    let mut conditions = attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("cfg"));
    conditions.any(|cfg| {
        cfg.parse_args::<syn::Ident>()
            .is_ok_and(|name| name == "test")
    })
}

impl File {
    fn note_use(&mut self, tree: &UseTree, mut path: Module, is_export: bool) {
        let name = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.note_use(&step.tree, path, is_export);
            }
            UseTree::Group(group) => {
                return (group.items.iter())
                    .for_each(|tree| self.note_use(tree, path.clone(), is_export));
            }
            UseTree::Glob(_) => None,
            UseTree::Name(own) if own.ident == "self" => path.last().cloned(),
            UseTree::Name(own) => {
                path.push(own.ident.to_string());
                path.last().cloned()
            }
            UseTree::Rename(renamed) => {
                path.push(renamed.ident.to_string());
                Some(renamed.rename.to_string())
            }
        };
        self.used.extend((!is_export).then(|| path.clone()));
        match name {
            Some(name) => _ = self.aliases.insert(name, path),
            None => self.globs.push(path),
        }
    }
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Mod(module) if is_test(&module.attrs) => return,
            Item::Mod(module) if module.content.is_none() => {
                return self.children.push(module.ident.to_string());
            }
            Item::Use(import) if is_test(&import.attrs) => return,
            Item::Use(import) => {
                let is_export = !matches!(import.vis, Visibility::Inherited);
                return self.note_use(&import.tree, Module::new(), is_export);
            }
            Item::Const(constant) => Some(&constant.ident),
            Item::Enum(definition) => Some(&definition.ident),
            Item::Fn(function) => Some(&function.sig.ident),
            Item::Mod(module) => Some(&module.ident),
            Item::Static(variable) => Some(&variable.ident),
            Item::Struct(definition) => Some(&definition.ident),
            Item::Trait(definition) => Some(&definition.ident),
            Item::Type(alias) => Some(&alias.ident),
            _ => None,
        };
        self.defined.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names = path
            .segments
            .iter()
            .map(|segment| segment.ident.to_string());
        // A lone name may be a variable's. If it is an import's, its `use` has been counted.
        let names = Module::from_iter(names);
        if names.len() > 1 || names[0].starts_with(char::is_uppercase) {
            self.used.push(names);
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}
