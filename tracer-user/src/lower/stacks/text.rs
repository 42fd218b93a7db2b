//! Writes a thread's frames as the text of a [`Stack`].
//!
//! It lists each function that has a frame, and those of the program's that were inlined. What was
//! inlined from others' headers counts as part of the function that uses it.

use std::sync::Arc;

use trace_format::Stack;
use tracer_plan::source::{Owner, Scope};

use super::frame::{Frame, UNKNOWN};
use super::state::Boundary;

pub fn write(text: &mut String, frames: &[Arc<Frame>], boundary: Boundary) {
    text.clear();
    let location = location(frames, boundary);
    // A function without a name, such as the variant of `memcpy` in use, goes by what was called.
    let mut called = None;
    for (depth, frame) in frames.iter().enumerate().rev() {
        let here = location
            .filter(|(at, _)| *at == depth)
            .map(|(_, scope)| scope);
        for (index, scope) in frame.scopes.iter().chain(&frame.lambda).enumerate() {
            if here.is_some_and(|here| std::ptr::eq(here, scope)) {
                Stack::push_location(text, &scope.location());
            } else if index == 0 {
                let is_foreign = !scope.is_named && scope.owner != Owner::Program;
                Stack::push(text, called.filter(|_| is_foreign).unwrap_or(&scope.name));
            } else if index < frame.scopes.len() && scope.owner == Owner::Program {
                Stack::push(text, &scope.name);
            }
        }
        called = frame.call.name.as_deref();
    }
}

/// The scope that tells the program's author most, and its frame: the innermost that they wrote,
/// else the innermost with a name. What lies beyond a runtime's frame is not running.
fn location(frames: &[Arc<Frame>], boundary: Boundary) -> Option<(usize, &Scope)> {
    let Boundary::Scope(depth, scope) = boundary else {
        return None;
    };
    let outwards = frames.iter().enumerate().skip(depth);
    let running = outwards.take_while(|(_, frame)| frame.function().owner != Owner::Runtime);
    let candidates = running.filter_map(|(depth, frame)| {
        let own = (frame.scopes.iter()).rfind(|scope| scope.owner == Owner::Program);
        Some((depth, own.or(frame.lambda.as_ref())?))
    });
    let best = candidates.min_by_key(|(depth, scope)| match scope.tells_its_source() {
        true => u8::from(frames[*depth].is_in_library),
        false => 2,
    });
    let best = best.unwrap_or((depth, &frames[depth].scopes[scope]));
    (*best.1.name != *UNKNOWN).then_some(best)
}
