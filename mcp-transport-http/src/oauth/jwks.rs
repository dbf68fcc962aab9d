//! The provider's signing keys. One task fetches them at a bounded rate, so that a flood of
//! requests cannot become a flood of fetches.

use std::{sync::Arc, time::Duration};

use axum::BoxError;
use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Header, Validation,
    crypto::aws_lc,
    jwk::{CommonParameters, Jwk, KeyAlgorithm, KeyOperations, PublicKeyUse},
};
use mcp_server::ToolError;
use reqwest::Url;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::task::AbortOnDropHandle;

use super::provider::Provider;

/// How many fetches tokens with unknown keys can cause in one refresh period.
const MAX_FETCHES_PER_PERIOD: u32 = 12;

/// What the provider's keys say of a JWT's signature.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signature {
    Valid,
    Forged,
    /// Its algorithm, or its key, is of a kind that cannot be checked here.
    Unsupported,
}

pub(super) struct Jwks {
    set: watch::Receiver<KeySet>,
    fetch_request: Arc<Notify>,
    /// How long keys stay in use after they were fetched.
    lifetime: Duration,
    _fetcher: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct KeySet {
    keys: Arc<[Key]>,
    /// When the fetch that gave these keys began.
    fetched: Instant,
    /// When the last fetch began, whether or not it worked.
    tried: Instant,
}

struct Key {
    id: Option<String>,
    algorithm: Option<KeyAlgorithm>,
    /// `None` if it is of an unsupported kind, such as Ed448.
    key: Option<DecodingKey>,
}

impl Jwks {
    /// `None` if the provider publishes no keys.
    pub(super) async fn start(
        provider: Arc<Provider>,
        period: Duration,
        outage_time: Duration,
    ) -> Result<Option<Self>, BoxError> {
        let Some(url) = provider.jwks_url.clone() else { return Ok(None) };
        // jsonwebtoken has no default crypto backend if another crate enables its second one, so
        // install one. This does nothing if the app has already chosen.
        _ = aws_lc::DEFAULT_PROVIDER.install_default();
        let now = Instant::now();
        let keys = fetch(&provider, &url).await?;
        if !has_usable(&keys) {
            return Ok(None);
        }
        let (sender, set) = watch::channel(KeySet { keys, fetched: now, tried: now });
        let fetch_request = Arc::new(Notify::new());
        let fetcher =
            tokio::spawn(keep_fresh(provider, url, period, fetch_request.clone(), sender));
        let lifetime = period.saturating_add(outage_time);
        Ok(Some(Self { set, fetch_request, lifetime, _fetcher: AbortOnDropHandle::new(fetcher) }))
    }

    /// Checks a JWT's signature. If its key is unknown, the provider may just have added that key.
    /// So the JWT counts as forged only if a fetch that began after it arrived lacks the key too.
    pub(super) async fn check(&self, token: &str) -> Result<Signature, BoxError> {
        let arrived = Instant::now();
        // HMAC is never checked here: its secret would be a published key, so anyone could sign.
        let header = jsonwebtoken::decode_header(token).ok();
        let Some(header) = header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac)
        else {
            return Ok(Signature::Unsupported);
        };
        let known = self.set.borrow().clone();
        if known.fetched.elapsed() < self.lifetime
            && let Some(signature) = known.check_signature(token, &header)
        {
            return Ok(signature);
        }
        self.fetch_request.notify_one();
        let newer = self.set.clone().wait_for(|set| set.tried >= arrived).await?.clone();
        if newer.fetched < arrived {
            return Err("the provider's keys cannot be fetched".into());
        }
        Ok(newer.check_signature(token, &header).unwrap_or(Signature::Forged))
    }
}

impl KeySet {
    /// Returns `None` if the token may be signed by a key that this set lacks.
    fn check_signature(&self, token: &str, header: &Header) -> Option<Signature> {
        // Check only the signature. `ClaimRules` checks the claims.
        let mut validation = Validation::new(header.alg);
        (validation.validate_exp, validation.validate_aud) = (false, false);
        validation.required_spec_claims.clear();
        let named = || self.keys.iter().filter(|key| header.kid.is_none() || key.id == header.kid);
        let is_signed = named().any(|Key { algorithm, key, .. }| {
            key.as_ref().is_some_and(|key| {
                key.family() == header.alg.family()
                    && algorithm.is_none_or(|algorithm| algorithm == header.alg.into())
                    && jsonwebtoken::decode::<IgnoredAny>(token, key, &validation).is_ok()
            })
        });
        if is_signed {
            return Some(Signature::Valid);
        }
        let key = named().next().filter(|_| header.kid.is_some())?;
        Some(if key.key.is_some() { Signature::Forged } else { Signature::Unsupported })
    }
}

/// Fetches the keys once in each `period`, and sooner when `fetch_request` is notified.
async fn keep_fresh(
    provider: Arc<Provider>,
    url: Url,
    period: Duration,
    fetch_request: Arc<Notify>,
    set: watch::Sender<KeySet>,
) {
    let pause = period / MAX_FETCHES_PER_PERIOD;
    loop {
        tokio::time::sleep(pause).await;
        _ = tokio::time::timeout(period - pause, fetch_request.notified()).await;
        let tried = Instant::now();
        // Treat a set with no usable key as a failed fetch, and keep the old keys. It is more
        // likely a fault at the provider than a decision to log everyone out.
        let require_usable =
            |keys: Arc<[Key]>| if has_usable(&keys) { Ok(keys) } else { Err("it has none".into()) };
        match fetch(&provider, &url).await.and_then(require_usable) {
            Ok(keys) => _ = set.send_replace(KeySet { keys, fetched: tried, tried }),
            Err(error) => {
                tracing::warn!(error = %ToolError::from(error), "cannot fetch the provider's keys");
                set.send_modify(|set| set.tried = tried);
            }
        }
    }
}

async fn fetch(provider: &Provider, url: &Url) -> Result<Arc<[Key]>, BoxError> {
    #[derive(Deserialize)]
    struct Document {
        keys: Option<Vec<Value>>,
    }
    // Parse each key separately, so that one of an unknown kind does not fail the whole set.
    let Document { keys } = provider.get(url).await?;
    Ok(keys.into_iter().flatten().filter_map(signing_key).collect())
}

fn has_usable(keys: &[Key]) -> bool {
    keys.iter().any(|it| it.key.is_some())
}

fn signing_key(json: Value) -> Option<Key> {
    let about = CommonParameters::deserialize(&json).ok()?;
    let key = Jwk::deserialize(&json).ok().and_then(|jwk| DecodingKey::from_jwk(&jwk).ok());
    let key = key.filter(|key| key.family() != AlgorithmFamily::Hmac && json["crv"] != "Ed448");
    let is_for_signing = about.public_key_use.is_none_or(|it| it == PublicKeyUse::Signature)
        && about.key_operations.is_none_or(|all| all.contains(&KeyOperations::Verify));
    is_for_signing.then_some(Key { id: about.key_id, algorithm: about.key_algorithm, key })
}
