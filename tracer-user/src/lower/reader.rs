//! The thread that reads large binaries, so that the drain can go on emptying the rings.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

const MAX_QUEUED: usize = 1 << 14;

/// The drain waits for the reader for this long at most in each `PERIOD`, which the rings can bear.
const PATIENCE: Duration = Duration::from_millis(25);
const PERIOD: Duration = Duration::from_millis(250);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Reader {
    /// The thread is started for the first job, and ends after the last.
    jobs: Option<SyncSender<Job>>,
    /// When the current period began, and how long was waited in it.
    period: Option<(Instant, Duration)>,
}

pub enum Answer<T> {
    Awaited(Receiver<T>),
    /// There is none if the reader could not take the job.
    Final(Option<T>),
}

impl Reader {
    /// Hands `job` to the thread, and waits for as long as the drain can.
    pub fn ask<T: Send + 'static>(
        &mut self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Answer<T> {
        let mut answer = self.queue(job);
        let now = Instant::now();
        self.period.take_if(|(start, _)| now - *start >= PERIOD);
        let (_, waited) = self.period.get_or_insert((now, Duration::ZERO));
        answer.wait(PATIENCE.saturating_sub(*waited));
        *waited += now.elapsed();
        answer
    }

    pub fn queue<T: Send + 'static>(
        &mut self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Answer<T> {
        let jobs = self.jobs.get_or_insert_with(|| {
            let (jobs, queue) = mpsc::sync_channel::<Job>(MAX_QUEUED);
            let thread = std::thread::Builder::new().name("reader".to_owned());
            // Without a thread the queue is closed, and each answer is final at once.
            _ = thread.spawn(move || queue.into_iter().for_each(|job| job()));
            jobs
        });
        let (reply, answer) = mpsc::sync_channel(1);
        _ = jobs.try_send(Box::new(move || _ = reply.send(job())));
        Answer::Awaited(answer)
    }
}

impl<T> Answer<T> {
    /// Returns whether it is final.
    pub fn wait(&mut self, patience: Duration) -> bool {
        if let Self::Awaited(answer) = self {
            match answer.recv_timeout(patience) {
                Err(RecvTimeoutError::Timeout) => return false,
                result => *self = Self::Final(result.ok()),
            }
        }
        true
    }

    pub fn get(&mut self) -> Option<&T> {
        self.wait(Duration::ZERO);
        match self {
            Self::Final(value) => value.as_ref(),
            Self::Awaited(_) => None,
        }
    }
}
