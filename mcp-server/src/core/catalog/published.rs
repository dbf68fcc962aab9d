//! Merges a server's sources of definitions into the snapshot that requests read.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use super::{
    Definitions,
    listing::{Listing, Snapshot},
    update::{Edited, prefixed},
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
    /// Held from reading the snapshot to replacing it, since several catalogs may change at once.
    updating: Mutex<()>,
}

impl Published {
    pub(crate) fn new(
        states: States,
        extensions: Extensions,
        listeners: &Arc<Listeners>,
    ) -> Arc<Self> {
        let (listeners, (snapshot, updating)) = (listeners.clone(), Default::default());
        Arc::new(Self { states, extensions, listeners, snapshot, updating })
    }

    pub(crate) fn load(&self) -> Guard<Arc<Snapshot>> {
        self.snapshot.load()
    }

    /// Adds the definitions of the builder or a catalog while the server is being built. Faulty
    /// ones are published too, so that the extensions' checks see them and the build reports every
    /// fault.
    pub(crate) fn add_source(&self, prefix: &str, now: &Definitions, faults: &mut Vec<Fault>) {
        let _updating = self.updating.lock();
        let edited = Edited { before: &Definitions::default(), now, keys: &now.keys() };
        let (snapshot, _) = self.merge(prefix, edited, faults);
        self.snapshot.store(Arc::new(snapshot));
    }

    /// Publishes the changes to a source and tells the listeners, unless there is any fault.
    /// `faults` are those that were found so far.
    pub(super) fn update(
        &self,
        prefix: &str,
        edited: Edited<'_>,
        mut faults: Vec<Fault>,
    ) -> Result<(), BuildError> {
        let _updating = self.updating.lock();
        let (snapshot, changed) = self.merge(prefix, edited, &mut faults);
        faults.extend(self.extensions.check(&snapshot));
        BuildError::check(faults)?;
        self.snapshot.store(Arc::new(snapshot));
        self.listeners.lists_changed(changed);
        Ok(())
    }

    /// The snapshot that the server would have after the changes, and the lists that differ.
    fn merge(
        &self,
        prefix: &str,
        edited: Edited<'_>,
        faults: &mut Vec<Fault>,
    ) -> (Snapshot, Lists) {
        let mut merge = Merge { published: self, prefix, edited, faults };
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
    published: &'a Published,
    prefix: &'a str,
    edited: Edited<'a>,
    faults: &'a mut Vec<Fault>,
}

impl Merge<'_> {
    /// Replaces one kind's listing if the kind changed, and gives whether it did.
    fn kind<D: Definition>(&mut self, listing: &mut Arc<Listing<D>>) -> bool {
        let mut differences = self.edited.differences::<D>().peekable();
        if differences.peek().is_none() {
            return false;
        }
        self.faults.extend(self.edited.key_faults_of::<D>(self.prefix));
        let (Published { states, extensions, .. }, mut draft) = (self.published, listing.draft());
        for (key, before, now) in differences {
            let fault = |message| Fault::new(D::NOUN, key, message);
            if let Some(needs) = now.map(D::needs) {
                self.faults
                    .extend(states.lacking(needs).chain(extensions.lacking(needs)).map(fault));
            }
            let served = prefixed::<D>(self.prefix, key);
            if before.is_none() && draft.get(&served).is_some() {
                let message =
                    format!("the server already has a {} `{served}`; rename one", D::NOUN);
                self.faults.push(fault(message));
            } else {
                draft.set(served, now);
            }
        }
        *listing = Arc::new(draft);
        true
    }
}
