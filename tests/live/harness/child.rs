//! A child process that can be waited on line by line, and that never outlives its test.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Only turns a hang into a failure. No test depends on anything being quick.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub struct Running {
    child: Child,
    stdout: Stream,
    stderr: Stream,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn new(mut command: Command) -> Self {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self {
            stdout: Stream::new(child.stdout.take().unwrap()),
            stderr: Stream::new(child.stderr.take().unwrap()),
            child,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns the next line that contains `text`.
    pub fn await_stdout(&mut self, text: &str) -> String {
        let line = self.stdout.find(text);
        line.unwrap_or_else(|| {
            panic!(
                "no `{text}` in:\n{}{}",
                self.stdout.seen,
                self.stderr.rest()
            )
        })
    }

    pub fn await_stderr(&mut self, text: &str) -> String {
        self.stderr
            .find(text)
            .unwrap_or_else(|| panic!("no `{text}` in:\n{}", self.stderr.seen))
    }

    /// Closes its standard input, for which a workload waits.
    pub fn release(&mut self) {
        self.child.stdin = None;
    }

    /// Lets a workload that waits for a line take its next step.
    pub fn nudge(&mut self) {
        self.tell("");
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// `None` once every process that has the pipe is gone.
    pub fn next_stdout(&mut self) -> Option<String> {
        self.stdout.next()
    }

    /// Leaves the pipes open, for the processes that it started.
    pub fn await_exit(&mut self) {
        super::eventually(|| self.child.try_wait().unwrap().is_some());
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid().cast_signed()), signal).unwrap();
    }

    pub fn finish(mut self) -> Finished {
        self.release();
        let (stdout, stderr) = (self.stdout.rest(), self.stderr.rest());
        Finished {
            status: self.child.wait().unwrap(),
            stdout,
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(
            self.status.success(),
            "{}\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self
    }

    /// Checks the exit status, and that standard error has each of `words`.
    #[track_caller]
    pub fn failure(self, status: i32, words: &[&str]) -> Self {
        let has_words = words.iter().all(|it| self.stderr.contains(it));
        assert!(
            self.status.code() == Some(status) && has_words,
            "expected {status} and {words:?}: {self:#?}"
        );
        self
    }

    pub fn last_json(&self) -> serde_json::Value {
        serde_json::from_str(self.stdout.lines().last().unwrap_or_default())
            .unwrap_or_else(|_| panic!("{self:#?}"))
    }
}

struct Stream {
    lines: Receiver<String>,
    seen: String,
}

impl Stream {
    fn new(pipe: impl Read + Send + 'static) -> Self {
        let (sender, lines) = mpsc::channel();
        let mut pieces = BufReader::new(pipe).split(b'\n').map_while(Result::ok);
        std::thread::spawn(move || {
            pieces.try_for_each(|it| sender.send(String::from_utf8_lossy(&it).into_owned()))
        });
        Self {
            lines,
            seen: String::new(),
        }
    }

    fn next(&mut self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert!(
            line != Err(RecvTimeoutError::Timeout),
            "a command hangs after:\n{}",
            self.seen
        );
        line.ok().inspect(|it| self.seen.extend([it, "\n"]))
    }

    fn find(&mut self, text: &str) -> Option<String> {
        std::iter::from_fn(|| self.next()).find(|it| it.contains(text))
    }

    fn rest(&mut self) -> String {
        while self.next().is_some() {}
        self.seen.clone()
    }
}
