//! The configuration that is in force, and how a new reading of the file changes it.

use std::collections::BTreeMap;

use mcp_client::config::Entry;
use mcp_gateway::Upstreams;
use mcp_server::Server;

use super::{
    address::{self, Address},
    file::{self, File},
    http,
    keys::ApiKeys,
    names::{default_prefix, upstream_name},
    settings::{KEY, ServerSettings, Settings},
    sign_in::{KEYS_VARIABLE, SECRET_VARIABLE},
    upstream::{self, Placement},
};
use crate::{
    options::{Gateway, STORE_VARIABLE},
    server, terminal,
};

/// The name of a server that no file names.
const ONLY_SERVER: &str = "upstream";

pub(super) struct Running<'a> {
    options: &'a Gateway,
    upstreams: Upstreams,
    /// Only its servers and its API keys are followed after the start.
    pub(super) at_start: Settings,
    /// `None` on stdio.
    pub(super) address: Option<Address>,
    pub(super) keys: ApiKeys,
    served: BTreeMap<String, Served>,
    /// The last reading, so that one which finds the same logs nothing.
    last: Option<Result<File, String>>,
}

#[derive(PartialEq)]
struct Served {
    entry: Entry,
    settings: ServerSettings,
    /// It counts unless the settings have one.
    default_prefix: String,
}

impl Served {
    fn prefix(&self) -> &str {
        self.settings.prefix.as_ref().unwrap_or(&self.default_prefix)
    }
}

/// The names of the servers that a reading has changed.
#[derive(Default)]
pub(super) struct Change {
    added: Vec<String>,
    restarted: Vec<String>,
    removed: Vec<String>,
}

impl<'a> Running<'a> {
    pub(super) fn new(
        options: &'a Gateway,
        upstreams: Upstreams,
        at_start: Settings,
        address: Option<Address>,
    ) -> Self {
        let (keys, served, last) = Default::default();
        Self { options, upstreams, at_start, address, keys, served, last }
    }

    pub(super) fn prefix(&self, upstream: &str) -> &str {
        let found = self.served.iter().find(|(name, _)| upstream_name(name) == upstream);
        found.map_or("", |(_, served)| served.prefix())
    }

    /// Serves what `--url` or `-- COMMAND` names.
    pub(super) fn start_only_server(&self) -> Result<(), String> {
        if let Some(url) = &self.options.server.url {
            address::check_url(url).map_err(|cause| format!("`--url` {cause}"))?;
            if self.address.as_ref().is_some_and(|address| address.has_url(url)) {
                return Err("`--url` is the gateway's own address".into());
            }
        }
        let withheld = [STORE_VARIABLE, SECRET_VARIABLE, KEYS_VARIABLE];
        let server = server::on_command_line(&self.options.server, &withheld)?;
        let placement = Placement { prefix: "", is_alone: true, has_users: self.has_users() };
        let settings = ServerSettings::default();
        let upstream = upstream::new(ONLY_SERVER, server, &settings, placement, self.options)?;
        self.upstreams.insert(upstream).map_err(|error| error.to_string())
    }

    /// Reads the file again. A fault is logged, and changes nothing.
    pub(super) fn reload(&mut self, server: &Server) {
        let Some(config) = file::read_config(self.options).transpose() else { return };
        let file = config.and_then(|it| File::new(&it, self.options, self.address.as_ref()));
        if self.last.as_ref() == Some(&file) {
            return;
        }
        match file.and_then(|file| self.apply(file)) {
            Ok(Change { added, restarted, removed }) => {
                if added.len() + restarted.len() + removed.len() > 0 {
                    server.sources_changed();
                }
                tracing::info!(?added, ?restarted, ?removed, "the file was read again");
            }
            Err(fault) => {
                let last = self.last.replace(Err(fault.clone()));
                if last != self.last {
                    let fault = terminal::one_line(&fault);
                    tracing::error!("{fault}; the running configuration is kept");
                }
            }
        }
    }

    /// Applies all of the file, or none of it.
    pub(super) fn apply(&mut self, file: File) -> Result<Change, String> {
        let wanted = self.plan(&file).map_err(|fault| match &self.options.server.config {
            Some(path) => format!("{}: {fault}", path.display()),
            None => fault,
        })?;
        let (is_alone, has_users) = (wanted.len() == 1, self.has_users());
        let mut changed = Vec::new();
        for (name, it) in wanted.iter().filter(|(name, it)| self.served.get(*name) != Some(it)) {
            let placement = Placement { prefix: it.prefix(), is_alone, has_users };
            let server = it.entry.clone().into();
            changed.push((
                name,
                upstream::new(&upstream_name(name), server, &it.settings, placement, self.options)?,
            ));
        }

        // Removing `apiKeys` revokes them all, since the check itself stays until a restart.
        self.keys.replace(file.settings.api_keys.as_deref().unwrap_or_default());
        let mut change = Change::default();
        for name in self.served.keys().filter(|name| !wanted.contains_key(*name)) {
            self.upstreams.remove(&upstream_name(name));
            change.removed.push(name.clone());
        }
        for (name, upstream) in changed {
            self.upstreams.insert(upstream).expect("`upstream_name` gives only valid names");
            match self.served.contains_key(name) {
                true => change.restarted.push(name.clone()),
                false => change.added.push(name.clone()),
            }
        }
        self.served = wanted;
        self.log_what_is_not_applied(&file);
        self.last = Some(Ok(file));
        Ok(change)
    }

    fn has_users(&self) -> bool {
        self.address.is_some() && http::has_authorization(self.options, &self.at_start)
    }

    fn plan(&self, file: &File) -> Result<BTreeMap<String, Served>, String> {
        if file.entries.len() > 1 && !self.options.server.headers.is_empty() {
            return Err("it has several servers, and `--header` would go to all of them; put it \
                        in one server's `headers`"
                .into());
        }
        let mut wanted = BTreeMap::<String, Served>::new();
        for (name, entry) in &file.entries {
            let settings = file.settings.servers.get(name).cloned().unwrap_or_default();
            let needs_users = settings.per_principal || !settings.scopes.is_empty();
            if needs_users && self.address.is_some() && !self.has_users() {
                return Err(format!(
                    "`{KEY}.servers.{name}`: `scopes` and `perPrincipal` need a gateway that was \
                     started with `apiKeys`, `oauth` or `--sign-in`"
                ));
            }
            if settings.guard && self.options.store.is_none() {
                return Err(format!(
                    "`{KEY}.servers.{name}.guard` needs a gateway that was started with `--store`"
                ));
            }
            // Models and hosts' approvals know a tool by its name, so an edit of another server
            // must not change that.
            let default_prefix = match self.served.get(name) {
                Some(served) => served.default_prefix.clone(),
                None => default_prefix(name, file.entries.len()),
            };
            let served = Served { entry: entry.clone(), settings, default_prefix };
            let clashes = |other: &Served| {
                let is_chosen = other.settings.prefix.is_some() || served.settings.prefix.is_some();
                !is_chosen && !other.prefix().is_empty() && other.prefix() == served.prefix()
            };
            if let Some((other, _)) = wanted.iter().find(|(_, other)| clashes(other)) {
                return Err(format!(
                    "the servers `{other}` and `{name}` would both get the prefix `{}`; set \
                     `{KEY}.servers.{name}.prefix`",
                    served.prefix()
                ));
            }
            wanted.insert(name.clone(), served);
        }
        Ok(wanted)
    }

    fn log_what_is_not_applied(&self, file: &File) {
        for name in &file.skipped {
            tracing::info!(server = name, "skipped, since it is the gateway itself");
        }
        if self.served.is_empty() {
            tracing::warn!("the file has no other server that is turned on");
        }
        if self.options.sign_in.is_on() {
            let given = self.options.sign_in.scopes();
            for (name, served) in &self.served {
                let mut needed = served.settings.scopes.iter().map(String::from);
                if let Some(scope) = needed.find(|scope| !given.contains(scope)) {
                    tracing::warn!(server = name, "no `--admit` rule gives its scope `{scope}`");
                }
            }
        }
        for name in file.settings.needing_restart(&self.at_start) {
            tracing::warn!("the change to `{KEY}.{name}` needs a restart of the gateway");
        }
        for (name, served) in self.served.iter().filter(|(_, it)| it.settings.prefix.is_none()) {
            let (now, later) = (served.prefix(), default_prefix(name, self.served.len()));
            if now != later {
                tracing::warn!(
                    server = name,
                    "its prefix stays {now:?} until a restart makes it {later:?}; set its `prefix` \
                     to keep it"
                );
            }
        }
    }
}
