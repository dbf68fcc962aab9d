//! Asks the provider about tokens (RFC 7662), and limits how many such requests strangers can
//! cause.
//!
//! Anyone can make up a token that only the provider can check. So each request about a token of
//! unknown origin spends one unit of an allowance, which refills at a fixed rate. The unit is
//! refunded if the token is valid. While the allowance is empty, a token gets 503, unless the
//! provider has signed it or has accepted it before.

use std::{sync::Arc, time::Duration};

use axum::BoxError;
use mcp_server::Principal;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};

use super::{
    cache::{Cache, TokenDigest, token_digest},
    claims::{ClaimRules, Source},
    provider::Provider,
    rejection::{Rejection, VerifyError},
};

/// How many requests run at once. It is below [`FULL_ALLOWANCE`], so that valid tokens alone, whose
/// units are refunded, never empty the allowance.
const MAX_CONCURRENT_REQUESTS: usize = 32;
/// How many units the allowance holds when it is full.
const FULL_ALLOWANCE: u32 = 64;
const MAX_REJECTION_LIFETIME: Duration = Duration::from_secs(5);
/// How long an accepted token that has no expiry is remembered as genuine.
const DEFAULT_ACCEPTANCE_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// What is known of where a token comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Unknown,
    SignedByProvider,
}

/// How the last introspection of a token ended.
#[derive(Clone, Copy)]
enum LastResult {
    Accepted,
    Rejected(Rejection),
}

pub(super) struct Introspection {
    provider: Arc<Provider>,
    request_slots: Semaphore,
    /// How long the allowance takes to regain one unit.
    refill_interval: Duration,
    /// When the allowance will be full again. Spending a unit moves this one interval later.
    full_at: Mutex<Instant>,
    history: Cache<TokenDigest, LastResult>,
    /// How long a rejection is remembered, so that a client which keeps sending a stale token does
    /// not cause a request each time.
    rejection_lifetime: Duration,
}

impl Introspection {
    pub(super) fn new(provider: Arc<Provider>, per_second: u32, cache_time: Duration) -> Self {
        Self {
            provider,
            request_slots: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            refill_interval: Duration::from_secs(1) / per_second,
            full_at: Mutex::new(Instant::now()),
            history: Cache::new(),
            rejection_lifetime: MAX_REJECTION_LIFETIME.min(cache_time),
        }
    }

    pub(super) async fn verify(
        &self,
        token: &str,
        origin: Origin,
        rules: &ClaimRules,
    ) -> Result<Principal, VerifyError> {
        let key = token_digest(token);
        let may_be_forged = match self.history.get(&key) {
            Some(LastResult::Rejected(rejection)) => return Err(rejection.into()),
            Some(LastResult::Accepted) => false,
            None => origin == Origin::Unknown,
        };
        let _slot = self.request_slots.acquire().await.map_err(BoxError::from)?;
        if may_be_forged && !self.spend_allowance() {
            let reason = "too many tokens have been refused lately to ask about another";
            return Err(VerifyError::Unavailable(reason.into()));
        }
        let result = match self.provider.introspect(token).await? {
            Some(claims) => rules.principal(claims, Source::Introspection),
            None => Err(Rejection::Invalid("the provider does not vouch for it")),
        };
        match result {
            Ok(principal) => {
                let lifetime = principal.time_left().unwrap_or(DEFAULT_ACCEPTANCE_LIFETIME);
                self.history.insert(key, lifetime, LastResult::Accepted);
                if may_be_forged {
                    self.refund_allowance();
                }
                Ok(principal)
            }
            Err(rejection) => {
                self.history.insert(key, self.rejection_lifetime, LastResult::Rejected(rejection));
                Err(rejection.into())
            }
        }
    }

    /// Spends one unit, or returns false if the allowance is empty.
    fn spend_allowance(&self) -> bool {
        let (now, mut full_at) = (Instant::now(), self.full_at.lock());
        let later = now.max(*full_at) + self.refill_interval;
        let is_allowed = later <= now + FULL_ALLOWANCE * self.refill_interval;
        if is_allowed {
            *full_at = later;
        }
        is_allowed
    }

    fn refund_allowance(&self) {
        *self.full_at.lock() -= self.refill_interval;
    }
}
