//! Two runs, and the exit status that CI goes by.

use crate::builder::{Output, Trace, assert_has, run};

fn diff(before_ns: u64, after_ns: u64, flags: &str) -> Output {
    let mut before = Trace::starpu();
    before
        .job(1, "gemm", 0, [0, 0, before_ns])
        .job(2, "old", 1, [0, 0, 1000]);
    let mut after = Trace::starpu();
    after
        .job(1, "gemm", 0, [0, 0, after_ns])
        .job(2, "new", 1, [0, 0, 1000])
        .steal(0, 1);
    run(
        &[&before.bytes(), &after.bytes()],
        &format!("diff tracer.trace 2.trace {flags}"),
    )
}

#[test]
fn changes_are_shares_of_the_first_run() {
    let csv = diff(200, 250, "--format csv").stdout;
    for row in [
        "execution,gemm,,p50_ns,200.0,250.0,0.25,\n",
        "execution,old,,count,1.0,,,\n",
        ",,,utilisation,0.6,0.625,",
        ",,,steals,0.0,1.0,,\n",
        ",,,messages,,,,\n",
    ] {
        assert_has(&csv, row);
    }
}

#[test]
fn only_what_got_worse_beyond_the_threshold_fails() {
    let failed = diff(200, 250, "--threshold 20%");
    assert_eq!(failed.status, 3);
    assert_has(&failed.stdout, "+25%  REGRESSED");
    assert_has(&failed.stderr, "1 measure regressed by more than 20%");
    assert_eq!(diff(200, 250, "--threshold 25").status, 0);
    assert_eq!(
        diff(250, 200, "--threshold 10 --format json").json()["threshold"],
        0.1
    );
    let empty = Trace::bare("n1").run("diff tracer.trace tracer.trace --threshold 5");
    assert_eq!(empty.status, 1);
}
