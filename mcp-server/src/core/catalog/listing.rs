//! A server's definitions at one moment, and their encoded lists.

use std::sync::{Arc, OnceLock};

use mcp_protocol::Revision;
use serde_json::{Map, Value};

use super::update::Set;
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
            listing.by_key.iter().map(|(key, definition)| Entry::new(key, definition))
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
    by_key: Set<D>,
    /// How many entries have conditions.
    conditional: usize,
    entries: OnceLock<Vec<(String, D)>>,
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
        let (by_key, conditional, entries, encoded) = Default::default();
        Self { by_key, conditional, entries, encoded }
    }
}

impl<D: Definition> Listing<D> {
    /// The same entries, for [`set`](Self::set) to change before anything reads them.
    pub(super) fn draft(&self) -> Self {
        Self { by_key: self.by_key.clone(), conditional: self.conditional, ..Self::default() }
    }

    /// Adds, replaces or removes an entry of a draft.
    pub(super) fn set(&mut self, key: String, definition: Option<&D>) {
        let has_conditions = |d: &D| !Entry::new(&key, d).conditions().is_empty();
        self.conditional += usize::from(definition.is_some_and(has_conditions));
        self.conditional -= usize::from(self.by_key.get(&key).is_some_and(has_conditions));
        match definition {
            Some(definition) => self.by_key.insert_mut(key, definition.clone()),
            None => _ = self.by_key.remove_mut(&key),
        }
    }

    pub(crate) fn has_conditions(&self) -> bool {
        self.conditional > 0
    }

    pub(crate) fn entries(&self) -> &[(String, D)] {
        self.entries
            .get_or_init(|| self.by_key.iter().map(|(key, d)| (key.clone(), d.clone())).collect())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&D> {
        self.by_key.get(key)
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
