//! The settings of a [`SignIn`].

use std::{collections::BTreeMap, fmt, io, sync::Arc, time::Duration};

use mcp_server::store::{AnyStore, MemoryStore, Store};
use mcp_transport_http::ResourceMetadata;

use crate::{
    Admit, KnownClient, SignIn,
    admit::Admission,
    client::{ClientSettings, Clients},
    grant::{Grants, Lifetimes, Records, Terms},
    invalid_setting,
    keys::{Keys, random},
    provider::{AnyProvider, Provider},
    sign_in::{Inner, Scopes},
    site::Site,
};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Sets up a [`SignIn`]. Only [`admit`](Self::admit) is required.
#[must_use]
pub struct SignInBuilder {
    public_url: String,
    provider: AnyProvider,
    title: Option<String>,
    admission: Admission,
    initial_scopes: Vec<String>,
    descriptions: BTreeMap<String, String>,
    secrets: Option<Vec<Vec<u8>>>,
    store: AnyStore,
    clients: ClientSettings,
    lifetimes: Lifetimes,
}

impl SignIn {
    /// Begins the sign-in of the server that hosts reach at `public_url`. At the provider, register
    /// `/oauth/callback` on that URL's origin as the redirect address.
    pub fn builder(public_url: impl Into<String>, provider: impl Provider) -> SignInBuilder {
        SignInBuilder {
            public_url: public_url.into(),
            provider: AnyProvider::new(provider),
            title: None,
            admission: Admission::default(),
            initial_scopes: Vec::new(),
            descriptions: BTreeMap::new(),
            secrets: None,
            store: AnyStore::new(MemoryStore::new()),
            clients: ClientSettings::default(),
            lifetimes: Lifetimes { access: HOUR, grant: 30 * DAY, grace: MINUTE },
        }
    }
}

impl SignInBuilder {
    /// Admits some accounts. An account may have the scopes of every rule that admits it.
    pub fn admit(mut self, rule: Admit) -> Self {
        self.admission.0.push(rule);
        self
    }

    /// Sets the scopes that a host asks for at first, and gets if it names none.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.initial_scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Says on the consent page what a scope allows, as in "See your orders".
    pub fn describe_scope(mut self, scope: impl Into<String>, text: impl Into<String>) -> Self {
        self.descriptions.insert(scope.into(), text.into());
        self
    }

    /// Sets the server's name on the pages. The default is the public URL's host.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = Some(title.into());
        self
    }

    /// Keeps grants in this store, which may be the server's own. A durable one needs
    /// [`keys`](Self::keys). By default they are in memory, and a restart signs everyone out.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = AnyStore::new(store);
        self
    }

    /// Sets the secrets behind all tokens, client ids and records: each of at least 32 random
    /// bytes, and the same on every replica. The first seals, and all open.
    pub fn keys(mut self, secrets: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        self.secrets = Some(secrets.into_iter().map(|secret| secret.as_ref().into()).collect());
        self
    }

    /// Adds a client that needs neither a metadata document nor registration.
    pub fn client(mut self, client: KnownClient) -> Self {
        self.clients.known.push(client);
        self
    }

    /// Takes only the metadata documents at these hosts. By default it takes any.
    pub fn document_hosts(mut self, hosts: impl IntoIterator<Item: Into<String>>) -> Self {
        self.clients.document_hosts = Some(hosts.into_iter().map(Into::into).collect());
        self
    }

    /// Takes no metadata document.
    pub fn without_documents(self) -> Self {
        self.document_hosts(None::<String>)
    }

    /// Lets documents and keys be fetched from this host, although its address is not public.
    /// Anyone can then have this server send a `GET` to any port and path of it, over HTTPS.
    pub fn private_document_host(mut self, host: impl Into<String>) -> Self {
        self.clients.private_hosts.push(host.into());
        self
    }

    /// Also trusts the certificate authorities in this PEM text, for documents and keys.
    pub fn document_certificate_authority(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.clients.authorities.push(pem.into());
        self
    }

    /// Registers only the redirect addresses at these hosts, such as `claude.ai`, `localhost` or
    /// `127.0.0.1`. By default it takes any.
    pub fn registration_hosts(mut self, hosts: impl IntoIterator<Item: Into<String>>) -> Self {
        self.clients.registration_hosts = Some(hosts.into_iter().map(Into::into).collect());
        self
    }

    /// Registers no client.
    pub fn without_registration(self) -> Self {
        self.registration_hosts(None::<String>)
    }

    /// Takes redirect addresses with an app's own scheme, such as `cursor`. Any app on the user's
    /// device can claim a scheme, so by default only HTTPS and loopback are taken.
    pub fn allow_redirect_scheme(mut self, scheme: impl Into<String>) -> Self {
        self.clients.schemes.push(scheme.into());
        self
    }

    /// Sets how long an access token lasts, and so how often accounts are checked again. The
    /// default is an hour.
    pub fn access_life(mut self, life: Duration) -> Self {
        self.lifetimes.access = life;
        self
    }

    /// Sets how long it is until a user must sign in again. The default is 30 days.
    pub fn grant_life(mut self, life: Duration) -> Self {
        self.lifetimes.grant = life;
        self
    }

    /// Sets how long a superseded refresh token still gets the current pair, for hosts whose
    /// processes share one. After that, it ends its grant. The default is a minute.
    pub fn refresh_grace(mut self, grace: Duration) -> Self {
        self.lifetimes.grace = grace;
        self
    }

    /// Checks the settings. It reaches neither the provider nor the store.
    ///
    /// # Errors
    ///
    /// If a setting is malformed, there is no rule or one that can admit nobody, or a durable
    /// store has no keys.
    pub fn build(self) -> io::Result<SignIn> {
        self.check().map_err(invalid_setting)?;
        let site = Site::new(&self.public_url);
        let site = site.map_err(|fault| invalid_setting(format!("the public URL {fault}")))?;
        let metadata = ResourceMetadata::new(site.resource(), &site.issuer, &self.initial_scopes)?;
        let secrets = self.secrets.unwrap_or_else(|| vec![random::<32>().into()]);
        let keys = Arc::new(Keys::new(&secrets, site.resource()).map_err(invalid_setting)?);
        let clients = Clients::new(self.clients, keys.clone()).map_err(invalid_setting)?;
        let scopes = Scopes {
            initial: self.initial_scopes.into_iter().collect(),
            all: self.admission.scopes(),
            descriptions: self.descriptions,
        };
        let grants = Arc::new(Grants {
            records: Records::new(
                self.store,
                keys.clone(),
                site.resource(),
                Terms::of(&self.provider),
            ),
            provider: self.provider,
            admission: self.admission,
            lifetimes: self.lifetimes,
        });
        let title = self.title.unwrap_or_else(|| site.host().into());
        let used_approvals = Default::default();
        Ok(SignIn(Arc::new(Inner {
            site,
            metadata,
            title,
            scopes,
            keys,
            clients,
            grants,
            used_approvals,
        })))
    }

    fn check(&self) -> Result<(), String> {
        let Lifetimes { access, grant, .. } = self.lifetimes;
        if self.admission.0.is_empty() {
            return Err("nobody is admitted; give at least one rule".into());
        }
        for rule in &self.admission.0 {
            self.provider.check_rule(rule).map_err(|advice| advice.to_string())?;
        }
        if self.secrets.is_none() && self.store.is_durable() {
            return Err(
                "a durable store needs keys, so that its grants open after a restart".into()
            );
        }
        if ![access, grant].iter().all(|it| (Duration::from_secs(1)..=366 * DAY).contains(it)) {
            return Err("`access_life` and `grant_life` must be from a second to a year".into());
        }
        let all = self.admission.scopes();
        // The characters of RFC 6749, section 3.3.
        let is_in_scopes = |c: char| c.is_ascii_graphic() && !"\"\\".contains(c);
        if let Some(bad) = all.iter().find(|it| it.is_empty() || !it.chars().all(is_in_scopes)) {
            return Err(format!("`{bad}` is not a scope; write each on its own, with no quote"));
        }
        match self.initial_scopes.iter().find(|scope| !all.contains(*scope)) {
            Some(scope) => Err(format!("no rule of admission gives the scope `{scope}`")),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for SignInBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignInBuilder")
            .field("public_url", &self.public_url)
            .finish_non_exhaustive()
    }
}
