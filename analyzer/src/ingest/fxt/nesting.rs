//! Makes tasks and spans that nest of StarPU's states, which do not.
//!
//! StarPU sets and clears each state on its own, often repeats itself, and leaves some set. The
//! driver of an accelerator even polls and sleeps while its task runs, which is no idle time.

use std::collections::VecDeque;

use anyhow::Result;
use trace_analysis::model::{Name, Names, Recent, grown_to};
use trace_format::Kind;

use super::code::State;
use super::threads::{Lane, Threads};
use crate::ingest::intake::Intake;

/// No real lane has more than this open, or in its pipeline. More means that ends are missing.
const DEEPEST: usize = 64;

#[derive(Clone, Copy)]
pub struct Body {
    pub task: u64,
    pub name: Option<Name>,
    pub worker: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Open {
    Span(State, u64),
    Task(u64),
}

#[derive(Default)]
struct Stack {
    /// The innermost is last.
    open: Vec<Open>,
    /// The bodies that an accelerator was given while it ran another.
    pipeline: VecDeque<Body>,
    /// Whether its sleep begins when its fetch or its task ends.
    is_drowsy: bool,
}

impl Stack {
    #[inline]
    fn find(&self, wanted: State) -> Option<usize> {
        (self.open.iter())
            .rposition(|&open| matches!(open, Open::Span(state, _) if state == wanted))
    }

    #[inline]
    fn is_running(&self) -> bool {
        self.open.iter().any(|open| matches!(open, Open::Task(_)))
    }

    #[inline]
    fn is_occupied(&self) -> bool {
        (self.open.iter()).any(|open| matches!(open, Open::Task(_) | Open::Span(State::Fetch, _)))
    }
}

#[derive(Default)]
pub struct Stacks {
    /// By lane.
    stacks: Vec<Stack>,
    /// The lane that began each running task.
    bodies: Recent<u64, Lane>,
    last_span: u64,
}

/// The stacks, with all that it takes to send their events.
pub struct Nesting<'a, 'b> {
    pub stacks: &'a mut Stacks,
    pub threads: &'a Threads,
    pub names: &'a Names,
    pub intake: &'a mut Intake<'b>,
}

impl Nesting<'_, '_> {
    #[inline(always)]
    fn stack(&mut self, lane: Lane) -> &mut Stack {
        grown_to(&mut self.stacks.stacks, lane.index())
    }

    #[inline(always)]
    fn send(&mut self, lane: Lane, kind: Kind<'_>) -> Result<()> {
        self.intake.event(self.threads.get(lane).tid, kind)
    }

    pub fn start(&mut self, lane: Lane, body: Body) -> Result<()> {
        let is_asynchronous = self.threads.get(lane).driver.is_some();
        let stack = self.stack(lane);
        if is_asynchronous && stack.is_running() && stack.pipeline.len() < DEEPEST {
            stack.pipeline.push_back(body);
            return Ok(());
        }
        // A worker that slept until its data came does not record that it woke.
        stack.is_drowsy = false;
        if !stack.open.is_empty() {
            for left in [State::Sleep, State::Progress, State::Fetch] {
                self.close(lane, left)?;
            }
        }
        if (self.stacks.bodies.get(&body.task)).is_some_and(|first| first != lane) {
            return self.begin(lane, State::ParallelTask);
        }
        self.stacks.bodies.insert(body.task, lane);
        self.run(lane, body)
    }

    fn run(&mut self, lane: Lane, Body { task, name, worker }: Body) -> Result<()> {
        let open = &mut self.stack(lane).open;
        open.retain(|&open| open != Open::Task(task));
        if open.len() < DEEPEST && lane != Lane::NONE {
            open.push(Open::Task(task));
        }
        let name = name.map(|name| &self.names[name]);
        self.send(lane, Kind::TaskStart { task, name, worker })
    }

    pub fn end(&mut self, lane: Lane, task: u64) -> Result<()> {
        let stack = self.stack(lane);
        if stack.find(State::ParallelTask).is_some() {
            return self.close(lane, State::ParallelTask);
        }
        // One that overtakes the running task never was on the device.
        if let Some(at) = stack.pipeline.iter().position(|body| body.task == task)
            && let Some(body) = stack.pipeline.remove(at)
        {
            self.run(lane, body)?;
        }
        self.stacks.bodies.remove(&task);
        let open = &self.stack(lane).open;
        match open.iter().rposition(|&open| open == Open::Task(task)) {
            Some(at) => self.take_out(lane, at)?,
            None => self.send(lane, Kind::TaskEnd { task })?,
        }
        let stack = self.stack(lane);
        if !stack.is_running()
            && let Some(next) = stack.pipeline.pop_front()
        {
            return self.start(lane, next);
        }
        self.doze(lane)
    }

    /// Sets or clears a state of the thread whose lane this is.
    #[inline]
    pub fn toggle(&mut self, lane: Lane, state: State, begins: bool) -> Result<()> {
        let thread = self.threads.get(lane);
        match (thread.driver, thread.is_shared) {
            (None, _) => self.set(lane, state, begins),
            // StarPU does not say which of the workers sleeps.
            (Some(_), true) if state.is_slack() => Ok(()),
            (Some(driver), true) => self.set(driver, state, begins),
            (Some(driver), false) => {
                let is_beside_task = match begins {
                    true => !state.is_slack() && self.stack(lane).is_running(),
                    false => self.stack(driver).find(state).is_some(),
                };
                self.set(if is_beside_task { driver } else { lane }, state, begins)
            }
        }
    }

    /// A fetch keeps a worker waiting only if it has no task to run meanwhile.
    #[inline]
    pub fn fetch(&mut self, lane: Lane, begins: bool) -> Result<()> {
        match begins && self.stack(lane).is_running() {
            true => Ok(()),
            false => self.set(lane, State::Fetch, begins),
        }
    }

    #[inline]
    fn set(&mut self, lane: Lane, state: State, begins: bool) -> Result<()> {
        if lane == Lane::NONE {
            return Ok(());
        }
        let stack = self.stack(lane);
        if !begins {
            stack.is_drowsy &= state != State::Sleep;
            self.close(lane, state)?;
            return if state == State::Fetch {
                self.doze(lane)
            } else {
                Ok(())
            };
        }
        // A worker that polls or sleeps until its data arrive is fetching, as StarPU counts it.
        if state.is_slack() && stack.is_occupied() {
            stack.is_drowsy |= state == State::Sleep;
            return Ok(());
        }
        if state == State::Progress && stack.find(State::Sleep).is_some() {
            return Ok(());
        }
        if state == State::Deinit {
            // A worker that is told to stop does not record that it woke.
            self.set(lane, State::Sleep, false)?;
            self.close(lane, State::Progress)?;
        }
        self.begin(lane, state)
    }

    /// Begins a sleep that was put off.
    #[inline]
    fn doze(&mut self, lane: Lane) -> Result<()> {
        let stack = self.stack(lane);
        if !stack.is_drowsy || stack.is_occupied() {
            return Ok(());
        }
        stack.is_drowsy = false;
        self.begin(lane, State::Sleep)
    }

    #[inline]
    fn begin(&mut self, lane: Lane, state: State) -> Result<()> {
        let span = self.stacks.last_span + 1;
        let stack = self.stack(lane);
        if stack.find(state).is_some() {
            return Ok(());
        }
        stack.open.push(Open::Span(state, span));
        self.stacks.last_span = span;
        let (state, name) = state.words();
        self.send(lane, Kind::SpanBegin { span, state, name })
    }

    #[inline]
    fn close(&mut self, lane: Lane, state: State) -> Result<()> {
        (self.stack(lane).find(state)).map_or(Ok(()), |at| self.take_out(lane, at))
    }

    /// Ends what is open at a depth. The spans inside it end too, and go on as new ones. A sleep
    /// does not, as a worker that stops polling has woken, whether or not it says so.
    #[inline]
    fn take_out(&mut self, lane: Lane, at: usize) -> Result<()> {
        let mut inside = Vec::new();
        while let [.., Open::Span(state, span)] = self.stack(lane).open[at + 1..] {
            self.stack(lane).open.pop();
            inside.extend((state != State::Sleep).then_some(state));
            self.send(lane, Kind::SpanEnd { span })?;
        }
        let ended = self.stack(lane).open.remove(at);
        self.send_end(lane, ended)?;
        (inside.into_iter().rev()).try_for_each(|state| self.begin(lane, state))
    }

    #[inline]
    fn send_end(&mut self, lane: Lane, ended: Open) -> Result<()> {
        match ended {
            Open::Span(_, span) => self.send(lane, Kind::SpanEnd { span }),
            Open::Task(task) => self.send(lane, Kind::TaskEnd { task }),
        }
    }

    /// Ends all that is open. This follows a gap, which keeps those ends from being believed.
    pub fn clear(&mut self) -> Result<()> {
        self.stacks.bodies = Recent::default();
        let stacks = std::mem::take(&mut self.stacks.stacks);
        for (lane, stack) in self.threads.lanes().zip(stacks.into_iter().skip(1)) {
            (stack.open.into_iter().rev()).try_for_each(|ended| self.send_end(lane, ended))?;
        }
        Ok(())
    }
}
