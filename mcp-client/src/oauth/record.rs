//! What is stored for one server: the format of a token store's values.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use oauth2::{TokenResponse, basic::BasicTokenResponse};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{discovery::Found, failed};
use crate::Error;

const VERSION: u64 = 1;
/// A token is renewed this long before it expires, or halfway through a shorter life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u64,
    /// The tokens are sent only to the server that this identifies.
    pub(super) resource: String,
    /// The client and the refresh token are shown only to this issuer.
    pub(super) issuer: String,
    /// Whether the user named the issuer, which may then be at a private address.
    #[serde(default)]
    pub(super) is_issuer_named: bool,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) client: Registered,
    /// All that were asked for, which a step-up adds to.
    pub(super) scopes: Vec<String>,
    /// Those that the issuer says it granted. They are only reported, and never stored.
    #[serde(skip)]
    pub(super) granted_scopes: Option<Vec<String>>,
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// In seconds since 1970.
    renew_at: Option<u64>,
}

/// Who the client is at one issuer.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Registered {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    /// Whether the secret goes in the request's body, and not in a Basic header.
    pub(super) posts_secret: bool,
    /// The address that it registered, if it registered itself.
    pub(super) redirect_uri: Option<String>,
    /// The port that its maker has registered for it.
    #[serde(default)]
    pub(super) callback_port: Option<u16>,
}

impl Record {
    /// One that has no token yet.
    pub(super) fn new(found: &Found, client: Registered, scopes: Vec<String>) -> Self {
        Self {
            version: VERSION,
            resource: found.resource.clone(),
            issuer: found.issuer.issuer.clone(),
            is_issuer_named: false,
            token_endpoint: found.issuer.token_endpoint.clone(),
            revocation_endpoint: found.issuer.revocation_endpoint.clone(),
            client,
            scopes,
            granted_scopes: None,
            access_token: String::new(),
            refresh_token: None,
            renew_at: None,
        }
    }

    /// An issuer that sends no new refresh token leaves the old one in force.
    pub(super) fn with_tokens(self, response: &BasicTokenResponse) -> Self {
        let usable_for = response.expires_in().map(|life| life - RENEWAL_MARGIN.min(life / 2));
        Self {
            granted_scopes: response
                .scopes()
                .map(|all| all.iter().map(|it| it.to_string()).collect()),
            access_token: response.access_token().secret().clone(),
            refresh_token: response
                .refresh_token()
                .map(|it| it.secret().clone())
                .or(self.refresh_token),
            renew_at: usable_for.map(|time| now().saturating_add(time).as_secs_f64().ceil() as u64),
            ..self
        }
    }

    pub(super) fn is_for(&self, found: &Found) -> bool {
        self.issuer == found.issuer.issuer && self.resource == found.resource
    }

    pub(super) fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|time| now().as_secs() >= time)
    }

    /// `None` for a text that is damaged, which a new sign-in replaces.
    pub(super) fn decode(text: &str) -> Result<Option<Self>, Error> {
        let value: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        if let Some(version) = value["version"].as_u64().filter(|version| *version > VERSION) {
            return Err(failed(format_args!(
                "the stored tokens have the format {version}, which needs a newer Keel"
            )));
        }
        Ok(serde_json::from_value(value)
            .inspect_err(|_| tracing::warn!("the stored tokens are damaged"))
            .ok())
    }

    pub(super) fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

pub(super) fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
