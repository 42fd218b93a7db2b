//! Long names can be told apart, and pasted into `--name`.

use std::collections::BTreeSet;

use trace_analysis::text::names::{COLUMNS, ShortNames};

use crate::builder::Trace;

#[test]
fn each_shortened_name_selects_its_own_tasks() {
    let mut trace = Trace::starpu();
    let middles = [
        "sum_parallel",
        "split_indices",
        "compute_histograms",
        "compute_histograms_brute",
    ];
    for (middle, task) in middles.into_iter().zip(1..) {
        let name = format!(
            "__pyx_pf_7sklearn_8ensemble_23_hist_gradient_{middle}_of_all_the_samples._omp_fn.0"
        );
        trace.job(task, name.leak(), 0, [task * 100, task * 100, task * 101]);
    }
    let text = trace.run("report").stdout;
    let firsts = text
        .lines()
        .filter_map(|line| line.split_whitespace().next());
    let short =
        BTreeSet::from_iter(firsts.filter(|word| word.starts_with("__pyx") && word.len() < 50));
    assert_eq!(short.len(), 4, "{text}");
    for name in short {
        assert_eq!(
            trace.json(&format!("report --name {name}"))["tasks"],
            1,
            "{name}"
        );
    }
}

#[test]
fn names_that_differ_in_several_places_stay_apart() {
    let filler = "x".repeat(40);
    let names = ["a1", "a2", "b1", "b2"]
        .map(|marks| format!("{filler}{}{filler}{}{filler}", &marks[..1], &marks[1..]));
    let short = ShortNames::new(names.iter().map(String::as_str));
    assert_eq!(BTreeSet::from(names.map(|name| short.get(&name))).len(), 4);
}

#[test]
fn a_wide_terminal_shows_more() {
    let name = "n".repeat(100);
    let shown = |columns| {
        COLUMNS.set(columns);
        ShortNames::new([&*name].into_iter())
            .get(&name)
            .chars()
            .count()
    };
    assert_eq!([0, 80, 160, 200].map(shown), [36, 36, 72, 100]);
}
