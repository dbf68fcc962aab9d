//! Keel's settings in a host's file, with the rules that each value must meet by itself.

use std::{
    collections::BTreeMap,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    time::Duration,
};

use mcp_client::protocol::Revision;
use serde::{Deserialize, Deserializer, de::Error};

/// The top-level key, which hosts ignore.
pub(super) const KEY: &str = "keel";
/// Stands for every host, or every origin.
pub(super) const ANY: &str = "*";
/// The longest that lists wait for an upstream to start.
pub(super) const MAX_START_TIME: Duration = Duration::from_secs(60);
/// Keeps sums of times from overflowing.
const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
pub(super) struct Settings {
    pub(super) servers: BTreeMap<String, ServerSettings>,
    /// An empty list lets nobody in.
    pub(super) api_keys: Option<Vec<ApiKey>>,
    pub(super) oauth: Option<OAuth>,
    pub(super) allowed_hosts: Vec<String>,
    pub(super) allowed_origins: Vec<String>,
    pub(super) search: Option<Search>,
    pub(super) result_budget: Option<usize>,
    pub(super) rate_limit: Option<RateLimit>,
    pub(super) audit: Option<PathBuf>,
    pub(super) metrics: bool,
    pub(super) shutdown_delay: Option<Seconds>,
    pub(super) lease_time: Option<Seconds>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
pub(super) struct ServerSettings {
    pub(super) prefix: Option<String>,
    pub(super) scopes: Vec<Scope>,
    pub(super) only_tools: Option<Vec<String>>,
    pub(super) except_tools: Vec<String>,
    pub(super) rename: BTreeMap<String, String>,
    pub(super) describe: BTreeMap<String, String>,
    pub(super) portable_schemas: bool,
    pub(super) mend_arguments: bool,
    pub(super) confirm_writes: bool,
    pub(super) guard: bool,
    pub(super) exclusive: Option<NonZeroUsize>,
    pub(super) lazy: bool,
    pub(super) per_principal: bool,
    pub(super) max_principals: Option<NonZeroUsize>,
    pub(super) idle_time: Option<Seconds>,
    pub(super) answer_time: Option<Seconds>,
    pub(super) start_time: Option<Seconds>,
    pub(super) timeout: Option<Seconds>,
    #[serde(deserialize_with = "revision")]
    pub(super) revision: Option<Revision>,
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "an object with `key` and `subject`")]
pub(super) struct ApiKey {
    pub(super) key: String,
    pub(super) subject: String,
    #[serde(default)]
    pub(super) scopes: Vec<Scope>,
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[serde(expecting = "an object with `issuer` and `publicUrl`")]
pub(super) struct OAuth {
    pub(super) issuer: String,
    pub(super) public_url: String,
    #[serde(default)]
    pub(super) scopes: Vec<Scope>,
    pub(super) scope_prefix: Option<String>,
    pub(super) audience: Option<String>,
    #[serde(default)]
    pub(super) admit_clients: bool,
    pub(super) client_id: Option<String>,
    pub(super) client_secret: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(untagged, expecting = "expected true, or a text that says what there is to find")]
pub(super) enum Search {
    Is(bool),
    About(String),
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields, expecting = "an object with `requests` and `period`")]
pub(super) struct RateLimit {
    pub(super) requests: NonZeroU32,
    pub(super) period: Seconds,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(try_from = "serde_json::Value")]
pub(super) struct Seconds(pub(super) Duration);

#[derive(Clone, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub(super) struct Scope(String);

impl Settings {
    pub(super) fn has_authorization(&self) -> bool {
        self.api_keys.is_some() || self.oauth.is_some()
    }

    /// The names of the settings that differ from `running`, and that only a start applies.
    pub(super) fn needing_restart(&self, running: &Self) -> Vec<&'static str> {
        // Naming every field makes a new one a compile error here.
        let Self {
            servers: _,
            api_keys,
            oauth,
            allowed_hosts,
            allowed_origins,
            search,
            result_budget,
            rate_limit,
            audit,
            metrics,
            shutdown_delay,
            lease_time,
        } = self;
        let differences = [
            ("apiKeys", api_keys.is_some() != running.api_keys.is_some()),
            ("oauth", *oauth != running.oauth),
            ("allowedHosts", *allowed_hosts != running.allowed_hosts),
            ("allowedOrigins", *allowed_origins != running.allowed_origins),
            ("search", *search != running.search),
            ("resultBudget", *result_budget != running.result_budget),
            ("rateLimit", *rate_limit != running.rate_limit),
            ("audit", *audit != running.audit),
            ("metrics", *metrics != running.metrics),
            ("shutdownDelay", *shutdown_delay != running.shutdown_delay),
            ("leaseTime", *lease_time != running.lease_time),
        ];
        differences.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }

    /// The rules that the types do not enforce. The error names the place.
    pub(super) fn check(&self) -> Result<(), String> {
        let fault = |place: &str, cause: &str| Err(format!("`{KEY}.{place}`: {cause}"));
        let keys = self.api_keys.as_deref().unwrap_or_default();
        let mut seen = BTreeMap::new();
        for (index, ApiKey { key, subject, .. }) in keys.iter().enumerate() {
            let place = format!("apiKeys[{index}]");
            if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
                return fault(&place, "its `key` must be ASCII with no space, and not empty");
            }
            if subject.is_empty() {
                return fault(&place, "its `subject` is empty");
            }
            if let Some(earlier) = seen.insert(key, index) {
                return fault(&place, &format!("it has the same `key` as `apiKeys[{earlier}]`"));
            }
        }
        if let Some(oauth) = &self.oauth {
            if self.api_keys.is_some() {
                return fault("oauth", "set either this or `apiKeys`");
            }
            if oauth.client_id.is_some() != oauth.client_secret.is_some() {
                return fault("oauth", "set both `clientId` and `clientSecret`, or neither");
            }
        }
        if self
            .allowed_hosts
            .iter()
            .any(|it| it != ANY && (it.is_empty() || it.contains(['/', '*'])))
        {
            return fault("allowedHosts", "write each like `example.com`, with no scheme or path");
        }
        if self
            .allowed_origins
            .iter()
            .any(|it| it != ANY && (!it.contains("://") || it.contains('*')))
        {
            return fault("allowedOrigins", "write each like `https://example.com`");
        }
        if self.result_budget.is_some_and(|bytes| bytes < 1000) {
            return fault("resultBudget", "it must be at least 1000 bytes");
        }
        if self.lease_time.is_some_and(|it| !(0.03..=3600.0).contains(&it.0.as_secs_f64())) {
            return fault("leaseTime", "it must be from 0.03 to 3600 seconds");
        }
        for (name, server) in &self.servers {
            if let Err((place, cause)) = server.check() {
                return fault(&format!("servers.{name}.{place}"), cause);
            }
        }
        Ok(())
    }
}

impl ServerSettings {
    fn check(&self) -> Result<(), (String, &'static str)> {
        const NAME_RULE: &str = "use only ASCII letters, digits, `_`, `-` and `.`";
        let is_name =
            |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        if self.prefix.as_deref().is_some_and(|prefix| !is_name(prefix)) {
            return Err(("prefix".into(), NAME_RULE));
        }
        let mut new_names = BTreeMap::new();
        for (from, to) in &self.rename {
            if to.is_empty() || !is_name(to) {
                return Err((format!("rename.{from}"), NAME_RULE));
            }
            if new_names.insert(to, from).is_some() {
                return Err((format!("rename.{from}"), "another tool gets the same name"));
            }
        }
        if self.start_time.is_some_and(|time| time.0 > MAX_START_TIME) {
            return Err(("startTime".into(), "it can be at most 60 seconds"));
        }
        if !self.per_principal && (self.max_principals.is_some() || self.idle_time.is_some()) {
            return Err((
                "perPrincipal".into(),
                "`maxPrincipals` and `idleTime` need this to be true",
            ));
        }
        Ok(())
    }
}

impl TryFrom<serde_json::Value> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: serde_json::Value) -> Result<Self, Self::Error> {
        let time = seconds.as_f64().and_then(|it| Duration::try_from_secs_f64(it).ok());
        let time = time.filter(|time| !time.is_zero() && *time <= MAX_TIME);
        time.map(Self).ok_or("expected a number of seconds, above 0 and up to a year")
    }
}

impl TryFrom<String> for Scope {
    type Error = &'static str;

    /// RFC 6749, section 3.3.
    fn try_from(scope: String) -> Result<Self, Self::Error> {
        let is_allowed = |byte: u8| byte.is_ascii_graphic() && !b"\"\\".contains(&byte);
        match !scope.is_empty() && scope.bytes().all(is_allowed) {
            true => Ok(Self(scope)),
            false => Err("write each scope on its own, in ASCII with no space or quote"),
        }
    }
}

impl From<&Scope> for String {
    fn from(scope: &Scope) -> Self {
        scope.0.clone()
    }
}

fn revision<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Revision>, D::Error> {
    let date = serde_json::Value::deserialize(deserializer)?;
    date.as_str().and_then(Revision::parse).map(Some).ok_or_else(|| {
        let known: Vec<_> = Revision::ALL.iter().map(|it| format!("\"{}\"", it.as_str())).collect();
        D::Error::custom(format_args!("expected one of {}", known.join(", ")))
    })
}
