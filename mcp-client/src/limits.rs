//! The limits that a server is held to.

use std::{ops::RangeInclusive, time::Duration};

const MIB: usize = 1024 * 1024;

/// The limits that a server is held to. Change them with
/// [`ClientBuilder::limits`](crate::ClientBuilder::limits).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The size of one message, and of all pages of one list. 32 MiB.
    pub message_bytes: usize,
    /// The JSON values in the same, where an array or object counts as several. Each takes about 64
    /// bytes of memory. 2,000,000.
    pub message_values: usize,
    /// The pages of one list. 1,000.
    pub pages: usize,
    /// The rounds of questions in one call, and the questions of one task or older call. 100.
    pub rounds: u32,
    /// The questions in one round, and an older server's requests that are open at once. 256.
    pub questions: usize,
    /// How often one request is sent again after a wait. The waits double from about 0.1 s. With 0,
    /// only a new token leads to a resend. 5.
    pub resends: u32,
    /// The cached results of one client. With 0, nothing is cached. 16 MiB.
    pub cache_bytes: usize,
    /// The time between polls of a task, whatever its server asks for. From 50 ms to 30 s.
    pub poll_interval: RangeInclusive<Duration>,
    /// How long each step of closing may take: sending cancellations, a server's own exit, and its
    /// exit after SIGTERM. 2 s.
    pub exit_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 32 * MIB,
            message_values: 2_000_000,
            pages: 1000,
            rounds: 100,
            questions: 256,
            resends: 5,
            cache_bytes: 16 * MIB,
            poll_interval: Duration::from_millis(50)..=Duration::from_secs(30),
            exit_time: Duration::from_secs(2),
        }
    }
}
