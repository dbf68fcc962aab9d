//! Guesses which calls are quick enough to run *in place*: on the thread that read them.
//!
//! Waking another thread costs more than a small call does. But a call that runs in place holds up
//! the reading, and nothing tells in advance how long a handler will take. So this module guesses.
//!
//! 1. Only a tool that is no task is considered. It must be silent too, unless the server has
//!    `start_in_place`.
//! 2. Each call of one is timed until it returns or waits for something else. The time goes
//!    into the tool's [`Pace`] on this connection.
//! 3. A tool whose last call took up to [`QUICK`] runs in place.
//! 4. One that took up to [`BRIEF`], or was never called, runs in place only if no other call of a
//!    tool is under way and no further input is waiting. Otherwise calls that could use several
//!    cores would run one after another.
//! 5. A slower one gets a task, like any other call.
//!
//! The guess can be wrong, so a transport that starts a `QuickCall` must have another thread ready
//! to take over the reading. docs/performance.md has what this gains.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::base::runtime::Instant;

/// Up to this, a call takes less time than handing it to another thread would.
const QUICK: Duration = Duration::from_micros(25);
/// Up to this, a call runs in place if nothing else is waiting.
const BRIEF: Duration = Duration::from_millis(1);
/// With this many tools known, all are forgotten. A catalog can have new names for ever.
const KNOWN_TOOLS: usize = 4096;

/// What one connection has learnt of its tools.
#[derive(Default)]
pub(super) struct Paces {
    by_tool: BTreeMap<String, Arc<Pace>>,
    /// Each [`Stopwatch`] has a clone, so its count tells whether a call is under way.
    under_way: Arc<()>,
}

impl Paces {
    /// Begins a call of a tool.
    pub(super) fn stopwatch(&mut self, tool: &str) -> Stopwatch {
        let pace = self.by_tool.get(tool).cloned().unwrap_or_else(|| {
            if self.by_tool.len() >= KNOWN_TOOLS {
                self.by_tool.clear();
            }
            self.by_tool.entry(tool.to_owned()).or_default().clone()
        });
        Stopwatch { pace, under_way: self.under_way.clone() }
    }
}

/// One call of a tool, which counts as under way until this is dropped.
pub(super) struct Stopwatch {
    pub(super) pace: Arc<Pace>,
    under_way: Arc<()>,
}

impl Stopwatch {
    /// Whether the call should run in place, given the bytes of further input that are waiting.
    pub(super) fn expects_quick_call(&self, backlog: usize) -> bool {
        // One reference is this call's, and one the connection's.
        self.pace.is_worth_starting(backlog == 0 && Arc::strong_count(&self.under_way) == 2)
    }
}

/// How long a tool's last calls ran before they returned or waited for something else.
#[derive(Default)]
pub(super) struct Pace(AtomicU8);

impl Pace {
    const BRIEF: u8 = 0;
    const SLOW: u8 = 1;
    /// Each further quick call in a row adds one.
    const QUICK: u8 = 2;
    /// After 16 quick calls in a row, one brief call more likely means that the thread was
    /// interrupted than that the tool has become slower.
    const STEADY: u8 = Self::QUICK + 15;

    pub(super) fn time<T>(&self, first_poll: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let output = first_poll();
        self.note(began.elapsed());
        output
    }

    fn note(&self, time: Duration) {
        let pace = match self.0.load(Relaxed) {
            pace if time <= QUICK => (pace + 1).clamp(Self::QUICK, Self::STEADY),
            Self::STEADY if time <= BRIEF => Self::QUICK,
            _ if time <= BRIEF => Self::BRIEF,
            _ => Self::SLOW,
        };
        self.0.store(pace, Relaxed);
    }

    fn is_worth_starting(&self, is_alone: bool) -> bool {
        match self.0.load(Relaxed) {
            Self::SLOW => false,
            Self::BRIEF => is_alone,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the next call would start in place: among others, and alone.
    fn after(quick_calls: usize, then: &[Duration]) -> (bool, bool) {
        let pace = Pace::default();
        (0..quick_calls).for_each(|_| pace.note(QUICK));
        then.iter().for_each(|time| pace.note(*time));
        (pace.is_worth_starting(false), pace.is_worth_starting(true))
    }

    #[test]
    fn only_a_steady_tool_is_forgiven_and_only_one_brief_call() {
        assert_eq!(after(0, &[]), (false, true));
        assert_eq!(after(1, &[]), (true, true));
        assert_eq!(after(15, &[BRIEF]), (false, true));
        assert_eq!(after(16, &[BRIEF]), (true, true));
        assert_eq!(after(1000, &[BRIEF, BRIEF]), (false, true));
        assert_eq!(after(1000, &[BRIEF, QUICK, BRIEF]), (false, true));
        assert_eq!(after(1000, &[2 * BRIEF]), (false, false));
        assert_eq!(after(0, &[2 * BRIEF, QUICK]), (true, true));
    }
}
