//! An upstream's lists, as a catalog.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
};

use mcp_client::{Client, ServerInfo};
use mcp_server::{BuildError, Catalog, Definition, Update, protocol::method};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::time::Instant;

use super::{Instance, ServerSlot};
use crate::definitions::{Maker, app_of};

/// The entries of one list that are served. It keeps one upstream from swelling everyone's lists.
const MAX_ENTRIES: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    pub(super) const ALL: &[Self] = &[Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    /// Its method, and the member of the result that holds it.
    pub(super) fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Tools => (method::TOOLS_LIST, "tools"),
            Self::Prompts => (method::PROMPTS_LIST, "prompts"),
            Self::Resources => (method::RESOURCES_LIST, "resources"),
            Self::Templates => (method::RESOURCES_TEMPLATES_LIST, "resourceTemplates"),
        }
    }

    pub(super) fn is_offered_by(self, server: &ServerInfo) -> bool {
        match self {
            // Some servers have tools and do not declare them.
            Self::Tools => true,
            Self::Prompts => server.capabilities.prompts.is_some(),
            Self::Resources | Self::Templates => server.capabilities.resources.is_some(),
        }
    }
}

/// Reads one list into the instance's catalog. False if that failed, and the list stays as it was.
pub(super) async fn read(
    instance: &Weak<Instance>,
    client: &Client,
    server: &ServerInfo,
    list: List,
) -> bool {
    let ((method, member), began) = (list.names(), Instant::now());
    let entries = match list.is_offered_by(server) {
        true => client.list_usable(method, member).await,
        false => Ok(Vec::new()),
    };
    let Some(instance) = instance.upgrade() else { return false };
    let entries = entries.inspect_err(|error| {
        let (upstream, cause) = (&instance.upstream.name, error.message());
        tracing::warn!(upstream, method, cause, "an upstream's list cannot be read");
    });
    entries.map(|entries| instance.lists.replace(&instance, server, list, entries, began)).is_ok()
}

pub(crate) struct Lists {
    pub(crate) catalog: Catalog,
    read: Mutex<Read>,
    gateway: Arc<ServerSlot>,
}

/// What the catalog was made from.
#[derive(Default)]
struct Read {
    server: Option<ServerInfo>,
    entries: [Option<Vec<Value>>; List::ALL.len()],
    /// When each reading began. One that began earlier, and ends later, is out of date.
    began: [Option<Instant>; List::ALL.len()],
}

impl Lists {
    pub(super) fn new(gateway: Arc<ServerSlot>) -> Self {
        Self { catalog: Catalog::new(), read: Mutex::default(), gateway }
    }

    /// What the upstream said of itself when its lists were last read.
    pub(crate) fn server(&self) -> Option<ServerInfo> {
        self.read.lock().server.clone()
    }

    pub(super) fn are_known(&self) -> bool {
        self.read.lock().server.is_some()
    }

    /// Whether it has all of its resources and templates.
    pub(crate) fn have_all_resources(&self) -> bool {
        let read = self.read.lock();
        let is_whole = |list: List| {
            read.entries[list as usize].as_ref().is_some_and(|it| it.len() < MAX_ENTRIES)
        };
        is_whole(List::Resources) && is_whole(List::Templates)
    }

    /// Whether a resource or a template of its lists has this URI, however it is encoded.
    pub(crate) fn cover(&self, uri: &str) -> bool {
        let plain = |uri: &str| percent_decode_str(uri).decode_utf8_lossy().to_lowercase();
        let wanted = plain(uri);
        self.any(List::Resources, |entry| {
            entry["uri"].as_str().is_some_and(|it| plain(it) == wanted)
        }) || self.catalog.templates().list().iter().any(|it| it.match_uri(uri).is_some())
    }

    /// Whether one of its tools is shown in the app with this URI.
    pub(crate) fn have_app(&self, uri: &str) -> bool {
        self.any(List::Tools, |tool| app_of(tool) == Some(uri))
    }

    fn any(&self, list: List, holds: impl Fn(&Value) -> bool) -> bool {
        self.read.lock().entries[list as usize].iter().flatten().any(holds)
    }

    /// Serves these entries in place of the list's earlier ones, and tells subscribers if they differ.
    fn replace(
        &self,
        instance: &Arc<Instance>,
        server: &ServerInfo,
        list: List,
        mut entries: Vec<Value>,
        began: Instant,
    ) {
        let upstream = &instance.upstream.name;
        if entries.len() > MAX_ENTRIES {
            tracing::warn!(
                upstream,
                list = list.names().1,
                "only {MAX_ENTRIES} entries are served"
            );
            entries.truncate(MAX_ENTRIES);
        }
        entries.retain(Value::is_object);
        let mut read = self.read.lock();
        if read.server.as_ref() != Some(server) {
            *read = Read { server: Some(server.clone()), ..Read::default() };
        }
        if read.began[list as usize] > Some(began) {
            return;
        }
        read.began[list as usize] = Some(began);
        if read.entries[list as usize].as_ref() == Some(&entries) {
            return;
        }
        read.entries[list as usize] = Some(entries.clone());
        let (maker, entries) = (Maker { instance, server }, entries.into_iter());
        match list {
            List::Tools => {
                self.serve(upstream, maker.tools(entries.collect()), |it| &it.info().name)
            }
            List::Prompts => {
                self.serve(upstream, entries.map(|it| maker.prompt(it)), |it| &it.info().name)
            }
            List::Resources => {
                self.serve(upstream, entries.map(|it| maker.resource(it)), |it| &it.info().uri)
            }
            List::Templates => {
                self.serve(upstream, entries.map(|it| maker.template(it)), |it| {
                    &it.info().uri_template
                });
            }
        }
        drop(read);
        self.gateway.tell_of_change();
    }

    /// A faulty definition is left out and logged, and so is the second with one key.
    fn serve<D: Definition>(
        &self,
        upstream: &str,
        made: impl IntoIterator<Item = Result<D, BuildError>>,
        key: fn(&D) -> &str,
    ) {
        let report =
            |fault: &str| tracing::warn!(upstream, fault, "an upstream's entry is left out");
        let made =
            made.into_iter().filter_map(|it| it.inspect_err(|it| report(&it.to_string())).ok());
        let (mut definitions, mut keys): (Vec<D>, _) = (made.collect(), HashSet::new());
        definitions.retain(|it| {
            let is_first = keys.insert(key(it).to_owned());
            if !is_first {
                report(&format!("`{:.200}` is listed twice", key(it)));
            }
            is_first
        });
        if self.catalog.apply(Update::new().replace_all(definitions.clone())).is_ok() {
            return;
        }
        definitions.retain(|it| {
            let alone = Catalog::new().apply(Update::new().insert(it.clone()));
            alone.inspect_err(|fault| report(&format!("{:.1000}", fault.to_string()))).is_ok()
        });
        if let Err(fault) = self.catalog.apply(Update::new().replace_all(definitions)) {
            report(&fault.to_string());
        }
    }
}
