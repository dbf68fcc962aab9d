//! How often each caller may make a request.
//!
//! Each request uses up an equal part of the period, and a caller may be up to one period ahead of
//! the clock. So all that is kept of a caller is the time at which its allowance is whole again.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;

use crate::base::{digest, runtime::Instant};

/// The table of callers is not cleaned while it has fewer than this.
pub(super) const FEW_CALLERS: usize = 1024;

const LONGEST_PERIOD: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

pub(crate) struct RateLimit {
    /// The part of the period that one request uses up.
    cost: Duration,
    /// The cost of all the requests of a period.
    allowance: Duration,
    began: Instant,
    callers: Mutex<Callers>,
}

#[derive(Default)]
struct Callers {
    /// How long after `began` each has its whole allowance again.
    whole_at: HashMap<[u8; 32], Duration>,
    /// The size of the table after those with a whole allowance were last removed.
    size_after_cleaning: usize,
}

impl RateLimit {
    /// `None` if they have a [fault](Self::fault).
    pub(crate) fn new(requests: u32, period: Duration) -> Option<Self> {
        let cost = period.checked_div(requests).filter(|cost| !cost.is_zero())?;
        let (allowance, began, callers) = (cost * requests, Instant::now(), Mutex::default());
        (period <= LONGEST_PERIOD).then_some(Self { cost, allowance, began, callers })
    }

    /// What is wrong with these numbers, if anything.
    pub(crate) fn fault((requests, period): (u32, Duration)) -> Option<&'static str> {
        Self::new(requests, period)
            .is_none()
            .then_some("neither of its numbers can be 0, nor its period over 100 years")
    }

    /// Counts a request, or gives the time until one is allowed.
    pub(super) fn check(&self, identity: &Value) -> Result<(), Duration> {
        self.check_at(self.began.elapsed(), digest::of(identity))
    }

    fn check_at(&self, now: Duration, caller: [u8; 32]) -> Result<(), Duration> {
        let mut callers = self.callers.lock();
        if callers.whole_at.len() > FEW_CALLERS.max(2 * callers.size_after_cleaning) {
            callers.whole_at.retain(|_, whole_at| *whole_at > now);
            callers.size_after_cleaning = callers.whole_at.len();
        }
        let whole_at = callers.whole_at.entry(caller).or_default();
        let used = whole_at.saturating_sub(now) + self.cost;
        if used > self.allowance {
            return Err(used - self.allowance);
        }
        *whole_at = now + used;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_burst_is_at_most_the_limit_and_the_allowance_returns_steadily() {
        let limit = RateLimit::new(3, 30 * SECOND).unwrap();
        let burst = |at: u32| [(); 4].map(|()| limit.check_at(at * SECOND, [0; 32]).err());
        assert_eq!(burst(0), [None, None, None, Some(10 * SECOND)]);
        assert_eq!(burst(14), [None, Some(6 * SECOND), Some(6 * SECOND), Some(6 * SECOND)]);
        assert_eq!(burst(1000), [None, None, None, Some(10 * SECOND)]);
        assert_eq!(limit.check_at(1000 * SECOND, [1; 32]), Ok(()));
    }

    #[test]
    fn only_callers_with_a_whole_allowance_are_forgotten() {
        let limit = RateLimit::new(1, 10 * SECOND).unwrap();
        for second in 0..10_000 {
            let caller = digest::of(&second.into());
            assert_eq!(limit.check_at(second * SECOND, caller), Ok(()));
            assert!(limit.check_at(second * SECOND, caller).is_err());
        }
        assert!(limit.callers.lock().whole_at.len() <= FEW_CALLERS + 1);
    }
}
