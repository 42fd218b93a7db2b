//! Adds the kernel's view of the present thread to a built trace.

use trace_format::definition::{Code, KernelView, Location};
use trace_format::{Definition, Kind};

use crate::builder::Trace;

impl Trace {
    /// Says that both switches and samples were recorded.
    pub fn kernel_view(&mut self) -> &mut Self {
        self.define(Definition::KernelView(KernelView::default()))
    }

    pub fn thread_run(&mut self, time_ns: u64) -> &mut Self {
        self.in_no_runtime(time_ns, Kind::ThreadRun { cpu: Some(0) })
    }

    pub fn thread_preempt(&mut self, time_ns: u64) -> &mut Self {
        self.in_no_runtime(time_ns, Kind::ThreadPreempt {})
    }

    /// An empty `state` or `stack` is absent. See [`stack_text`] for the form of the latter.
    pub fn thread_sleep(
        &mut self,
        time_ns: u64,
        cause: &'static str,
        state: &'static str,
        stack: &str,
    ) -> &mut Self {
        let sleep = Kind::ThreadSleep {
            cause: present(cause),
            state: present(state),
            stack: stack_text(stack),
        };
        self.in_no_runtime(time_ns, sleep)
    }

    pub fn thread_wake(&mut self, time_ns: u64, waker: Option<u32>) -> &mut Self {
        self.in_no_runtime(time_ns, Kind::ThreadWake { waker })
    }

    pub fn sample(
        &mut self,
        time_ns: u64,
        period_ns: u64,
        state: &'static str,
        stack: &str,
    ) -> &mut Self {
        let sample = Kind::Sample {
            period_ns,
            state: present(state),
            stack: stack_text(stack),
        };
        self.in_no_runtime(time_ns, sample)
    }

    /// A gap in the kernel's events of the present process.
    pub fn kernel_loss(&mut self, [from_ns, until_ns]: [u64; 2], count: u64) -> &mut Self {
        let count = Some(count);
        self.in_no_runtime(from_ns, Kind::KernelLoss { until_ns, count })
    }

    /// Says where the kind `name` is, as in `solve@lu.c:88`, or `solve` without debug data.
    pub fn code(&mut self, name: &str, place: &str) -> &mut Self {
        let (function, line) = place.split_once('@').unwrap_or((place, ""));
        let (file, line) = line.rsplit_once(':').unzip();
        self.define(Definition::Code(Code {
            pid: self.pid(),
            name: name.into(),
            location: Location {
                function: function.into(),
                file: file.map(String::from),
                line: line.map(|line| line.parse().unwrap()),
            },
        }))
    }
}

fn present(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

/// From `main > solve@lu.c:88 > memcpy`. Without debug data, the program's own frame is `solve@:`.
fn stack_text(stack: &str) -> Option<&'static str> {
    let frames = stack.split(" > ").map(|frame| match frame.split_once('@') {
        Some((function, line)) => format!("{function}\t{}", line.replace(':', "\t")),
        None => frame.into(),
    });
    present(Vec::from_iter(frames).join("\n").leak())
}
