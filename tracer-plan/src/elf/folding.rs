//! Tells when several functions share one body, so that a probe on one counts the calls of all.
//!
//! A linker's `--icf` folds functions whose code is the same, and C++ and Rust compilers do too.
//! The symbols then look just like aliases, which are names of one function. So they are told apart
//! by how aliases are made: mangled names have none, and those of C are weak or have underscores
//! added. GNU ld never folds, so there every other C name is an alias as well.

use memchr::memmem;

use super::content::Content;
use super::names::{FunctionPart, SymbolName};
use super::symbols::{Symbol, SymbolKind};

/// How many symbols of one address are looked at, and how many a name lists.
const MOST_EXAMINED: usize = 64;
const MOST_NAMED: usize = 3;

/// gold, lld and mold each sign their work.
pub fn is_linked_by_a_folder(content: &Content) -> bool {
    let (_, comment) = content.section(".comment").unwrap_or_default();
    let is_signed = |name: &str| memmem::find(comment, name.as_bytes()).is_some();
    is_signed("LLD") || is_signed("mold") || content.section(".note.gnu.gold-version").is_some()
}

/// The names of the functions other than `own`, among the `symbols` of one address.
pub fn others(symbols: &[Symbol], own: &Symbol, label: &str, linker_folds: bool) -> Vec<String> {
    let symbols = &symbols[..symbols.len().min(MOST_EXAMINED)];
    let adorns = |long: &str, short: &str| {
        long != short && (long.starts_with('_') || long.ends_with('_')) && long.contains(short)
    };
    let is_separate = |other: &&Symbol| {
        let (name, own_name) = (other.name(), own.name());
        let is_alias = other.is_weak
            || own.is_weak
            || adorns(name.stem, own_name.stem)
            || adorns(own_name.stem, name.stem);
        [own.kind, other.kind] == [SymbolKind::Function; 2]
            && name.part != FunctionPart::Cold
            && (name.is_mangled() && own_name.is_mangled() || linker_folds && !is_alias)
    };
    // Overloads are one function to whoever did not choose among them.
    let spell = match label == own.name().readable() {
        true => SymbolName::readable,
        false => SymbolName::with_parameters,
    };
    let separate = symbols.iter().filter(is_separate);
    let mut names = Vec::from_iter(separate.map(|other| spell(&other.name())));
    names.retain(|name| *name != spell(&own.name()));
    names.sort();
    names.dedup();
    names
}

/// The one name of a body that `label` shares with `others`.
pub fn folded_name(label: &str, others: &[String]) -> String {
    if others.is_empty() {
        return label.to_owned();
    }
    let mut names = vec![label];
    names.extend(others.iter().take(MOST_NAMED - 1).map(String::as_str));
    names.extend((others.len() >= MOST_NAMED).then_some("others"));
    format!("{} (folded)", names.join(" or "))
}
