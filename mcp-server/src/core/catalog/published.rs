//! Merges a server's sources of definitions into the snapshot that requests read.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use super::{
    Definitions,
    listing::{Listing, Snapshot},
    update::{key_faults, prefixed},
};
use crate::{
    core::{
        definition::{BuildError, Definition, Fault},
        extension::Extensions,
        state::States,
    },
    durable::{Listeners, Lists},
};

/// The definitions that a server serves, and what each new one is checked against. Readers take no
/// lock.
pub(crate) struct Published {
    pub(crate) states: States,
    pub(crate) extensions: Extensions,
    listeners: Arc<Listeners>,
    snapshot: ArcSwap<Snapshot>,
    /// The prefix and definitions of the builder, and then of each catalog.
    sources: Mutex<Vec<(String, Definitions)>>,
}

impl Published {
    pub(crate) fn new(
        states: States,
        extensions: Extensions,
        listeners: &Arc<Listeners>,
    ) -> Arc<Self> {
        let (listeners, (snapshot, sources)) = (listeners.clone(), Default::default());
        Arc::new(Self { states, extensions, listeners, snapshot, sources })
    }

    pub(crate) fn load(&self) -> Guard<Arc<Snapshot>> {
        self.snapshot.load()
    }

    /// Adds a source while the server is being built, and gives its index. Faulty definitions are
    /// published too, so that the extensions' checks see them and the build reports every fault.
    pub(crate) fn add_source(
        &self,
        prefix: &str,
        definitions: &Definitions,
        faults: &mut Vec<Fault>,
    ) -> usize {
        let mut sources = self.sources.lock();
        let source = sources.len();
        sources.push((prefix.to_owned(), Definitions::default()));
        let (snapshot, _) = self.merge(&sources, source, definitions, faults);
        sources[source].1 = definitions.clone();
        self.snapshot.store(Arc::new(snapshot));
        source
    }

    /// Replaces a source's definitions and tells the listeners, unless there is any fault.
    /// `faults` are those that were found so far.
    pub(super) fn replace(
        &self,
        source: usize,
        next: &Definitions,
        mut faults: Vec<Fault>,
    ) -> Result<(), BuildError> {
        let mut sources = self.sources.lock();
        let (snapshot, changed) = self.merge(&sources, source, next, &mut faults);
        faults.extend(self.extensions.check(&snapshot));
        BuildError::check(faults)?;
        sources[source].1 = next.clone();
        self.snapshot.store(Arc::new(snapshot));
        self.listeners.lists_changed(changed);
        Ok(())
    }

    /// The snapshot that the server would have if `source` had `next`, and the lists that differ.
    fn merge(
        &self,
        sources: &[(String, Definitions)],
        source: usize,
        next: &Definitions,
        faults: &mut Vec<Fault>,
    ) -> (Snapshot, Lists) {
        let mut merge = Merge { published: self, sources, source, next, faults };
        let mut snapshot = Snapshot::clone(&self.snapshot.load());
        let changed = Lists {
            tools: merge.kind(&mut snapshot.tools),
            prompts: merge.kind(&mut snapshot.prompts),
            resources: merge.kind(&mut snapshot.resources) | merge.kind(&mut snapshot.templates),
        };
        (snapshot, changed)
    }
}

struct Merge<'a> {
    sources: &'a [(String, Definitions)],
    source: usize,
    next: &'a Definitions,
    published: &'a Published,
    faults: &'a mut Vec<Fault>,
}

impl Merge<'_> {
    /// Rebuilds one kind's listing if the kind changed, and gives whether it did.
    fn kind<D: Definition>(&mut self, listing: &mut Arc<Listing<D>>) -> bool {
        let (prefix, before) = &self.sources[self.source];
        let (before, now) = (D::set(before), D::set(self.next));
        if Arc::ptr_eq(before, now)
            || before.len() == now.len() && before.values().zip(now.values()).all(|(a, b)| a.is(b))
        {
            return false;
        }
        self.faults.extend(key_faults(prefix, before, now));

        let mut merged = BTreeMap::new();
        let others = self.sources.iter().enumerate().filter(|(index, _)| *index != self.source);
        for (_, (prefix, definitions)) in others {
            let entries = D::set(definitions).iter();
            merged.extend(entries.map(|(key, d)| (prefixed::<D>(prefix, key), d.clone())));
        }
        for (key, definition) in now.iter() {
            let fault = |message| Fault::new(D::NOUN, key, message);
            let (Published { states, extensions, .. }, needs) =
                (self.published, definition.needs());
            let lacking = states.lacking(needs).chain(extensions.lacking(needs));
            self.faults.extend(lacking.map(fault));
            match merged.entry(prefixed::<D>(prefix, key)) {
                Entry::Vacant(free) => drop(free.insert(definition.clone())),
                Entry::Occupied(taken) => self.faults.push(fault(format!(
                    "the server already has a {} `{}`; rename one",
                    D::NOUN,
                    taken.key()
                ))),
            }
        }
        *listing = Arc::new(Listing::new(merged));
        true
    }
}
