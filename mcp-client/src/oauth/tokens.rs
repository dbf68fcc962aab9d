//! One server's current token, and its renewal.
//!
//! 1. A request takes the token in hand, which is loaded from the store at first use.
//! 2. Whoever finds it due or refused takes a turn. If the token has changed by then, another call
//!    has done the work.
//! 3. A refresh holds the store's lock and reads the store again, since another process may have done
//!    the work. It runs in a task of its own, so that a call that is dropped cannot lose a refresh
//!    token that works only once.
//! 4. If no refresh can help, there is a new grant.

use std::{io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use reqwest::header::HeaderValue;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;
use url::Url;

use super::{
    Flow, OAuth, SignedIn,
    discovery::{self, Challenge, Found},
    failed,
    fetch::Fetcher,
    grants::{Grants, Refreshed},
    record::Record,
    sign_in::SignIn,
};
use crate::{Error, transport::http::network::Network};

const LOCK_TIME: Duration = Duration::from_secs(60);
/// A server that refuses a grant this new would refuse the next one too.
const NEW_GRANT_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Tokens(Arc<Inner>);

struct Inner {
    oauth: OAuth,
    server: Url,
    key: String,
    fetcher: Fetcher,
    state: Mutex<State>,
    turn: tokio::sync::Mutex<()>,
    refreshes: TaskTracker,
}

#[derive(Default)]
struct State {
    is_loaded: bool,
    record: Option<Record>,
    generation: u64,
    granted: Option<Instant>,
    /// The latest renewal that failed.
    failure: Option<(Instant, Error)>,
}

impl Tokens {
    pub(crate) fn new(oauth: OAuth, server: &Url, network: Network) -> Self {
        let mut key = discovery::canonical(server);
        // A query may choose a tenant.
        key.extend(server.query().map(|query| format!("?{query}")));
        let fetcher = Fetcher::new(network, server.clone());
        oauth.issuer.iter().for_each(|issuer| fetcher.trust(issuer));
        if let Flow::Enterprise(provider) = &oauth.flow {
            fetcher.trust(&provider.token_endpoint);
        }
        if matches!(oauth.flow, Flow::ClientCredentials | Flow::Enterprise(_)) {
            key.extend(oauth.client_id.iter().map(|id| format!(" as {id}")));
        }
        let (server, (state, turn, refreshes)) = (server.clone(), Default::default());
        Self(Arc::new(Inner { oauth, server, key, fetcher, state, turn, refreshes }))
    }

    /// Waits until no refresh is between its request and the store.
    pub(crate) async fn settle(&self) {
        self.0.refreshes.close();
        self.0.refreshes.wait().await;
    }

    pub(crate) fn generation(&self) -> u64 {
        self.0.state.lock().generation
    }

    pub(crate) fn access_token(&self) -> Option<String> {
        Some(self.0.state.lock().record.as_ref()?.access_token.clone())
    }

    /// The `Authorization` header for a request, and the generation that it is of.
    pub(crate) async fn header(&self) -> Result<(Option<HeaderValue>, u64), Error> {
        if !self.0.state.lock().is_loaded {
            let stored = self.load().await?;
            let mut state = self.0.state.lock();
            if !state.is_loaded {
                (state.is_loaded, state.record) = (true, stored);
            }
        }
        if let Some(due) = self.record_to_refresh() {
            // If it fails, the token may still work, and otherwise its refusal leads to `renew`.
            _ = self.refresh(due).await;
        }
        let state = self.0.state.lock();
        let header = state.record.as_ref().map(|record| {
            let mut header = HeaderValue::from_str(&format!("Bearer {}", record.access_token))
                .map_err(|_| failed("the token has a character that HTTP does not allow"))?;
            header.set_sensitive(true);
            Ok::<_, Error>(header)
        });
        Ok((header.transpose()?, state.generation))
    }

    /// Gets a token that may do where this refusal's did not.
    pub(crate) async fn renew(&self, refusal: &Error) -> Result<(), Error> {
        let began = Instant::now();
        let _turn = self.0.turn.lock().await;
        if refusal.refused_credentials() != Some(self.generation()) {
            return Ok(());
        }
        self.share_failure_since(began)?;
        self.renew_in_turn(refusal).await.inspect_err(|error| self.note_failure(error))
    }

    async fn renew_in_turn(&self, refusal: &Error) -> Result<(), Error> {
        let (refused, stored) = (self.record(), self.load().await?);
        if stored.is_some() && access_token(&stored) != access_token(&refused) {
            self.take(stored);
            return Ok(());
        }
        let challenge = Challenge::parse(refusal.challenge());
        let found = self.discover(&challenge, refused.as_ref()).await?;
        let earlier = stored.filter(|record| record.is_for(&found));
        let scopes = self.scopes(&challenge, &found, earlier.as_ref());
        if let Some(earlier) = &earlier {
            let is_new =
                self.0.state.lock().granted.is_some_and(|time| time.elapsed() < NEW_GRANT_TIME);
            let lacks_scope = refusal.status() == Some(403);
            if !lacks_scope
                && earlier.refresh_token.is_some()
                && self.refresh(earlier.clone()).await?
            {
                return Ok(());
            }
            if scopes == earlier.scopes && (lacks_scope || is_new && !earlier.is_due()) {
                let note = "a new token with the same scopes would not help, so ask the server's \
                            operator for access";
                return Err(refusal.clone().with_note(Some(note)));
            }
        }
        // A step-up shows that the client is still registered. After any other refusal it may not be.
        let earlier =
            earlier.filter(|it| refusal.status() == Some(403) || it.client.redirect_uri.is_none());
        self.grant(&found, earlier.as_ref(), scopes).await.map(drop)
    }

    pub(crate) async fn sign_in(&self, challenge: Option<String>) -> Result<SignedIn, Error> {
        let _turn = self.0.turn.lock().await;
        let challenge = Challenge::parse(challenge.as_deref());
        let stored = self.load().await?;
        let found = self.discover(&challenge, stored.as_ref()).await?;
        let earlier = stored.filter(|record| record.is_for(&found));
        let scopes = self.scopes(&challenge, &found, earlier.as_ref());
        // An issuer may have forgotten a client that registered itself.
        let earlier = earlier.filter(|record| record.client.redirect_uri.is_none());
        self.grant(&found, earlier.as_ref(), scopes).await
    }

    pub(crate) async fn sign_out(&self) -> Result<bool, Error> {
        let Inner { oauth, fetcher, key, .. } = &*self.0;
        let _lock = self.lock().await?;
        let Some(text) = oauth.store.load(key).await.map_err(store_failed)? else {
            return Ok(false);
        };
        oauth.store.save(key, None).await.map_err(store_failed)?;
        if let Ok(Some(record)) = self.decode(&text) {
            Grants { oauth, fetcher, record }.revoke().await?;
        }
        Ok(true)
    }

    async fn discover(
        &self,
        challenge: &Challenge,
        earlier: Option<&Record>,
    ) -> Result<Found, Error> {
        let Inner { oauth, server, fetcher, .. } = &*self.0;
        let earlier = earlier.map(|record| record.issuer.as_str());
        // A client that its maker has registered exists at one issuer only.
        let required = oauth.issuer.as_deref().or(earlier.filter(|_| oauth.client_id.is_some()));
        discovery::discover(fetcher, server, challenge, required, earlier).await
    }

    /// Those of the earlier grant, and then any others that the server and the client's maker ask for.
    fn scopes(
        &self,
        challenge: &Challenge,
        found: &Found,
        earlier: Option<&Record>,
    ) -> Vec<String> {
        let asked = challenge.scopes.as_ref().unwrap_or(&found.scopes);
        let all = earlier
            .iter()
            .flat_map(|record| &record.scopes)
            .chain(asked)
            .chain(&self.0.oauth.scopes);
        let mut seen = std::collections::HashSet::new();
        all.filter(|scope| seen.insert(*scope)).cloned().collect()
    }

    async fn grant(
        &self,
        found: &Found,
        earlier: Option<&Record>,
        scopes: Vec<String>,
    ) -> Result<SignedIn, Error> {
        let Inner { oauth, fetcher, .. } = &*self.0;
        fetcher.check_server().await?;
        let mut record = SignIn { oauth, fetcher, found, earlier, scopes }.run().await?;
        record.is_issuer_named = fetcher.trusts(&record.issuer);
        let _lock = self.lock().await?;
        let scopes = record.granted_scopes.take().unwrap_or_else(|| record.scopes.clone());
        let saved = self.save(record).await.map(|()| SignedIn { scopes });
        self.0.state.lock().granted = Some(Instant::now());
        saved
    }

    /// False if the issuer no longer takes the refresh token.
    async fn refresh(&self, stale: Record) -> Result<bool, Error> {
        let tokens = self.clone();
        let refreshing = tokio::spawn(async move { tokens.refresh_under_lock(stale).await });
        refreshing.await.unwrap_or_else(|_| Err(failed("the token store panicked")))
    }

    async fn refresh_under_lock(&self, stale: Record) -> Result<bool, Error> {
        let (Inner { oauth, fetcher, .. }, began) = (&*self.0, Instant::now());
        let _lock = self.lock().await?;
        self.share_failure_since(began)?;
        let stored = self.load().await?;
        let is_renewed =
            stored.as_ref().is_some_and(|it| it.access_token != stale.access_token && !it.is_due());
        let token = stored.as_ref().and_then(|record| record.refresh_token.clone());
        let (Some(mut record), Some(token), false) = (stored.clone(), token, is_renewed) else {
            self.take(stored);
            return Ok(is_renewed);
        };
        let _under_way = self.0.refreshes.token();
        match (Grants { oauth, fetcher, record: record.clone() }).refresh(token).await {
            Ok(Refreshed::Yes(mut renewed)) => {
                renewed.granted_scopes = None;
                self.save(*renewed).await.map(|()| true)
            }
            Ok(Refreshed::No { is_final: false }) => Ok(false),
            Ok(Refreshed::No { is_final: true }) => {
                record.refresh_token = None;
                self.save(record).await.map(|()| false)
            }
            Err(outage) => {
                self.note_failure(&outage);
                Err(outage)
            }
        }
    }

    fn record(&self) -> Option<Record> {
        self.0.state.lock().record.clone()
    }

    fn record_to_refresh(&self) -> Option<Record> {
        let state = self.0.state.lock();
        state.record.as_ref().filter(|it| it.is_due() && it.refresh_token.is_some()).cloned()
    }

    fn note_failure(&self, error: &Error) {
        self.0.state.lock().failure = Some((Instant::now(), error.clone()));
    }

    /// A call that waited for a renewal that failed gets the same error, and does not try again.
    fn share_failure_since(&self, began: Instant) -> Result<(), Error> {
        match &self.0.state.lock().failure {
            Some((time, error)) if *time > began => Err(error.clone()),
            _ => Ok(()),
        }
    }

    fn take(&self, record: Option<Record>) {
        let mut state = self.0.state.lock();
        state.generation += u64::from(access_token(&state.record) != access_token(&record));
        (state.is_loaded, state.record) = (true, record);
    }

    /// A record of another client or issuer than those that are set counts as none.
    async fn load(&self) -> Result<Option<Record>, Error> {
        let Inner { oauth, key, .. } = &*self.0;
        let Some(text) = oauth.store.load(key).await.map_err(store_failed)? else {
            return Ok(None);
        };
        let fits = |set: &Option<String>, stored: &str| {
            set.as_ref().is_none_or(|it| it.trim_end_matches('/') == stored.trim_end_matches('/'))
        };
        Ok((self.decode(&text)?)
            .filter(|it| fits(&oauth.client_id, &it.client.id) && fits(&oauth.issuer, &it.issuer)))
    }

    /// An issuer that the user named at the sign-in stays trusted.
    fn decode(&self, text: &str) -> Result<Option<Record>, Error> {
        let record = Record::decode(text)?;
        if let Some(record) = record.as_ref().filter(|record| record.is_issuer_named) {
            self.0.fetcher.trust(&record.issuer);
        }
        Ok(record)
    }

    async fn save(&self, record: Record) -> Result<(), Error> {
        let text = record.encode();
        self.take(Some(record));
        self.0.oauth.store.save(&self.0.key, Some(&text)).await.map_err(store_failed)
    }

    async fn lock(&self) -> Result<Box<dyn Send>, Error> {
        let locked = timeout(LOCK_TIME, self.0.oauth.store.lock(&self.0.key)).await;
        locked
            .map_err(|_| failed("another process has held the token store's lock for a minute"))?
            .map_err(store_failed)
    }
}

fn access_token(record: &Option<Record>) -> Option<&str> {
    record.as_ref().map(|record| record.access_token.as_str())
}

fn store_failed(cause: io::Error) -> Error {
    failed(format_args!("the token store failed: {cause}"))
}
