//! Makes every mark in each of ten rounds. Try it with `tracer run`, then `analyzer dump`.

use tracer_sdk as mark;

#[inline(never)]
fn run_round(round: i64) {
    let (first, second) = (0xa0, 0xb0);
    mark::task_submit(first, Some(c"load"), -3);
    mark::task_submit(second, None, round);
    mark::dependency(first, second, true);
    mark::tag(7, first);
    mark::tag_dependency(7, 8);
    mark::task_ready(first);
    mark::steal(0, Some(1), first);
    mark::task_start(first, None, 0);
    mark::task_suspend(first);
    mark::task_resume(first, 0);
    mark::task_end(first);
    mark::task_done(first);
    mark::tag_done(7);

    mark::state_begin(c"fetch");
    mark::copy(0, 1, 100);
    mark::copy_begin(1, 0, 1 << 40, 5);
    mark::copy_end(5);
    mark::state_end(c"fetch");
    mark::message(0, 1, 30);
    mark::message_send(1, 0, 40, 6);
    mark::message_receive(6);

    let _region = mark::Region::begin(c"round");
    mark::event(c"checkpoint", -round);
    mark::counter(c"depth", round);
}

fn main() {
    mark::node(0, Some(c"host"), None, None);
    mark::node(1, None, Some(c"GPU"), Some(2));
    mark::worker_start(1, Some(c"other"), None, None, None, None);
    mark::worker_start(0, None, Some(c"CPU"), Some(4), Some(1), Some(3));
    let rounds = (0..10).map(run_round).count();
    println!("{{\"rounds\":{rounds}}}");
}
