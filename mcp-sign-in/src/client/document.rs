//! Fetches clients' metadata documents and keys, from URLs that strangers choose.

use std::{num::NonZeroU32, time::Duration};

use axum::{
    body::Bytes,
    http::{HeaderMap, StatusCode, header},
};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use headers::{CacheControl, HeaderMapExt};
use quick_cache::sync::Cache;
use reqwest::Certificate;
use serde::de::DeserializeOwned;
use tokio::time::Instant;
use url::Url;

use super::{
    ClientError,
    address::{PublicOnly, is_public},
    is_among,
};
use crate::fetch::{self, FetchError};

const MAX_URL_BYTES: usize = 512;
const MAX_BYTES: usize = 16 * 1024;
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_CACHED: usize = 512;
const FETCH_RATE: Quota =
    Quota::per_second(NonZeroU32::new(10).unwrap()).allow_burst(NonZeroU32::new(60).unwrap());
/// How long a copy is fresh if its response does not say, and at most.
const DEFAULT_LIFE: Duration = Duration::from_secs(5 * 60);
const MAX_LIFE: Duration = Duration::from_secs(60 * 60);
/// A copy may be fetched again this often outside the rate. Otherwise strangers who used up the
/// rate could keep an old document in force.
const RENEWAL_PAUSE: Duration = Duration::from_secs(60);
/// How long a copy stands in for a document that cannot be fetched.
const OUTAGE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

/// On whose behalf a document is fetched. Each has an allowance of its own, so that strangers
/// cannot keep users from refreshing.
#[derive(Clone, Copy)]
pub(crate) enum Asker {
    Stranger,
    GrantHolder,
}

pub(super) struct Fetcher {
    private_hosts: Vec<String>,
    copies: Cache<String, Kept>,
    strangers: Allowance,
    grant_holders: Allowance,
}

struct Allowance {
    rate: DefaultDirectRateLimiter,
    /// It has its own limit on look-ups.
    http: reqwest::Client,
}

#[derive(Clone)]
struct Kept {
    body: Bytes,
    fetched: Instant,
    /// When it was last fetched outside the rate, or else when it was fetched.
    tried: Instant,
    life: Duration,
}

/// Takes only a URL in its normal form. That rules out dot segments, and second spellings of a host.
pub(super) fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| {
        (url.scheme(), url.as_str()) == ("https", text)
            && text.len() <= MAX_URL_BYTES
            && url.path() != "/"
            && url.fragment().is_none()
            && !url.authority().contains('@')
    });
    url.ok_or_else(|| {
        format!(
            "the URL of a document or of keys must be plain HTTPS with a path, of at most \
             {MAX_URL_BYTES} bytes"
        )
    })
}

impl Fetcher {
    pub(super) fn new(private_hosts: Vec<String>, authorities: &[Vec<u8>]) -> Result<Self, String> {
        let mut certificates = Vec::new();
        for pem in authorities {
            let bundle = Certificate::from_pem_bundle(pem).ok().filter(|it| !it.is_empty());
            certificates.extend(
                bundle.ok_or("`document_certificate_authority` has no certificate in PEM")?,
            );
        }
        // A proxy would look the name up itself, past the rule on addresses. Idle connections would
        // pile up, one for each host that a stranger names.
        let allowance = || {
            let http = fetch::client(FETCH_TIME)
                .no_proxy()
                .dns_resolver(PublicOnly::new(private_hosts.clone()))
                .pool_max_idle_per_host(0)
                .tls_certs_merge(certificates.clone());
            let http = http.build().map_err(|error| FetchError::Failed(error).into_text());
            http.map(|http| Allowance { rate: RateLimiter::direct(FETCH_RATE), http })
        };
        let (strangers, grant_holders) = (allowance()?, allowance()?);
        Ok(Self { private_hosts, copies: Cache::new(MAX_CACHED), strangers, grant_holders })
    }

    /// Gives what `read` makes of the JSON at a URL. Only a document that it accepts is kept.
    pub(super) async fn get<J: DeserializeOwned, T>(
        &self,
        url: &Url,
        asker: Asker,
        read: impl Fn(J) -> Result<T, String>,
    ) -> Result<T, ClientError> {
        let read = |body: &[u8]| {
            let json =
                serde_json::from_slice(body).map_err(|_| "it is not the expected JSON".into());
            json.and_then(&read).map_err(|fault| unusable(url, &fault))
        };
        let kept = self.copies.get(url.as_str()).filter(|it| it.fetched.elapsed() < OUTAGE_LIFE);
        if let Some(kept) = kept.as_ref().filter(|it| it.fetched.elapsed() < it.life) {
            return read(&kept.body);
        }
        let Allowance { rate, http } = match asker {
            Asker::Stranger => &self.strangers,
            Asker::GrantHolder => &self.grant_holders,
        };
        let limiter = match &kept {
            Some(kept) if kept.tried.elapsed() >= RENEWAL_PAUSE => {
                self.copies.insert(url.to_string(), Kept { tried: Instant::now(), ..kept.clone() });
                None
            }
            _ => Some(rate),
        };
        let fetched = match (self.fetch(url, http, limiter).await, kept) {
            (Err(ClientError::Unavailable(_)), Some(kept)) => return read(&kept.body),
            (fetched, _) => fetched,
        };
        self.copies.remove(url.as_str());
        let (body, life) = fetched?;
        let value = read(&body)?;
        if let Some(life) = life {
            // A copy, since `body` shares the connection's whole buffer.
            let (body, now) = (Bytes::copy_from_slice(&body), Instant::now());
            self.copies.insert(url.to_string(), Kept { body, fetched: now, tried: now, life });
        }
        Ok(value)
    }

    /// Makes the next [`get`](Self::get) fetch again, if the copy is older than this.
    pub(super) fn limit_age(&self, url: &Url, age: Duration) {
        if let Some(kept) = self.copies.get(url.as_str()).filter(|it| it.fetched.elapsed() >= age) {
            self.copies.insert(url.to_string(), Kept { life: Duration::ZERO, ..kept });
        }
    }

    /// Gives the body, and how long it may be used for, if it may be kept.
    async fn fetch(
        &self,
        url: &Url,
        http: &reqwest::Client,
        limiter: Option<&DefaultDirectRateLimiter>,
    ) -> Result<(Bytes, Option<Duration>), ClientError> {
        // A URL with an address in it does not pass through the resolver.
        if fetch::address_of(url).is_some_and(|it| !is_public(it))
            && !is_among(url, Some(&self.private_hosts))
        {
            return Err(unusable(url, "its address is not public"));
        }
        if limiter.is_some_and(|limiter| limiter.check().is_err()) {
            return Err(ClientError::Unavailable("too many documents are being fetched".into()));
        }
        // One text for all causes, which would tell a stranger what names the private network has.
        let unreachable = |cause: String| {
            tracing::info!(%url, cause, "a client's document cannot be fetched");
            ClientError::Unavailable(format!("{url} gave no answer from a public address"))
        };
        let request = http.get(url.clone()).header(header::ACCEPT, "application/json");
        let response = fetch::send(request, MAX_BYTES).await.map_err(|error| match error {
            FetchError::TooLarge => unusable(url, &format!("it has over {MAX_BYTES} bytes")),
            other => unreachable(other.into_text()),
        })?;
        match response.status() {
            StatusCode::OK => Ok((response.body().clone(), life_of(response.headers()))),
            // A network in front of the host may answer 403 to a server that it takes for a robot.
            status if status.is_server_error() || [403, 408, 429].contains(&status.as_u16()) => {
                Err(ClientError::Unavailable(format!("{url} answered {status}")))
            }
            status => Err(unusable(url, &format!("it answered {status}"))),
        }
    }
}

fn unusable(url: &Url, fault: &str) -> ClientError {
    ClientError::Invalid(format!("{url} cannot be used: {fault}"))
}

fn life_of(headers: &HeaderMap) -> Option<Duration> {
    let control = headers.typed_get().unwrap_or_else(CacheControl::new);
    let may_keep = !control.no_store() && !control.no_cache();
    may_keep.then(|| control.max_age().unwrap_or(DEFAULT_LIFE).min(MAX_LIFE))
}
