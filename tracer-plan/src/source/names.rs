//! Turns the name that a compiler made for a piece of a function into the one that its author wrote.

use crate::elf::{SymbolName, without_abi_tags};

/// gcc and clang put one of these after the function's name, in that of an OpenMP construct's body.
/// Before version 17, clang leaves out the function's.
const OUTLINED: [&str; 2] = ["._omp_", ".omp"];

/// What follows a function's name in that of its lambda, from gcc, clang and rustc.
const LAMBDAS: [&str; 5] = [
    "::{lambda",
    "::$_",
    "::'lambda",
    "::{{closure}}",
    "::{closure",
];

/// A template's name can run to pages. Beyond the first length it loses its arguments, and beyond
/// the second its end.
const READABLE_BYTES: usize = 96;
const MAX_BYTES: usize = 256;

pub fn is_outlined(linker_name: &str) -> bool {
    OUTLINED.iter().any(|mark| linker_name.contains(mark))
}

/// The function that a body or a lambda was written in, and any other function itself. It is `None`
/// if the name does not tell.
pub fn authored(linker_name: &str) -> Option<String> {
    let marks = OUTLINED.iter().filter_map(|mark| linker_name.find(mark));
    let stem = &linker_name[..marks.min().unwrap_or(linker_name.len())];
    if let Some(name) = of_fortran(stem) {
        return Some(name);
    }
    let readable = without_type_brackets(without_abi_tags(&SymbolName::new(stem).readable()));
    let lambda = outside_templates(&readable).find(|(at, _)| is_lambda(&readable[*at..]));
    let name = lambda.map_or(&*readable, |(at, _)| without_parameters(&readable[..at]));
    (!name.is_empty()).then(|| name.to_owned())
}

/// The function that wrote the first lambda among a template's arguments.
pub fn lambda_author(readable: &str) -> Option<&str> {
    let end = LAMBDAS
        .iter()
        .filter_map(|mark| readable.find(mark))
        .min()?;
    let function = without_parameters(&readable[..end]);
    let mut depth = 0;
    let start = function.rfind(|c| {
        depth += i32::from(matches!(c, '>' | ')')) - i32::from(matches!(c, '<' | '('));
        depth < 0 || depth == 0 && c == ' '
    });
    Some(&function[start.map_or(0, |at| at + 1)..]).filter(|name| !name.is_empty())
}

/// The name as the rules match it, without the arguments of templates.
pub fn plain(readable: &str) -> String {
    outside_templates(readable).map(|(_, c)| c).collect()
}

pub fn shortened(name: &str) -> String {
    if name.len() <= READABLE_BYTES {
        return name.to_owned();
    }
    let (mut short, mut next) = (String::new(), 0);
    for (at, c) in outside_templates(name) {
        short.extend((at > next).then_some("<…>"));
        short.push(c);
        next = at + c.len_utf8();
    }
    short.extend((name.len() > next).then_some("<…>"));
    if short.len() > MAX_BYTES {
        short.truncate(short.floor_char_boundary(MAX_BYTES));
        short.push('…');
    }
    short
}

/// gfortran calls the procedure `step` of the module `grid` `__grid_MOD_step`.
fn of_fortran(linker_name: &str) -> Option<String> {
    let (module, procedure) = linker_name.strip_prefix("__")?.split_once("_MOD_")?;
    Some(format!("{module}::{}", procedure.split('.').next()?))
}

/// Of rustc's two manglings, the newer writes the method `Mutex::lock` as `<Mutex>::lock`.
fn without_type_brackets(name: String) -> String {
    let method = outside_templates(&name)
        .next()
        .map(|(at, _)| name.split_at(at));
    let unwrapped = method.and_then(|(owner, method)| {
        let owner = owner.strip_prefix('<')?.strip_suffix('>')?;
        (!owner.contains(" as ")).then(|| format!("{owner}{method}"))
    });
    unwrapped.unwrap_or(name)
}

fn is_lambda(rest: &str) -> bool {
    LAMBDAS.iter().any(|mark| rest.starts_with(mark))
}

fn outside_templates(name: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0u32;
    name.char_indices().filter(move |&(at, c)| {
        let before = depth;
        match c {
            '<' if !name[..at].trim_end_matches('<').ends_with("operator") => depth += 1,
            '>' if !name[..at].ends_with('-') => depth = depth.saturating_sub(1),
            _ => {}
        }
        before == 0 && depth == 0
    })
}

fn without_parameters(function: &str) -> &str {
    let function = function.trim_end_matches(" const");
    let mut depth = 0;
    let start = function.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth <= 0
    });
    match start.map(|at| function.split_at(at)) {
        Some((name, rest)) if rest.starts_with('(') && !name.ends_with("operator") => name,
        _ => function,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_or_a_lambda_is_named_after_the_function_around_it() {
        for (linker_name, expected) in [
            ("solve._omp_fn.0", Some("solve")),
            ("_ZN2ns5solveIiEEvT_._omp_fn.2.cold", Some("ns::solve<int>")),
            ("_Z5solvei.omp_outlined.1", Some("solve")),
            (".omp_outlined..3", None),
            (".omp_task_entry.", None),
            ("_ZZ4mainENK3$_0clEi", Some("main")),
            ("_ZZN4Grid4stepEiENKUliE_clEi.isra.0", Some("Grid::step")),
            (
                "_ZN1p3run28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
                Some("p::run"),
            ),
            ("_ZN4BodyclEi", Some("Body::operator()")),
            ("__grid_MOD_step._omp_fn.1", Some("grid::step")),
            (
                "_RNvMNtCs1_4pool4syncNtB2_5Mutex4lock",
                Some("pool::sync::Mutex::lock"),
            ),
            ("compress.part.0", Some("compress")),
        ] {
            assert_eq!(authored(linker_name).as_deref(), expected, "{linker_name}");
        }
    }

    #[test]
    fn a_long_name_loses_its_arguments_before_its_end() {
        let long = "long_name_".repeat(30);
        assert_eq!(shortened("a<int>::b<c<d>>"), "a<int>::b<c<d>>");
        assert_eq!(shortened(&format!("a<{long}>::b<c<d>>")), "a<…>::b<…>");
        assert_eq!(shortened(&long), format!("{}…", &long[..MAX_BYTES]));
    }

    #[test]
    fn a_template_tells_who_wrote_its_lambda() {
        for (class, expected) in [
            (
                "start_for<range<int>, main::{lambda(int)#1}, auto>",
                Some("main"),
            ),
            (
                "task<a::f<int, long>(int, b<c>) const::$_1>",
                Some("a::f<int, long>"),
            ),
            (
                "task<(anonymous namespace)::f()::$_0>",
                Some("(anonymous namespace)::f"),
            ),
            ("task<Body>", None),
        ] {
            assert_eq!(lambda_author(class), expected);
        }
        assert_eq!(plain("a<b<c>, d::mutex>::operator<<"), "a::operator<<");
    }
}
