//! The provider's signing keys. One task fetches them, so no flood of requests can hurry it.

use std::{sync::Arc, time::Duration};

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
use crate::bearer::Cause;

/// How many fetches unknown keys can cause in one period.
const FETCHES: u32 = 12;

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
    wanted: Arc<Notify>,
    /// How long keys serve after they were fetched.
    life: Duration,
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
    ) -> Result<Option<Self>, Cause> {
        let Some(url) = provider.jwks_url.clone() else { return Ok(None) };
        // jsonwebtoken picks none if another crate turns on its second one. An app's choice stands.
        _ = aws_lc::DEFAULT_PROVIDER.install_default();
        let now = Instant::now();
        let keys = fetch(&provider, &url).await?;
        if !has_usable(&keys) {
            return Ok(None);
        }
        let (sender, set) = watch::channel(KeySet { keys, fetched: now, tried: now });
        let wanted = Arc::new(Notify::new());
        let fetcher = tokio::spawn(keep_fresh(provider, url, period, wanted.clone(), sender));
        let life = period.saturating_add(outage_time);
        Ok(Some(Self { set, wanted, life, _fetcher: AbortOnDropHandle::new(fetcher) }))
    }

    /// An unknown key is held against a JWT only by a fetch that began after the JWT came, so that
    /// a key with a new id logs nobody out.
    pub(super) async fn check(&self, token: &str) -> Result<Signature, Cause> {
        let came = Instant::now();
        // An HMAC's secret could only be a key that everyone has.
        let header = jsonwebtoken::decode_header(token).ok();
        let Some(header) = header.filter(|header| header.alg.family() != AlgorithmFamily::Hmac)
        else {
            return Ok(Signature::Unsupported);
        };
        let known = self.set.borrow().clone();
        if known.fetched.elapsed() < self.life
            && let Some(verdict) = known.judge(token, &header)
        {
            return Ok(verdict);
        }
        self.wanted.notify_one();
        let newer = self.set.clone().wait_for(|set| set.tried >= came).await?.clone();
        if newer.fetched < came {
            return Err("the provider's keys cannot be fetched".into());
        }
        Ok(newer.judge(token, &header).unwrap_or(Signature::Forged))
    }
}

impl KeySet {
    /// `None` if the token's key may be one that is missing here.
    fn judge(&self, token: &str, header: &Header) -> Option<Signature> {
        // The claims are left to `Rules`.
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

async fn keep_fresh(
    provider: Arc<Provider>,
    url: Url,
    period: Duration,
    wanted: Arc<Notify>,
    set: watch::Sender<KeySet>,
) {
    let pause = period / FETCHES;
    loop {
        tokio::time::sleep(pause).await;
        _ = tokio::time::timeout(period - pause, wanted.notified()).await;
        let tried = Instant::now();
        // No key at all is more likely a fault than a decision to log everyone out.
        let some =
            |keys: Arc<[Key]>| if has_usable(&keys) { Ok(keys) } else { Err("it has none".into()) };
        match fetch(&provider, &url).await.and_then(some) {
            Ok(keys) => _ = set.send_replace(KeySet { keys, fetched: tried, tried }),
            Err(error) => {
                tracing::warn!(error = %ToolError::from(error), "cannot fetch the provider's keys");
                set.send_modify(|set| set.tried = tried);
            }
        }
    }
}

async fn fetch(provider: &Provider, url: &Url) -> Result<Arc<[Key]>, Cause> {
    #[derive(Deserialize)]
    struct Document {
        keys: Option<Vec<Value>>,
    }
    // Key by key, so that one of an unknown kind does not spoil the rest.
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
