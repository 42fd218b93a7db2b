//! Cuts the code of one task, or the main code, into pieces.
//!
//! No event says what a wait is for. It is taken to be for those tasks that had ended when it did,
//! among the ones that the strand created, itself or through others. Each of them gets an edge to
//! the strand's *join*, which becomes its next piece once it is known to have waited.

use std::mem::take;

use super::program::{Claim, Draft, Piece, PieceId, Time};

/// What a strand's thread is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// It does work of its own, which takes as long whatever the tasks do.
    Busy,
    Waiting,
    /// It is taken to have waited if it goes on only when no task is left to run.
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Strand {
    pub piece: PieceId,
    join: Option<PieceId>,
    /// Whether it has surely waited for what is in its join.
    pub has_waited: bool,
    /// Its time in an unknown mode, up to the latest end of one of its tasks.
    overlapped: Time,
    /// Its time since that end, or since it was last busy.
    undecided: Time,
}

impl Strand {
    pub fn new(piece: PieceId) -> Self {
        Self {
            piece,
            ..Self::default()
        }
    }

    pub fn spend(&mut self, time: Time, mode: Mode, draft: &mut Draft) {
        self.undecided += time;
        if mode == Mode::Busy {
            self.settle(false, draft);
        }
    }

    /// Notes the end of something that it may be waiting for.
    pub fn await_end(&mut self, ended: PieceId, mode: Mode, draft: &mut Draft) {
        let join = *(self.join).get_or_insert_with(|| draft.add(Piece::default()));
        draft.edges.push((ended, join));
        self.overlapped += take(&mut self.undecided);
        self.has_waited |= mode == Mode::Waiting;
    }

    /// Decides whether it has waited. With `is_drained` it has, as no task is running or ready.
    pub fn settle(&mut self, is_drained: bool, draft: &mut Draft) {
        let (has_waited, overlapped) = (take(&mut self.has_waited), take(&mut self.overlapped));
        match self.join.take_if(|_| has_waited || is_drained) {
            Some(join) => self.go_on_in(join, Claim::Resume, draft),
            None => draft.piece(self.piece).time += overlapped,
        }
        draft.piece(self.piece).time += take(&mut self.undecided);
    }

    /// Ends its piece, and returns it.
    pub fn cut(&mut self, now_ns: u64, is_drained: bool, draft: &mut Draft) -> PieceId {
        self.settle(is_drained, draft);
        let (ended, next) = (self.piece, draft.add(Piece::default()));
        draft.piece(ended).ended_ns = now_ns;
        self.go_on_in(next, Claim::Continue, draft);
        ended
    }

    /// Returns its last piece, and the join of what it did not wait for.
    pub fn end(mut self, now_ns: u64, draft: &mut Draft) -> (PieceId, Option<PieceId>) {
        self.settle(false, draft);
        draft.piece(self.piece).ended_ns = now_ns;
        (self.piece, self.join)
    }

    fn go_on_in(&mut self, next: PieceId, claim: Claim, draft: &mut Draft) {
        let Piece { kind, rank, .. } = *draft.piece(self.piece);
        *draft.piece(next) = Piece {
            kind,
            needs_worker: kind.is_some(),
            claim,
            rank,
            ..Piece::default()
        };
        draft.edges.push((self.piece, next));
        self.piece = next;
    }
}
