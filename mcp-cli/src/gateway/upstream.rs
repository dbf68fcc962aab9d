//! From a server and its settings to an upstream.

use std::future::ready;

use mcp_client::{Endpoint, config::Target};
use mcp_gateway::Upstream;
use mcp_server::{Ctx, ToolError};

use super::settings::{MAX_START_TIME, ServerSettings};
use crate::{
    options::Gateway,
    server,
    serving::{Mode, log},
    sign_in,
};

/// What an upstream's setup depends on besides its own settings.
#[derive(Clone, Copy)]
pub(super) struct Placement<'a> {
    pub(super) prefix: &'a str,
    /// Whether it is the only upstream, so that waiting for it holds up no other.
    pub(super) is_alone: bool,
    /// Whether callers can be told apart.
    pub(super) has_users: bool,
}

/// Starts nothing.
pub(super) fn new(
    name: &str,
    server: Target,
    settings: &ServerSettings,
    placement: Placement<'_>,
    options: &Gateway,
) -> Result<Upstream, String> {
    let endpoint = endpoint(name, server, options)?;
    let mut it = if settings.per_principal && placement.has_users {
        let for_user = move |_: Ctx| ready(Ok::<_, ToolError>(endpoint.clone()));
        let mut it = Upstream::per_principal(name, for_user);
        it = settings.max_principals.iter().fold(it, |it, count| it.max_principals(count.get()));
        settings.idle_time.iter().fold(it, |it, time| it.idle_time(time.0))
    } else {
        Upstream::new(name, endpoint)
    };
    it = it.prefix(placement.prefix).scopes(&settings.scopes);
    it = settings.only_tools.clone().into_iter().fold(it, Upstream::only_tools);
    it = it.except_tools(settings.except_tools.clone());
    it = settings.rename.iter().fold(it, |it, (from, to)| it.rename(from, to));
    it = settings.describe.iter().fold(it, |it, (tool, text)| it.describe(tool, text));
    it = settings.exclusive.iter().fold(it, |it, count| it.exclusive(count.get()));

    let timeout = settings.timeout.map(|time| time.0).or(options.server.timeout);
    let start_time = settings.start_time.map(|time| time.0);
    let start_time = start_time.or(placement.is_alone.then_some(MAX_START_TIME));
    it = timeout.into_iter().fold(it, Upstream::timeout);
    it = start_time.into_iter().fold(it, Upstream::start_time);
    it = settings.answer_time.iter().fold(it, |it, time| it.answer_time(time.0));

    type Switch = fn(Upstream) -> Upstream;
    let switches: [(bool, Switch); 6] = [
        (settings.portable_schemas, Upstream::portable_schemas),
        (settings.mend_arguments, Upstream::mend_arguments),
        (settings.confirm_writes, Upstream::confirm_writes),
        (settings.lazy, Upstream::lazy),
        (options.guard || settings.guard, Upstream::guard),
        (!placement.has_users, Upstream::single_user),
    ];
    it = switches.into_iter().fold(it, |it, (is_on, set)| if is_on { set(it) } else { it });

    it = settings.revision.into_iter().fold(it, |it, to| it.client(move |it| it.revision(to)));
    Ok(it.client(Mode::from(options).client_setup(name)))
}

fn endpoint(name: &str, server: Target, options: &Gateway) -> Result<Endpoint, String> {
    let name = name.to_owned();
    Ok(match server {
        Target::Http(http) => {
            server::with_settings(http, &options.server)?.oauth(sign_in::stored()?).into()
        }
        _ if !options.server.headers.is_empty() => {
            return Err("`--header` is for a server at a URL".into());
        }
        Target::Process(process) if options.server.trace => {
            process.on_stderr(move |line| log::trace(&name, '!', line)).into()
        }
        server => server.into(),
    })
}
