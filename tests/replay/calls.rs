//! Random programs of calls, tail calls, throws and fibers, against a model that keeps real stacks.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use trace_format::{Definition, Event, Kind};
use tracer::lower::{Hit, Lowering, Output};
use tracer_abi::{Memory, Outcome, Slots, TextRead, slot};
use tracer_plan::arch::ShadowStack;
use tracer_plan::plan::{Need, Planner, Site, Switches};
use tracer_plan::profile::{Profile, span_probe};
use tracer_plan::testing::{RSP, library};

const FIBERS: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    Call { frame_bytes: u64 },
    TailCall,
    Return,
    Throw { frames: usize },
    Switch { fiber: usize, tid: u32 },
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => (1..4u64).prop_map(|units| Step::Call { frame_bytes: 16 * units }),
        1 => Just(Step::TailCall),
        4 => Just(Step::Return),
        1 => (1..4usize).prop_map(|frames| Step::Throw { frames }),
        2 => (0..FIBERS, 1..3u32).prop_map(|(fiber, tid)| Step::Switch { fiber, tid }),
    ]
}

/// When each span that began at a given time ended.
#[derive(Default)]
struct Ends {
    begins: BTreeMap<u64, u64>,
    ends: BTreeMap<u64, u64>,
    abandoned: Vec<u64>,
}

impl Output for Ends {
    fn define(&mut self, _: Definition) {}

    fn event(&mut self, event: &Event<'_>) {
        // Taking it out shows that no span is closed twice.
        let mut close = |span| self.begins.remove(&span).unwrap();
        match event.kind {
            Kind::SpanEnd { span } => drop(self.ends.insert(close(span), event.time_ns)),
            Kind::SpanUnwound { span } => drop(close(span)),
            Kind::SpanAbandoned { span } => self.abandoned.push(close(span)),
            Kind::SpanBegin { span, .. } => drop(self.begins.insert(span, event.time_ns)),
            _ => panic!("{event:?}"),
        }
    }
}

/// Every load is of a return address, and every call comes from one place.
struct OneCaller;

impl Memory for OneCaller {
    fn load(&mut self, _: u64, _: u8) -> Option<u64> {
        Some(0x1000)
    }

    fn text(&mut self, _: u32, _: u64) -> TextRead {
        TextRead::Missing
    }
}

/// The real plan for `--span 'f*'`, where `f` may tail-call `f2`.
fn plan() -> (Arc<Planner>, Vec<Arc<Site>>) {
    let binary = library(&[("f", "nop; jmp 1f"), ("f2", "1: nop; ret")]);
    let profile = Profile {
        probes: vec![span_probe("f*").unwrap()],
        ..Profile::default()
    };
    let planner = Planner {
        profiles: vec![profile],
        may_move: false,
    };
    let sites = planner
        .plan(&[Arc::new(binary)], 1, ShadowStack::Harmless)
        .sites;
    (Arc::new(planner), sites.into_iter().map(Arc::new).collect())
}

struct Machine {
    lowering: Lowering,
    sink: Ends,
    now_ns: u64,
    tid: u32,
}

impl Machine {
    fn new(planner: &Arc<Planner>) -> Self {
        Self {
            lowering: Lowering::new(1, planner.clone(), Switches::new()),
            sink: Ends::default(),
            now_ns: 0,
            tid: 1,
        }
    }

    /// Returns the time of the hit.
    fn hit(&mut self, site: &Arc<Site>, stack: u64) -> u64 {
        let mut slots: Slots = [0; _];
        slots[usize::from(RSP)] = stack;
        let outcome = site.reading.recipe.run(&mut slots, &mut OneCaller);
        assert_eq!(outcome, Outcome::Record { unreadable: 0 });
        self.now_ns += 1;
        let hit = Hit {
            time_ns: self.now_ns,
            site: 0,
            tid: self.tid,
            unreadable: 0,
            values: &slots[slot::VALUES.into()..],
            strings: &[],
        };
        self.lowering.hit(site, &hit, &mut self.sink);
        self.now_ns
    }
}

#[test]
fn exactly_the_calls_that_return_have_an_end() {
    let (planner, sites) = plan();
    let [f, jump, f2, ret] = &sites[..] else {
        panic!("{} sites", sites.len())
    };
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |(steps in prop::collection::vec(step(), 0..200))| {
        let (mut machine, mut expected) = (Machine::new(&planner), BTreeMap::new());
        // Each frame's address, and when the spans that its return will end began.
        let mut stacks: [Vec<(u64, Vec<u64>)>; FIBERS] = Default::default();
        let mut current = 0;
        for step in steps {
            let stack = &mut stacks[current];
            match (step, stack.last_mut()) {
                (Step::Call { frame_bytes }, top) => {
                    let at = top.map_or((current as u64 + 1) << 20, |frame| frame.0) - frame_bytes;
                    stack.push((at, vec![machine.hit(f, at)]));
                }
                (Step::TailCall, Some((at, begins))) => {
                    machine.hit(jump, *at);
                    begins.push(machine.hit(f2, *at));
                }
                (Step::Return, Some((at, begins))) => {
                    let end_ns = machine.hit(ret, *at);
                    expected.extend(begins.iter().map(|begin| (*begin, end_ns)));
                    stack.pop();
                }
                (Step::Throw { frames }, _) => stack.truncate(stack.len().saturating_sub(frames)),
                (Step::Switch { fiber, tid }, _) => (current, machine.tid) = (fiber, tid),
                _ => {}
            }
        }
        prop_assert_eq!(machine.sink.ends, expected);
    });
}

#[test]
fn switching_off_a_tail_called_function_keeps_its_callers_exit() {
    let (planner, sites) = plan();
    let [f, jump, f2, ret] = &sites[..] else {
        panic!("{} sites", sites.len())
    };
    assert_eq!(ret.need, Need::of_all([&f.need, &f2.need]));

    let mut machine = Machine::new(&planner);
    let [outer, _, inner] = [f, jump, f2].map(|site| machine.hit(site, 1 << 20));
    let off = Vec::from_iter(f2.need.switches().cloned());
    machine.lowering.switch_off(&off, inner, &mut machine.sink);
    // Its probes fire until the kernel has removed them.
    for site in [f2, ret] {
        machine.hit(site, 1 << 19);
    }
    let end_ns = machine.hit(ret, 1 << 20);
    assert_eq!(machine.sink.abandoned, [inner]);
    assert_eq!(machine.sink.ends, BTreeMap::from([(outer, end_ns)]));
}
