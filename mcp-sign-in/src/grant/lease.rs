//! Asks the provider about a grant again. A provider's refresh token may work only once, so this
//! happens under a lease, and in a task that a caller who hangs up does not stop.

use std::{
    collections::BTreeSet,
    sync::{Arc, Weak},
    time::Duration,
};

use mcp_server::store::StoreError;
use tokio::time::{Instant, sleep};

use super::{CHECK_LIFE, Grant, GrantId, Grants, Renewal, Unusable, records::Stored};
use crate::{
    Account, Applicant,
    keys::random,
    provider::{Provider, ProviderError, Tokens},
    time::Time,
};

/// Longer than the provider and the rules of admission may take between two writes.
pub(super) const LEASE_TIME: Duration = Duration::from_secs(35);
/// How long a failure answers for all who ask.
pub(super) const FAILURE_TIME: Duration = Duration::from_secs(1);
/// How long the provider's answer is held while the store is down.
const SAVE_TIME: Duration = Duration::from_secs(10 * 60);
const SAVE_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Job {
    /// Get a new access token from the provider, for a handler.
    ProviderToken,
    /// Check the account and its admission, and begin the next generation, for a host.
    NextGeneration,
}

/// Why a renewal did not finish.
enum Stop {
    Refused(String),
    Failed(String),
    /// The grant has ended, or another replica has its lease.
    LeaseLost,
}

impl From<ProviderError> for Stop {
    fn from(error: ProviderError) -> Self {
        let cause = error.to_string();
        if error.is_refused() { Self::Refused(cause) } else { Self::Failed(cause) }
    }
}

/// One attempt to renew a grant.
pub(super) struct Lease {
    grants: Arc<Grants>,
    id: GrantId,
    holder: u32,
    /// Lives while the caller waits.
    caller: Weak<()>,
}

impl Lease {
    /// Gives the renewed grant, or `None` if another replica came first or the grant has ended
    /// meanwhile. `now` is the store's time.
    pub(super) async fn run(
        grants: &Arc<Grants>,
        id: GrantId,
        stored: Stored,
        now: Time,
        job: Job,
    ) -> Result<Option<Grant>, Unusable> {
        let (waiting, holder) = (Arc::new(()), u32::from_be_bytes(random()));
        let lease = Self { grants: grants.clone(), id, holder, caller: Arc::downgrade(&waiting) };
        let renewing = tokio::spawn(lease.take_and_renew(stored, now, job));
        renewing.await.map_err(|_| Unusable::Unavailable)?
    }

    async fn take_and_renew(
        self,
        Stored { mut grant, version }: Stored,
        now: Time,
        job: Job,
    ) -> Result<Option<Grant>, Unusable> {
        let records = &self.grants.records;
        grant.state.renewal = self.held_from(now);
        if !records.write(self.id, Some(version), &grant).await? {
            return Ok(None);
        }
        match self.renew(grant, job).await {
            Ok(grant) => Ok(Some(grant)),
            Err(Stop::LeaseLost) => Ok(None),
            Err(Stop::Refused(reason)) => {
                // If the lease lapsed, the provider may have refused only because another replica
                // has used the same refresh token.
                if !records.read(self.id).await?.is_some_and(|it| self.holds(&it.grant)) {
                    return Ok(None);
                }
                records.end(self.id, &reason).await?;
                Err(Unusable::Ended)
            }
            Err(Stop::Failed(cause)) => {
                tracing::warn!(grant = %self.id, cause, "a grant cannot be renewed just now");
                let fail = |grant: &mut Grant, now: Time| {
                    grant.state.renewal = Renewal::Failed { until: now.plus(FAILURE_TIME) };
                };
                _ = self.try_save(&fail).await;
                Err(Unusable::Unavailable)
            }
        }
    }

    async fn renew(&self, grant: Grant, job: Job) -> Result<Grant, Stop> {
        let provider = &self.grants.provider;
        let mut tokens = Tokens::from(grant.tokens.clone());
        let wants_refresh = tokens.kept.needs_refresh() || provider.checks_by_refreshing();
        if let Some(refresh_token) = grant.tokens.refresh.as_ref().filter(|_| wants_refresh) {
            tokens = provider.refresh(refresh_token).await?;
            tokens.kept.refresh.get_or_insert_with(|| refresh_token.clone());
            // Saved at once, since the old refresh token may be spent even if the rest fails.
            self.save(|grant, now| {
                grant.tokens = tokens.kept.clone();
                grant.state.renewal = self.held_from(now);
            })
            .await?;
        } else if tokens.kept.has_expired() {
            return Err(Stop::Refused(
                "the provider's token expired, with no refresh token".into(),
            ));
        }
        let checked = match job {
            Job::ProviderToken => None,
            Job::NextGeneration => Some(self.check_account(&grant, &tokens).await?),
        };
        self.save(|grant, now| {
            grant.state.renewal = Renewal::Free;
            let Some(checked) = checked.clone() else { return };
            (grant.account, grant.scopes) = checked;
            // A host that has gone keeps its token, which must not later pass for a thief's.
            if self.caller.strong_count() > 0 {
                grant.rotate(self.grants.lifetimes, now);
            } else {
                grant.state.renewal = Renewal::Checked { until: now.plus(CHECK_LIFE) };
            }
        })
        .await
    }

    /// Gives the account as it is now, and those of the grant's scopes that it may keep.
    async fn check_account(
        &self,
        grant: &Grant,
        tokens: &Tokens,
    ) -> Result<(Account, BTreeSet<String>), Stop> {
        let account = self.grants.provider.account(tokens, &grant.account).await?;
        if !account.is_same_as(&grant.account) {
            return Err(Stop::Refused("the provider names another account".into()));
        }
        let applicant = Applicant::new(&account, tokens, &grant.client);
        match self.grants.admission.decide(&applicant, &grant.scopes).await {
            Ok(Some(scopes)) => Ok((account, scopes)),
            Ok(None) => Err(Stop::Refused("its account is no longer admitted".into())),
            Err(error) => Err(Stop::Failed(error.to_string())),
        }
    }

    /// Changes the record if this still has its lease, and outlasts an outage of the store.
    async fn save(&self, change: impl Fn(&mut Grant, Time) + Sync) -> Result<Grant, Stop> {
        let began = Instant::now();
        loop {
            match self.try_save(&change).await {
                Ok(saved) => return saved.ok_or(Stop::LeaseLost),
                Err(error) if began.elapsed() > SAVE_TIME => {
                    return Err(Stop::Failed(error.to_string()));
                }
                Err(_) => sleep(SAVE_PAUSE).await,
            }
        }
    }

    /// `None` if the lease is lost.
    async fn try_save(
        &self,
        change: &(impl Fn(&mut Grant, Time) + Sync),
    ) -> Result<Option<Grant>, StoreError> {
        let records = &self.grants.records;
        loop {
            let stored = records.read(self.id).await?.filter(|it| self.holds(&it.grant));
            let Some(Stored { mut grant, version }) = stored else { return Ok(None) };
            change(&mut grant, records.now().await?);
            if records.write(self.id, Some(version), &grant).await? {
                return Ok(Some(grant));
            }
        }
    }

    fn held_from(&self, now: Time) -> Renewal {
        Renewal::Leased { holder: self.holder, until: now.plus(LEASE_TIME) }
    }

    fn holds(&self, grant: &Grant) -> bool {
        matches!(grant.state.renewal, Renewal::Leased { holder, .. } if holder == self.holder)
    }
}
