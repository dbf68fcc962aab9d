//! Sets up the server that callers see.

use mcp_client::ServerInfo;
use mcp_gateway::Upstreams;
use mcp_server::{
    Limits, Server, ServerBuilder,
    apps::Apps,
    store::{AnyStore, PostgresStore, SqliteStore},
};

use super::{
    metrics,
    settings::{MAX_START_TIME, RateLimit, Search, Settings},
};
use crate::{
    failure::Failure,
    options::Gateway,
    serving::{HANDLER_TIME, instructions_of},
};

/// Gateways with one store are replicas because they all have this name.
pub(super) const NAME: &str = "keel-gateway";
pub(super) const TITLE: &str = "Keel gateway";

/// What all replicas must agree on: the name, the store and the limits.
pub(super) fn replica(settings: &Settings, store: Option<AnyStore>) -> ServerBuilder {
    let mut limits = Limits::default();
    limits.source_time += MAX_START_TIME;
    limits.handler_time = HANDLER_TIME;
    limits.lease_time = settings.lease_time.map_or(limits.lease_time, |time| time.0);
    let builder = Server::builder(NAME, env!("CARGO_PKG_VERSION")).limits(limits);
    store.into_iter().fold(builder, ServerBuilder::store)
}

/// Opens the store that `--store` names.
pub(super) async fn store(options: &Gateway) -> Result<Option<AnyStore>, Failure> {
    let unusable = |cause| Failure::refused(format_args!("the store cannot be used: {cause}"));
    Ok(match options.store.as_deref() {
        None => None,
        // SQLite takes these for a database that ends with the process.
        Some("" | ":memory:") => {
            return Err(Failure::usage("`--store` takes a file's path or a postgres:// URL"));
        }
        Some(url) if is_for_postgres(url) => {
            Some(AnyStore::new(PostgresStore::connect(url).await.map_err(unusable)?))
        }
        Some(path) => Some(AnyStore::new(SqliteStore::open(path).await.map_err(unusable)?)),
    })
}

/// Also true for libpq's `key=value` form. As a path, that would put its password in a file's name.
fn is_for_postgres(store: &str) -> bool {
    let is_setting =
        |word: &str| ["host=", "dbname=", "password="].iter().any(|it| word.starts_with(it));
    store.contains("://") || store.split_whitespace().any(is_setting)
}

pub(super) fn builder(
    options: &Gateway,
    settings: &Settings,
    store: Option<AnyStore>,
) -> ServerBuilder {
    if settings.metrics && options.http.is_some() {
        metrics::collect();
    }
    let mut builder = replica(settings, store).title(TITLE);
    builder = settings.result_budget.into_iter().fold(builder, ServerBuilder::result_budget);
    match &settings.rate_limit {
        Some(RateLimit { requests, period }) if options.store.is_some() => {
            builder.shared_rate_limit(requests.get(), period.0)
        }
        Some(RateLimit { requests, period }) => builder.rate_limit(requests.get(), period.0),
        None => builder,
    }
}

pub(super) fn with_upstreams(
    builder: ServerBuilder,
    upstreams: &Upstreams,
    settings: &Settings,
) -> ServerBuilder {
    let toolset = upstreams.toolset("upstreams");
    let toolset = match &settings.search {
        None | Some(Search::Is(false)) => toolset,
        Some(Search::Is(true)) => toolset.searchable("all the servers behind this gateway"),
        Some(Search::About(about)) => toolset.searchable(about),
    };
    builder.mount(toolset).extension(Apps::new()).extension(upstreams.skills())
}

/// An upstream's instructions know nothing of its prefix, so a heading tells the model of that.
pub(super) fn instructions<'a>(
    started: &[(String, ServerInfo)],
    prefix_of: impl Fn(&str) -> &'a str,
) -> Option<String> {
    let parts = started.iter().filter_map(|(name, info)| {
        let text = instructions_of(info)?;
        Some(match prefix_of(name) {
            "" if started.len() == 1 => text.into(),
            "" => format!("# {name}\n\n{text}"),
            prefix => format!("# {name}\n\nIts tools and prompts begin with `{prefix}`.\n\n{text}"),
        })
    });
    Some(parts.collect::<Vec<String>>().join("\n\n")).filter(|text| !text.is_empty())
}
