//! Reads what the gateway needs from a host's file. A fault in any of that refuses all of it.

use std::collections::BTreeMap;

use mcp_client::config::{Config, Entry};

use super::{
    address::{self, Address},
    own_entry,
    settings::{KEY, Settings},
};
use crate::{arguments, options::Gateway, server};

#[derive(PartialEq)]
pub(super) struct File {
    pub(super) settings: Settings,
    /// The servers to serve.
    pub(super) entries: BTreeMap<String, Entry>,
    /// The names under which the file lists the gateway itself.
    pub(super) skipped: Vec<String>,
}

/// `None` if the options name no file.
pub(super) fn read_config(options: &Gateway) -> Result<Option<Config>, String> {
    let Some(path) = &options.server.config else { return Ok(None) };
    let config = Config::read(path).map_err(|error| server::describe_fault(&error))?;
    Ok(Some(server::with_variables(config, &options.server)))
}

pub(super) fn settings(config: Option<&Config>, options: &Gateway) -> Result<Settings, String> {
    let Some(config) = config else { return Ok(Settings::default()) };
    let section = config.section::<Settings>(KEY).map_err(|error| server::describe_fault(&error));
    let (settings, path) = (section?.unwrap_or_default(), config.path().display());
    settings.check().map_err(|fault| format!("{path}: {fault}"))?;
    if options.sign_in.is_on() && settings.has_authorization() {
        let name = if settings.oauth.is_some() { "oauth" } else { "apiKeys" };
        return Err(format!("{path}: `{KEY}.{name}`: use either this or `--sign-in`"));
    }
    match settings.servers.keys().find(|name| !config.contains(name)) {
        Some(name) => Err(format!(
            "{path}: `{KEY}.servers.{name}`: the file has no such server{}",
            arguments::nearest(name, config.names().into_iter())
        )),
        None => Ok(settings),
    }
}

impl File {
    pub(super) fn new(
        config: &Config,
        options: &Gateway,
        address: Option<&Address>,
    ) -> Result<Self, String> {
        let ancestors = own_entry::ancestors(config.path(), options.server.server_name.as_deref())?;
        let names = match options.server.server_name.as_deref() {
            Some(name) => vec![name],
            None => config.names(),
        };
        let mut file = Self {
            settings: settings(Some(config), options)?,
            entries: BTreeMap::new(),
            skipped: Vec::new(),
        };
        for name in names {
            if own_entry::is_gateway(config, name, address) {
                file.skipped.push(name.into());
                continue;
            }
            let entry = config.entry(name).map_err(|error| match config.contains(name) {
                true => server::describe_fault(&error),
                false => {
                    error.to_string()
                        + arguments::nearest(name, config.names().into_iter()).as_str()
                }
            })?;
            if let Some(Err(cause)) = config.url(name).map(|url| address::check_url(&url)) {
                let path = config.path().display();
                return Err(format!("{path}: the server `{name}` has a `url` that {cause}"));
            }
            file.entries.insert(name.into(), entry.env(own_entry::ANCESTORS, &ancestors));
        }
        Ok(file)
    }
}
