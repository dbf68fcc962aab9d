//! The hosts that users sign in from. Each is on the author's list, has a metadata document at the
//! URL that is its id, or has registered and so has its metadata sealed in its id.

mod address;
mod authenticate;
mod document;
mod known;
mod metadata;
mod redirect;

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use url::Url;

pub use self::known::KnownClient;
pub(crate) use self::{
    authenticate::{Assertion, Credentials, Proof},
    document::Asker,
    metadata::{Metadata, Unregistered},
};
use self::{document::Fetcher, redirect::RedirectRules};
use crate::{
    jwt::KeySet,
    keys::{Keys, Purpose, from_text, short_digest, to_text},
};

/// Begins the id of a registered client.
const SEALED: &str = "keel-client-";
/// Begins its label.
const REGISTERED: &str = "registered-";

#[derive(Default)]
pub(crate) struct ClientSettings {
    pub(crate) known: Vec<KnownClient>,
    /// For both lists of hosts, `None` allows any.
    pub(crate) document_hosts: Option<Vec<String>>,
    pub(crate) registration_hosts: Option<Vec<String>>,
    pub(crate) private_hosts: Vec<String>,
    pub(crate) authorities: Vec<Vec<u8>>,
    pub(crate) schemes: Vec<String>,
}

pub(crate) struct Clients {
    known: HashMap<String, Client>,
    document_hosts: Option<Vec<String>>,
    document_rules: RedirectRules,
    registration_rules: RedirectRules,
    fetcher: Fetcher,
    keys: Arc<Keys>,
}

#[derive(Clone)]
pub(crate) struct Client {
    /// What grants, principals and logs call it: its id, unless that is a long seal.
    pub(crate) label: String,
    pub(crate) source: Source,
    pub(crate) profile: Profile,
}

/// Who vouches for a client's name.
#[derive(Clone)]
pub(crate) enum Source {
    Author,
    Document { host: String },
    Nobody,
}

/// The metadata that matters here. A registered client's id is a seal of this.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Profile {
    pub(crate) name: Option<String>,
    pub(crate) redirect_uris: Vec<String>,
    method: Method,
}

/// How a client proves who it is at the token endpoint.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Method {
    None,
    /// With the secret that the author gave it.
    #[serde(skip)]
    Secret(String),
    /// With the signature of its id, which it got when it registered.
    SignedId,
    Assertion {
        keys: ClientKeys,
        /// Whether its document also lists `none`.
        is_optional: bool,
    },
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum ClientKeys {
    At(String),
    Given(KeySet),
}

/// Why a client is not accepted. The text is safe to show to anyone.
#[derive(Debug)]
pub(crate) enum ClientError {
    Invalid(String),
    Unavailable(String),
}

impl ClientError {
    fn invalid(text: impl Into<String>) -> Self {
        Self::Invalid(text.into())
    }
}

impl Clients {
    pub(crate) fn new(settings: ClientSettings, keys: Arc<Keys>) -> Result<Self, String> {
        let document_rules = RedirectRules::new(settings.schemes)?;
        let mut known = HashMap::new();
        for client in settings.known {
            let client = client.into_client(&document_rules)?;
            if let Some(twin) = known.insert(client.label.clone(), client) {
                return Err(format!("two clients have the id `{}`", twin.label));
            }
        }
        let lists = [&settings.document_hosts, &settings.registration_hosts];
        lists
            .into_iter()
            .flatten()
            .flatten()
            .chain(&settings.private_hosts)
            .try_for_each(check_host)?;
        Ok(Self {
            known,
            document_hosts: settings.document_hosts,
            registration_rules: document_rules.only_at(settings.registration_hosts),
            document_rules,
            fetcher: Fetcher::new(settings.private_hosts, &settings.authorities)?,
            keys,
        })
    }

    pub(crate) fn takes_documents(&self) -> bool {
        self.document_hosts.as_ref().is_none_or(|hosts| !hosts.is_empty())
    }

    pub(crate) fn takes_registrations(&self) -> bool {
        self.registration_rules.allows_some_host()
    }

    /// Whether the settings still let the client with this label have a grant.
    pub(crate) fn may_have(&self, label: &str) -> bool {
        self.known.contains_key(label)
            || label.starts_with(REGISTERED) && self.takes_registrations()
            || self.document_url(label).is_ok()
    }

    /// The label of a client, with no fetch.
    pub(crate) fn label_of(&self, id: &str) -> Result<String, ClientError> {
        match self.find_here(id) {
            Some(found) => Ok(found?.label),
            None => self.document_url(id).map(|_| id.into()),
        }
    }

    pub(crate) async fn find(&self, id: &str, asker: Asker) -> Result<Client, ClientError> {
        if let Some(found) = self.find_here(id) {
            return found;
        }
        let url = self.document_url(id)?;
        let read = |metadata: Metadata| metadata.into_document(id, &self.document_rules);
        let profile = self.fetcher.get(&url, asker, read).await?;
        let source = Source::Document { host: url.host_str().unwrap_or_default().into() };
        Ok(Client { label: id.into(), source, profile })
    }

    /// `None` if the id is a URL that is not on the author's list.
    fn find_here(&self, id: &str) -> Option<Result<Client, ClientError>> {
        if let Some(known) = self.known.get(id) {
            return Some(Ok(known.clone()));
        }
        let unknown = || ClientError::invalid("it is not registered with this server");
        (!id.contains("://")).then(|| self.open(id).ok_or_else(unknown))
    }

    fn open(&self, id: &str) -> Option<Client> {
        let seal = from_text(id.strip_prefix(SEALED)?)?;
        let mut profile: Profile = self.keys.open(Purpose::ClientId, &seal)?;
        // The settings may have become stricter since it registered.
        profile.redirect_uris.retain(|uri| self.registration_rules.allows(uri));
        let label = format!("{REGISTERED}{}", to_text(short_digest(&id)));
        (!profile.redirect_uris.is_empty()).then_some(Client {
            label,
            source: Source::Nobody,
            profile,
        })
    }

    fn document_url(&self, id: &str) -> Result<Url, ClientError> {
        let url = document::parse_url(id).map_err(ClientError::Invalid)?;
        if !is_among(&url, self.document_hosts.as_deref()) {
            return Err(ClientError::invalid(
                "this server takes no metadata document from its host",
            ));
        }
        Ok(url)
    }

    /// Gives the new client's id, its secret if it needs one, and what was registered.
    pub(crate) fn register(
        &self,
        metadata: Metadata,
    ) -> Result<(String, Option<String>, Profile), Unregistered> {
        let profile = metadata.into_registration(&self.registration_rules)?;
        let id = format!("{SEALED}{}", to_text(self.keys.seal(Purpose::ClientId, &profile)));
        let secret = matches!(profile.method, Method::SignedId)
            .then(|| to_text(self.keys.sign(Purpose::ClientSecret, id.as_bytes())));
        Ok((id, secret, profile))
    }
}

impl Client {
    /// The address that a request names, if it is one of the client's. A client with one address
    /// may leave it out.
    pub(crate) fn redirect_for<'a>(&'a self, asked: Option<&'a str>) -> Option<&'a str> {
        match (asked, &self.profile.redirect_uris[..]) {
            (None, [only]) => Some(only),
            (asked, all) => asked.filter(|asked| all.iter().any(|it| redirect::matches(it, asked))),
        }
    }
}

/// `None` stands for every host.
fn is_among(url: &Url, hosts: Option<&[String]>) -> bool {
    let host = url.host_str().unwrap_or_default();
    hosts.is_none_or(|hosts| hosts.iter().any(|it| it.eq_ignore_ascii_case(host)))
}

fn check_host(host: &String) -> Result<(), String> {
    let parsed = url::Host::parse(host).ok().filter(|_| !host.contains('*'));
    if parsed.is_some_and(|parsed| parsed.to_string().eq_ignore_ascii_case(host)) {
        return Ok(());
    }
    Err(format!("`{host}` is not a host; write it like `example.com`, with no port or wildcard"))
}
