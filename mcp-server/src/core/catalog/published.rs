//! Merges a server's toolsets and catalogs into the snapshot that requests read.

use std::{collections::HashSet, mem, sync::Arc};

use parking_lot::{Mutex, RwLock};

use super::{
    Definitions,
    listing::{Listing, Snapshot},
    update::{Edited, prefixed},
};
use crate::{
    core::{
        access::DefinitionRef,
        definition::{BuildError, Definition, Fault},
        extension::Extensions,
        result_budget::READ_MORE,
        toolset::{Mount, Mounted, Wanted},
    },
    durable::{Listeners, Lists},
};

const REMEMBERED_FAULTS: usize = 10_000;

/// The definitions that a server serves, and what each new one is checked against.
pub(crate) struct Published {
    pub(crate) mounts: Vec<Arc<Mount>>,
    /// Whether the server has the tool that reads the rest of a long result.
    can_read_more: bool,
    pub(crate) extensions: Extensions,
    listeners: Arc<Listeners>,
    /// Locked only to clone or replace the `Arc`, so no reader waits for an update.
    snapshot: RwLock<Arc<Snapshot>>,
    /// Held from reading the snapshot to replacing it, since several catalogs may change at once.
    updating: Mutex<()>,
    /// The faults of sources' definitions that have been logged, since each list finds them again.
    logged: Mutex<HashSet<String>>,
}

impl Published {
    pub(crate) fn new(
        mounts: Vec<Arc<Mount>>,
        can_read_more: bool,
        extensions: Extensions,
        listeners: &Arc<Listeners>,
    ) -> Arc<Self> {
        let (listeners, (snapshot, updating, logged)) = (listeners.clone(), Default::default());
        Arc::new(Self { mounts, can_read_more, extensions, listeners, snapshot, updating, logged })
    }

    pub(crate) fn load(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    /// The old snapshot is dropped without the lock, since that can drop an author's handlers.
    fn store(&self, snapshot: Snapshot) {
        let _old = mem::replace(&mut *self.snapshot.write(), Arc::new(snapshot));
    }

    /// Adds the definitions of a toolset or a catalog while the server is being built. Faulty
    /// ones are published too, so that the extensions' checks see them and the build reports every
    /// fault.
    pub(crate) fn add(&self, mount: &Arc<Mount>, now: &Definitions, faults: &mut Vec<Fault>) {
        let _updating = self.updating.lock();
        let edited = Edited { before: &Definitions::default(), now, keys: &now.keys() };
        let (snapshot, _) = self.merge(mount, edited, faults);
        self.store(snapshot);
    }

    /// Publishes the changes to a catalog and tells the listeners, unless there is any fault.
    /// `faults` are those that were found so far.
    pub(super) fn update(
        &self,
        mount: &Arc<Mount>,
        edited: Edited<'_>,
        mut faults: Vec<Fault>,
    ) -> Result<(), BuildError> {
        let _updating = self.updating.lock();
        let (snapshot, changed) = self.merge(mount, edited, &mut faults);
        faults.extend(self.extensions.check(&snapshot));
        BuildError::check(faults)?;
        self.store(snapshot);
        self.listeners.lists_changed(changed);
        Ok(())
    }

    /// Adds to one caller's snapshot what a source has of `wanted`.
    pub(crate) fn add_for_caller(
        &self,
        snapshot: &mut Snapshot,
        mount: &Arc<Mount>,
        definitions: &Definitions,
        wanted: Wanted<'_>,
    ) {
        let (tools, prompts, resources) = match wanted {
            Wanted::Tool(name) => {
                return self.add_kind(&mut snapshot.tools, mount, definitions, Chosen::One(name));
            }
            Wanted::Prompt(name) => {
                return self.add_kind(&mut snapshot.prompts, mount, definitions, Chosen::One(name));
            }
            Wanted::Resource(uri) => {
                let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
                for uri in [uri, &decoded] {
                    self.add_kind(&mut snapshot.resources, mount, definitions, Chosen::One(uri));
                }
                return self.add_kind(
                    &mut snapshot.templates,
                    mount,
                    definitions,
                    Chosen::AllQuietly,
                );
            }
            Wanted::Tools(_) => (true, false, false),
            Wanted::Prompts => (false, true, false),
            Wanted::Resources => (false, false, true),
            Wanted::All => (true, true, true),
        };
        if tools {
            self.add_kind(&mut snapshot.tools, mount, definitions, Chosen::All);
        }
        if prompts {
            self.add_kind(&mut snapshot.prompts, mount, definitions, Chosen::All);
        }
        if resources {
            self.add_kind(&mut snapshot.resources, mount, definitions, Chosen::All);
            self.add_kind(&mut snapshot.templates, mount, definitions, Chosen::All);
        }
    }

    /// Adds a source's definitions of one kind. A faulty one is left out.
    fn add_kind<D: Definition>(
        &self,
        listing: &mut Arc<Listing<D>>,
        mount: &Arc<Mount>,
        definitions: &Definitions,
        which: Chosen<'_>,
    ) {
        let (set, mut draft) = (D::set(definitions), listing.draft());
        let chosen: Vec<_> = match which {
            Chosen::One(served) => {
                let key = if D::PREFIXED { &served[mount.prefix.len()..] } else { served };
                set.get_key_value(key).into_iter().collect()
            }
            Chosen::All | Chosen::AllQuietly => set.iter().collect(),
        };
        // A listing that stays the same keeps its encoded list and its search index.
        if chosen.is_empty() {
            return;
        }
        for (key, definition) in chosen {
            let served = prefixed::<D>(&mount.prefix, key);
            let fault = (clash(&draft, mount, &served).or_else(|| D::key_fault(&served)))
                .or_else(|| self.lacking(mount, definition).next());
            match fault {
                Some(fault) if matches!(which, Chosen::All) && !definition.is_unlisted() => {
                    self.log_once(D::NOUN, &served, &fault);
                }
                Some(_) => {}
                None => draft.set(served, Some(Mounted::new(definition.clone(), mount))),
            }
        }
        *listing = Arc::new(draft);
    }

    fn log_once(&self, noun: &str, name: &str, fault: &str) {
        let mut logged = self.logged.lock();
        if logged.len() == REMEMBERED_FAULTS {
            logged.clear();
        }
        if logged.insert(format!("{name:.200} {fault:.400}")) {
            tracing::warn!(name, fault, "a caller's {noun} is left out");
        }
    }

    /// A fault for each thing that a definition needs, and does not have at this mount.
    fn lacking(&self, mount: &Mount, definition: &impl Definition) -> impl Iterator<Item = String> {
        let cuts = matches!(definition.as_any(), DefinitionRef::Tool(it) if it.may_cut_results());
        let of_budget = (cuts && !self.can_read_more).then(|| {
            format!("its `result_budget` needs the tool `{READ_MORE}`; set a budget on the server or a toolset too, which adds that")
        });
        let needs = definition.needs();
        mount.states.lacking(needs).chain(self.extensions.lacking(needs)).chain(of_budget)
    }

    /// The snapshot that the server would have after the changes, and the lists that differ.
    fn merge(
        &self,
        mount: &Arc<Mount>,
        edited: Edited<'_>,
        faults: &mut Vec<Fault>,
    ) -> (Snapshot, Lists) {
        let mut merge = Merge { published: self, mount, edited, faults };
        let mut snapshot = Snapshot::clone(&self.load());
        let changed = Lists {
            tools: merge.kind(&mut snapshot.tools),
            prompts: merge.kind(&mut snapshot.prompts),
            resources: merge.kind(&mut snapshot.resources) | merge.kind(&mut snapshot.templates),
        };
        (snapshot, changed)
    }
}

/// Which of a source's definitions of one kind a request needs. Only a list logs their faults, so
/// that calls do not repeat them.
#[derive(Clone, Copy)]
enum Chosen<'a> {
    All,
    AllQuietly,
    /// The one that is served by this name or URI.
    One(&'a str),
}

struct Merge<'a> {
    published: &'a Published,
    mount: &'a Arc<Mount>,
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
        let (mount, mut draft) = (self.mount, listing.draft());
        self.faults.extend(self.edited.key_faults_of::<D>(&mount.prefix));
        for (key, before, now) in differences {
            let fault = |message| Fault::new(D::NOUN, key, message);
            if let Some(definition) = now {
                self.faults.extend(self.published.lacking(mount, definition).map(fault));
            }
            let served = prefixed::<D>(&mount.prefix, key);
            match before.is_none().then(|| clash(&draft, mount, &served)).flatten() {
                Some(message) => self.faults.push(fault(message)),
                None => draft.set(served, now.map(|it| Mounted::new(it.clone(), mount))),
            }
        }
        *listing = Arc::new(draft);
        true
    }
}

/// The fault, if the listing has a definition that is served by this name already.
fn clash<D: Definition>(listing: &Listing<D>, mount: &Mount, served: &str) -> Option<String> {
    let (first, noun) = (listing.get(served)?.mount(), D::NOUN);
    Some(if first.names.is_empty() && mount.names.is_empty() {
        format!("the server already has a {noun} `{served}`; rename one")
    } else {
        let advice = if D::PREFIXED {
            "rename one, or set a prefix"
        } else {
            "change one URI, since those take no prefix"
        };
        match first.index == mount.index && !mount.sources.is_empty() {
            true => format!("{mount} gets a {noun} `{served}` twice; {advice}"),
            false => format!("{first} and {mount} both have a {noun} `{served}`; {advice}"),
        }
    })
}
