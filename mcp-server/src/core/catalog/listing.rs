//! A server's definitions at one moment, and their encoded lists.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use mcp_protocol::Revision;
use serde_json::{Map, Value};

use super::update::Set;
use crate::{
    core::{
        access::{Caller, Entry},
        definition::{Definition, Prompt, Resource, ResourceTemplate, Tool, Watcher},
        server::Server,
        toolset::Mounted,
    },
    schema::DecodedUri,
};

#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub(crate) tools: Arc<Listing<Tool>>,
    pub(crate) prompts: Arc<Listing<Prompt>>,
    pub(crate) resources: Arc<Listing<Resource>>,
    pub(crate) templates: Arc<Listing<ResourceTemplate>>,
}

/// What reads a URI.
pub(crate) enum Reader<'a> {
    Resource(&'a Mounted<Resource>),
    /// With the variables that the URI has.
    Template(&'a Mounted<ResourceTemplate>, Map<String, Value>),
}

impl<'a> Reader<'a> {
    pub(crate) fn watcher(&self) -> Option<&'a Watcher> {
        match self {
            Self::Resource(resource) => resource.watcher(),
            Self::Template(template, _) => template.watcher(),
        }
    }
}

/// A server's definitions at one moment, from [`Server::definitions`](crate::Server::definitions).
#[derive(Clone)]
pub struct DefinitionsSnapshot(pub(in crate::core) Server, pub(in crate::core) Arc<Snapshot>);

impl DefinitionsSnapshot {
    /// Its tools, prompts, resources and templates, each kind in the order of its names.
    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        self.1.entries().filter(|entry| self.0.shows(*entry))
    }
}

impl fmt::Debug for DefinitionsSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|entry| entry.name())).finish()
    }
}

impl Snapshot {
    /// What reads a URI, among the entries that `exists` accepts: its fixed resource, or else the
    /// most specific template that matches, and of equals the first.
    pub(crate) fn resolve<'a>(
        &'a self,
        uri: &'a str,
        exists: impl Fn(Entry<'_>) -> bool,
    ) -> Option<(Entry<'a>, Reader<'a>)> {
        // A client's URL parser may have percent-encoded the spaces and accents of a listed URI.
        let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
        let fixed = [uri, &decoded].map(|uri| self.resources.get(uri)).into_iter().flatten();
        let mut fixed = fixed.map(|it| (Entry::new(&it.info().uri, it), Reader::Resource(it)));
        if let Some(found) = fixed.find(|(entry, _)| exists(*entry)) {
            return Some(found);
        }
        let decoded = DecodedUri::new(uri)?;
        let matching = self.templates.by_key.iter().rev().filter_map(|(key, template)| {
            let (variables, entry) =
                (template.match_decoded(&decoded)?, Entry::new(key, template).at(uri));
            exists(entry)
                .then(|| (template.specificity(), entry, Reader::Template(template, variables)))
        });
        let (_, entry, reader) = matching.max_by(|a, b| a.0.cmp(&b.0))?;
        Some((entry, reader))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        fn of<D: Definition>(listing: &Listing<D>) -> impl Iterator<Item = Entry<'_>> {
            listing.all().map(|(key, definition)| Entry::new(key, definition))
        }
        let named = of(&self.tools).chain(of(&self.prompts));
        named.chain(of(&self.resources)).chain(of(&self.templates))
    }
}

/// One kind's definitions, sorted by key. That order is the same on every replica, and lets a
/// cursor stay valid while definitions come and go.
///
/// An update shares most of `by_key` with the listing before it. What takes time in proportion to
/// the size is made on first use.
pub(crate) struct Listing<D> {
    by_key: Set<Mounted<D>>,
    /// The aliases with each name. Only one that is alone is served.
    aliases: Set<Vec<Mounted<D>>>,
    /// How many entries have conditions.
    conditional: usize,
    entries: OnceLock<Vec<(String, Mounted<D>)>>,
    encoded: [OnceLock<Encoded>; Revision::ALL.len()],
}

/// Every entry's JSON with a comma after it, and where each begins and the last ends.
struct Encoded {
    json: Vec<u8>,
    bounds: Vec<usize>,
}

pub(crate) struct Page<'a> {
    /// Runs of entries' JSON, each joined by commas.
    pub(crate) runs: Vec<&'a [u8]>,
    /// The last entry's key, if more entries follow.
    pub(crate) more_after: Option<&'a str>,
}

impl<D> Default for Listing<D> {
    fn default() -> Self {
        let (by_key, aliases, conditional, entries, encoded) = Default::default();
        Self { by_key, aliases, conditional, entries, encoded }
    }
}

impl<D: Definition> Listing<D> {
    /// The same entries, for [`set`](Self::set) to change before anything reads them.
    pub(super) fn draft(&self) -> Self {
        Self {
            by_key: self.by_key.clone(),
            aliases: self.aliases.clone(),
            conditional: self.conditional,
            ..Self::default()
        }
    }

    /// Adds, replaces or removes an entry of a draft.
    pub(super) fn set(&mut self, key: String, definition: Option<Mounted<D>>) {
        let has_conditions = |d: &Mounted<D>| !Entry::new(&key, d).conditions().is_empty();
        self.conditional += usize::from(definition.as_ref().is_some_and(has_conditions));
        self.conditional -= usize::from(self.by_key.get(&key).is_some_and(has_conditions));
        self.set_alias(&key, definition.as_ref());
        match definition {
            Some(definition) => self.by_key.insert_mut(key, definition),
            None => _ = self.by_key.remove_mut(&key),
        }
    }

    /// Replaces any alias of the entry under `key` with that of `definition`.
    fn set_alias(&mut self, key: &str, definition: Option<&Mounted<D>>) {
        if let Some(name) = self.by_key.get(key).and_then(|it| it.also_served_as()).map(D::key)
            && let Some(same_name) = self.aliases.get_mut(name)
        {
            same_name.retain(|alias| alias.alias_of() != Some(key));
            if same_name.is_empty() {
                self.aliases.remove_mut(name);
            }
        }
        if let Some(alias) = definition.and_then(|it| it.alias(key)).filter(|it| it.key() != key) {
            let mut same_name = self.aliases.get(alias.key()).cloned().unwrap_or_default();
            same_name.push(alias.clone());
            self.aliases.insert_mut(alias.key().to_owned(), same_name);
        }
    }

    pub(crate) fn has_conditions(&self) -> bool {
        self.conditional > 0 || !self.aliases.is_empty()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&String, &Mounted<D>)> {
        self.by_key.iter()
    }

    /// Those that are listed, with aliases. That leaves out the tools that stand behind a search.
    pub(crate) fn entries(&self) -> &[(String, Mounted<D>)] {
        self.entries.get_or_init(|| {
            let aliases = self.aliases.keys().filter_map(|name| Some((name, self.alias(name)?)));
            let listed = (self.all().chain(aliases))
                .filter(|(_, it)| it.search().is_none() && !it.is_unlisted());
            let mut listed: Vec<_> = listed.map(|(key, it)| (key.clone(), it.clone())).collect();
            listed.sort_by(|(a, _), (b, _)| a.cmp(b));
            listed
        })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Mounted<D>> {
        self.by_key.get(key)
    }

    /// The alias that is served by this name.
    pub(crate) fn alias(&self, name: &str) -> Option<&Mounted<D>> {
        match &self.aliases.get(name)?[..] {
            [only] if !self.by_key.contains_key(name) => Some(only),
            _ => None,
        }
    }

    /// Up to `size` of the entries that the caller sees.
    pub(crate) fn page(
        &self,
        caller: &Caller<'_>,
        revision: Revision,
        after: Option<&str>,
        size: usize,
    ) -> Page<'_> {
        let entries = self.entries();
        let start = entries.partition_point(|(key, _)| Some(key.as_str()) <= after);
        let Encoded { json, bounds } = self.encoded(revision);
        let run = |from: usize, to: usize| {
            let json = &json[bounds[from]..bounds[to]];
            json.strip_suffix(b",").unwrap_or(json)
        };
        let key = |index: usize| entries[index].0.as_str();
        if caller.sees_all(self) {
            let end = start.saturating_add(size).min(entries.len());
            let more_after = (end < entries.len()).then(|| key(end - 1));
            return Page { runs: vec![run(start, end)], more_after };
        }
        let mut seen = (start..entries.len())
            .filter(|&index| caller.sees(Entry::new(key(index), &entries[index].1)));
        let page: Vec<usize> = seen.by_ref().take(size).collect();
        Page {
            runs: page.iter().map(|&index| run(index, index + 1)).collect(),
            more_after: seen.next().and(page.last()).map(|&last| key(last)),
        }
    }

    fn encoded(&self, revision: Revision) -> &Encoded {
        self.encoded[revision as usize].get_or_init(|| {
            let (mut json, mut bounds) = (Vec::new(), vec![0]);
            for (key, definition) in self.entries() {
                json.extend(definition.encode(key, revision));
                json.push(b',');
                bounds.push(json.len());
            }
            Encoded { json, bounds }
        })
    }
}
