//! Who may sign in, and with which scopes.

use std::{
    collections::BTreeSet, error::Error, fmt, io, panic::AssertUnwindSafe, str::FromStr, sync::Arc,
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::timeout;

use crate::{Account, BoxError, invalid_setting, provider::Tokens};

/// How long all of the author's own rules may take for one account.
const RULE_TIME: Duration = Duration::from_secs(10);

type OwnRule = dyn Fn(Applicant) -> BoxFuture<'static, Result<bool, BoxError>> + Send + Sync;

/// A rule for [`SignInBuilder::admit`](crate::SignInBuilder::admit): some accounts, and the scopes
/// that they may have.
///
/// For flags and files, it parses from `anyone`, `account:ID`, `domain:NAME` or `tenant:ID`. Scopes
/// follow a `=`, with commas between them.
///
/// ```
/// use mcp_sign_in::Admit;
///
/// let staff = Admit::domain("example.com").scopes(["orders:read", "orders:write"]);
/// let same: Admit = "domain:example.com=orders:read,orders:write".parse()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Admit {
    pub(crate) who: Who,
    scopes: BTreeSet<String>,
}

#[derive(Clone)]
pub(crate) enum Who {
    Anyone,
    Account(String),
    Domain(String),
    Tenant(String),
    Own(Arc<OwnRule>),
}

impl Admit {
    /// Everyone who has an account at the provider. At GitHub or Google, anyone can make one.
    pub fn anyone() -> Self {
        Self::new(Who::Anyone)
    }

    /// The account with this [id](Account::id), which is never a name or an email address. The
    /// page that refuses an account shows its id.
    ///
    /// Entra's ids are unique only within a tenant. So with `organizations` or `common`, write
    /// `TENANT/ID`.
    pub fn account(id: impl Into<String>) -> Self {
        Self::new(Who::Account(id.into()))
    }

    /// The accounts that the provider has [verified](Account::domains) for exactly this domain.
    pub fn domain(name: impl Into<String>) -> Self {
        Self::new(Who::Domain(name.into()))
    }

    /// The accounts of the Entra tenant with this id, its guests included.
    pub fn tenant(id: impl Into<String>) -> Self {
        Self::new(Who::Tenant(id.into()))
    }

    /// The accounts for which `rule` gives `true`.
    ///
    /// It runs at sign-in and at each refresh. An error, a panic or a wait of over 10 s counts as
    /// an outage, which signs nobody out. The error is logged, so keep the token out of it.
    pub fn when<F>(rule: impl Fn(Applicant) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<bool, Box<dyn Error + Send + Sync>>> + Send + 'static,
    {
        Self::new(Who::Own(Arc::new(move |applicant| rule(applicant).boxed())))
    }

    /// Adds scopes that these accounts may have. Name each, also those that another implies.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// The scopes that it gives.
    pub fn given_scopes(&self) -> impl Iterator<Item = &str> {
        self.scopes.iter().map(String::as_str)
    }

    /// The id, if it is a rule for one [`account`](Self::account).
    pub fn account_id(&self) -> Option<&str> {
        if let Who::Account(id) = &self.who { Some(id) } else { None }
    }

    /// The name, if it is a rule for a [`domain`](Self::domain).
    pub fn domain_name(&self) -> Option<&str> {
        if let Who::Domain(name) = &self.who { Some(name) } else { None }
    }

    /// The id, if it is a rule for a [`tenant`](Self::tenant).
    pub fn tenant_id(&self) -> Option<&str> {
        if let Who::Tenant(id) = &self.who { Some(id) } else { None }
    }

    fn new(who: Who) -> Self {
        Self { who, scopes: BTreeSet::new() }
    }

    async fn admits(&self, applicant: &Applicant) -> Result<bool, BoxError> {
        let account = applicant.account();
        Ok(match &self.who {
            Who::Anyone => true,
            Who::Account(named) => match account.tenant().zip(named.split_once('/')) {
                Some((own, (tenant, id))) => own.eq_ignore_ascii_case(tenant) && account.id() == id,
                None => account.id() == named,
            },
            Who::Domain(name) => account.domains().any(|it| it.eq_ignore_ascii_case(name)),
            Who::Tenant(id) => account.tenant().is_some_and(|it| it.eq_ignore_ascii_case(id)),
            Who::Own(rule) => rule(applicant.clone()).await?,
        })
    }
}

impl FromStr for Admit {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let (who, scopes) = text.split_once('=').unwrap_or((text, ""));
        let who = who.trim();
        let rule = match who.split_once(':').filter(|(_, value)| !value.is_empty()) {
            None if who == "anyone" => Self::anyone(),
            Some(("account", id)) => Self::account(id),
            Some(("domain", name)) => Self::domain(name),
            Some(("tenant", id)) => Self::tenant(id),
            _ => {
                return Err(invalid_setting(format!(
                    "`{who}` is no rule; write `account:ID`, `domain:NAME`, `tenant:ID` or \
                     `anyone`, and then any scopes, as in `=read,write`"
                )));
            }
        };
        Ok(rule.scopes(scopes.split(',').map(str::trim).filter(|scope| !scope.is_empty())))
    }
}

impl fmt::Debug for Admit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = match &self.who {
            Who::Anyone => "anyone".into(),
            Who::Account(id) => format!("account:{id}"),
            Who::Domain(name) => format!("domain:{name}"),
            Who::Tenant(id) => format!("tenant:{id}"),
            Who::Own(_) => "the author's rule".into(),
        };
        f.debug_struct("Admit").field("who", &who).field("scopes", &self.scopes).finish()
    }
}

/// What a rule of [`Admit::when`] decides on.
#[derive(Clone, Debug)]
pub struct Applicant {
    account: Account,
    tokens: Tokens,
    client: String,
}

impl Applicant {
    /// Makes one, as a test of a rule may.
    pub fn new(account: &Account, tokens: &Tokens, client: &str) -> Self {
        Self { account: account.clone(), tokens: tokens.clone(), client: client.into() }
    }

    /// The user.
    pub fn account(&self) -> &Account {
        &self.account
    }

    /// The user's token at the provider, to ask about a team, say.
    pub fn access_token(&self) -> &str {
        self.tokens.access_token()
    }

    /// The host: the id of a listed client, the URL of a document, or `registered-` and a digest.
    pub fn client(&self) -> &str {
        &self.client
    }
}

/// All of a server's rules.
#[derive(Debug, Default)]
pub(crate) struct Admission(pub(crate) Vec<Admit>);

impl Admission {
    /// Every scope that some account may have.
    pub(crate) fn scopes(&self) -> BTreeSet<String> {
        self.0.iter().flat_map(|rule| &rule.scopes).cloned().collect()
    }

    /// Those of `wanted` that the account may have, or `None` if it is not admitted.
    pub(crate) async fn decide(
        &self,
        applicant: &Applicant,
        wanted: &BTreeSet<String>,
    ) -> Result<Option<BTreeSet<String>>, BoxError> {
        let deciding = AssertUnwindSafe(async {
            let mut granted: Option<BTreeSet<String>> = None;
            for rule in &self.0 {
                let scopes = &rule.scopes & wanted;
                let would_add = granted.as_ref().is_none_or(|it| !scopes.is_subset(it));
                if would_add && rule.admits(applicant).await? {
                    granted.get_or_insert_default().extend(scopes);
                }
            }
            Ok(granted)
        });
        let outcome = timeout(RULE_TIME, deciding.catch_unwind()).await;
        let outcome =
            outcome.map_err(|_| format!("a rule of admission took over {RULE_TIME:?}"))?;
        outcome.map_err(|_| "a rule of admission panicked")?
    }
}
