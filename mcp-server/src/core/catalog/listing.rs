//! A server's definitions at one moment, and their encoded lists.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use mcp_protocol::Revision;
use serde_json::{Map, Value};

use crate::{
    core::{
        access::{Caller, Entry},
        definition::{Definition, Prompt, Resource, ResourceTemplate, Tool},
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

impl Snapshot {
    /// What reads a URI, among the entries that `exists` accepts: its fixed resource, or else the
    /// most specific template that matches, and of equals the first. Gives its variables too.
    pub(crate) fn resolve<'a>(
        &'a self,
        uri: &'a str,
        exists: impl Fn(Entry<'_>) -> bool,
    ) -> Option<(Entry<'a>, Map<String, Value>)> {
        // A client's URL parser may have percent-encoded the spaces and accents of a listed URI.
        let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
        let fixed = [uri, &decoded].map(|uri| self.resources.get(uri)).into_iter().flatten();
        if let Some(entry) = fixed.map(|r| Entry::new(&r.info().uri, r)).find(|e| exists(*e)) {
            return Some((entry, Map::new()));
        }
        let decoded = DecodedUri::new(uri)?;
        let matching = self.templates.entries().iter().rev().filter_map(|(key, template)| {
            let (variables, entry) =
                (template.match_decoded(&decoded)?, Entry::new(key, template).at(uri));
            exists(entry).then(|| (template.specificity(), entry, variables))
        });
        let (_, entry, variables) = matching.max_by(|a, b| a.0.cmp(&b.0))?;
        Some((entry, variables))
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        fn of<D: Definition>(listing: &Listing<D>) -> impl Iterator<Item = Entry<'_>> {
            listing.entries.iter().map(|(key, definition)| Entry::new(key, definition))
        }
        let named = of(&self.tools).chain(of(&self.prompts));
        named.chain(of(&self.resources)).chain(of(&self.templates))
    }
}

/// One kind's definitions, sorted by key. That order is the same on every replica, and lets a
/// cursor stay valid while definitions come and go.
pub(crate) struct Listing<D> {
    entries: Vec<(String, D)>,
    has_conditions: bool,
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
        Self { entries: Vec::new(), has_conditions: false, encoded: Default::default() }
    }
}

impl<D: Definition> Listing<D> {
    pub(super) fn new(entries: BTreeMap<String, D>) -> Self {
        let has_conditions =
            entries.iter().any(|(key, d)| !Entry::new(key, d).conditions().is_empty());
        Self { entries: entries.into_iter().collect(), has_conditions, ..Self::default() }
    }

    pub(crate) fn has_conditions(&self) -> bool {
        self.has_conditions
    }

    pub(crate) fn entries(&self) -> &[(String, D)] {
        &self.entries
    }

    pub(crate) fn get(&self, key: &str) -> Option<&D> {
        let index = self.entries.binary_search_by(|(other, _)| other.as_str().cmp(key)).ok()?;
        Some(&self.entries[index].1)
    }

    /// Up to `size` of the entries that the caller sees.
    pub(crate) fn page(
        &self,
        caller: &Caller<'_>,
        revision: Revision,
        after: Option<&str>,
        size: usize,
    ) -> Page<'_> {
        let start = self.entries.partition_point(|(key, _)| Some(key.as_str()) <= after);
        let Encoded { json, bounds } = self.encoded(revision);
        let run = |from: usize, to: usize| {
            let json = &json[bounds[from]..bounds[to]];
            json.strip_suffix(b",").unwrap_or(json)
        };
        let key = |index: usize| self.entries[index].0.as_str();
        if caller.sees_all(self) {
            let end = start.saturating_add(size).min(self.entries.len());
            let more_after = (end < self.entries.len()).then(|| key(end - 1));
            return Page { runs: vec![run(start, end)], more_after };
        }
        let mut seen = (start..self.entries.len())
            .filter(|&index| caller.sees(Entry::new(key(index), &self.entries[index].1)));
        let page: Vec<usize> = seen.by_ref().take(size).collect();
        Page {
            runs: page.iter().map(|&index| run(index, index + 1)).collect(),
            more_after: seen.next().and(page.last()).map(|&last| key(last)),
        }
    }

    fn encoded(&self, revision: Revision) -> &Encoded {
        self.encoded[revision as usize].get_or_init(|| {
            let (mut json, mut bounds) = (Vec::new(), vec![0]);
            for (key, definition) in &self.entries {
                json.extend(definition.encode(key, revision));
                json.push(b',');
                bounds.push(json.len());
            }
            Encoded { json, bounds }
        })
    }
}
