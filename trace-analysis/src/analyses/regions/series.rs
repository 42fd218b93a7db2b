//! The calls of one region or loop, of which only the latest is kept whole.

use std::mem::take;
use std::ops::AddAssign;

use foldhash::HashMap;

/// One thread's part in a call.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub begin_ns: u64,
    /// `None` while it is in the span.
    pub end_ns: Option<u64>,
    /// Its time outside waits, with that of the tasks that it ran.
    pub work_ns: u64,
    pub lock_ns: u64,
    pub is_selected: bool,
}

impl Share {
    fn busy_ns(&self) -> u128 {
        self.work_ns.saturating_sub(self.lock_ns).into()
    }
}

/// Sums over calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    pub calls: u64,
    /// The smallest and the largest team.
    pub teams: Option<(usize, usize)>,
    pub wall_ns: u128,
    /// Each call's wall time, times the size of its team.
    pub team_ns: u128,
    pub busy_ns: u128,
    /// The time of each call's busiest thread, times the size of its team.
    pub busiest_ns: u128,
}

impl Sums {
    pub fn of_call(shares: impl ExactSizeIterator<Item = Share>) -> Self {
        let (team, mut begin_ns, mut end_ns) = (shares.len(), u64::MAX, 0);
        let (mut busy_ns, mut most_ns) = (0, 0);
        for share in shares {
            begin_ns = begin_ns.min(share.begin_ns);
            end_ns = end_ns.max(share.end_ns.unwrap_or(0));
            busy_ns += share.busy_ns();
            most_ns = most_ns.max(share.busy_ns());
        }
        let wall_ns = u128::from(end_ns.saturating_sub(begin_ns));
        Self {
            calls: 1,
            teams: Some((team, team)),
            wall_ns,
            team_ns: wall_ns * team as u128,
            busy_ns,
            busiest_ns: most_ns * team as u128,
        }
    }
}

impl AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        let both = (self.teams.zip(other.teams)).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        self.teams = both.or(self.teams).or(other.teams);
        self.calls += other.calls;
        self.wall_ns += other.wall_ns;
        self.team_ns += other.team_ns;
        self.busy_ns += other.busy_ns;
        self.busiest_ns += other.busiest_ns;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Series {
    /// The latest call's, by thread id.
    pub shares: HashMap<u32, Share>,
    /// Whether one of them has no duration.
    pub is_spoiled: bool,
    /// How many calls came before it.
    pub number: u64,
    /// For a loop, the series and the number of the region's call that it is in.
    pub outer: Option<(usize, u64)>,
    pub sums: Sums,
    /// How many calls overlap a gap or an end of the recording.
    pub left_out: u64,
    pub has_selection: bool,
    /// Whether some threads came to it from within a region, and some from outside any.
    pub has_nested: bool,
    pub has_outermost: bool,
    pub has_overlap: bool,
}

impl Series {
    /// Ends the latest call, of which some thread's share had ended at `left_ns`. Those that began
    /// after that and are still under way were only the first to come to the next.
    pub fn close(&mut self, left_ns: u64, is_sound: bool) {
        let mut ended = take(&mut self.shares);
        let is_sound = !take(&mut self.is_spoiled) && is_sound;
        self.number += 1;
        for (tid, share) in ended.extract_if(|_, share| share.end_ns.is_none()) {
            if share.begin_ns > left_ns {
                self.shares.insert(tid, share);
            } else {
                self.has_overlap |= is_sound;
            }
        }
        if ended.values().any(|share| share.is_selected) {
            match is_sound {
                true => self.sums += Sums::of_call(ended.values().copied()),
                false => self.left_out += 1,
            }
        }
    }

    /// When the latest call began.
    pub fn begin_ns(&self) -> u64 {
        let begins_ns = self.shares.values().map(|share| share.begin_ns);
        begins_ns.min().unwrap_or(u64::MAX)
    }

    /// When the first of the latest call's shares ended.
    pub fn first_end_ns(&self) -> u64 {
        let ends_ns = self.shares.values().filter_map(|share| share.end_ns);
        ends_ns.min().unwrap_or(u64::MAX)
    }
}
