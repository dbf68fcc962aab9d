//! Asking the provider about tokens, within a bound on what strangers can make this server ask.
//!
//! Anyone can make up a token that only the provider can judge. So each such question is taken from
//! an allowance, and given back if the token is good. When the allowance is used up, a token gets
//! 503 unless the provider has signed it or has vouched for it before.

use std::{sync::Arc, time::Duration};

use mcp_server::Principal;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};

use super::{
    cache::Cache,
    claims::{Flaw, Rules, Source},
    fingerprint,
    provider::Provider,
};
use crate::bearer::Cause;

/// How many questions are under way at once. It is below [`BURST`], so that good tokens alone never
/// use up the allowance.
const AT_ONCE: usize = 32;
/// How many questions the whole allowance holds.
const BURST: u32 = 64;
const LONGEST_REFUSAL: Duration = Duration::from_secs(5);
/// How long a good token is remembered as no forgery, if it has no expiry.
const VOUCHED_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

/// What is known of where a token comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Unknown,
    SignedByProvider,
}

pub(super) struct Introspection {
    provider: Arc<Provider>,
    turns: Semaphore,
    /// How long the allowance takes to regain one question.
    interval: Duration,
    /// When the allowance will be whole again.
    restored_at: Mutex<Instant>,
    /// The provider's last word on each token, by its digest.
    history: Cache<[u8; 32], Result<(), Flaw>>,
    /// How long a refusal stands, so that a client which repeats a stale token costs one question.
    refusal_life: Duration,
}

impl Introspection {
    pub(super) fn new(provider: Arc<Provider>, per_second: u32, cache_time: Duration) -> Self {
        let interval = Duration::from_secs(1) / per_second;
        let refusal_life = LONGEST_REFUSAL.min(cache_time);
        let (turns, restored_at) = (Semaphore::new(AT_ONCE), Instant::now().into());
        Self { provider, turns, interval, restored_at, history: Cache::new(), refusal_life }
    }

    pub(super) async fn judge(
        &self,
        token: &str,
        origin: Origin,
        rules: &Rules,
    ) -> Result<Result<Principal, Flaw>, Cause> {
        let key = fingerprint(token);
        let may_be_forged = match self.history.get(&key) {
            Some(Err(flaw)) => return Ok(Err(flaw)),
            Some(Ok(())) => false,
            None => origin == Origin::Unknown,
        };
        let _turn = self.turns.acquire().await?;
        if may_be_forged && !self.take_allowance() {
            return Err("too many tokens have been refused lately to ask about another".into());
        }
        let verdict = match self.provider.introspect(token).await? {
            Some(claims) => rules.principal(claims, Source::Introspection),
            None => Err(Flaw::Wrong("the provider does not vouch for it")),
        };
        match &verdict {
            Ok(principal) => {
                self.history.insert(key, principal.time_left().unwrap_or(VOUCHED_LIFE), Ok(()));
                if may_be_forged {
                    *self.restored_at.lock() -= self.interval;
                }
            }
            Err(flaw) => self.history.insert(key, self.refusal_life, Err(*flaw)),
        }
        Ok(verdict)
    }

    fn take_allowance(&self) -> bool {
        let (now, mut restored_at) = (Instant::now(), self.restored_at.lock());
        let later = now.max(*restored_at) + self.interval;
        let is_allowed = later <= now + BURST * self.interval;
        if is_allowed {
            *restored_at = later;
        }
        is_allowed
    }
}
