//! A set of definitions, and changes to it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use crate::core::{
    access::scope_fault,
    definition::{Definition, Fault, Prompt, Resource, ResourceTemplate, Tool},
};

pub(super) type Set<D> = Arc<BTreeMap<String, D>>;

mod sealed {
    use super::*;

    /// The definitions of one source: a builder or a catalog. Clones share what they leave alone.
    #[derive(Clone, Debug, Default)]
    pub struct Definitions {
        pub(in crate::core::catalog) tools: Set<Tool>,
        pub(in crate::core::catalog) prompts: Set<Prompt>,
        pub(in crate::core::catalog) resources: Set<Resource>,
        pub(in crate::core::catalog) templates: Set<ResourceTemplate>,
    }

    /// Finds a kind's place in [`Definitions`].
    pub trait Stored: Sized {
        fn set(definitions: &Definitions) -> &Set<Self>;
        fn set_mut(definitions: &mut Definitions) -> &mut Set<Self>;
    }
}

pub(crate) use sealed::{Definitions, Stored};

macro_rules! stored {
    ($($kind:ty: $field:ident),+) => {
        $(impl Stored for $kind {
            fn set(definitions: &Definitions) -> &Set<Self> {
                &definitions.$field
            }

            fn set_mut(definitions: &mut Definitions) -> &mut Set<Self> {
                &mut definitions.$field
            }
        })+

        impl Definitions {
            pub(super) fn change_from(&self, before: &Self) -> RegistryChange {
                let mut change = RegistryChange::default();
                $(change.record(&before.$field, &self.$field);)+
                change
            }

            /// What is wrong with the keys that `before` did not have.
            pub(super) fn key_faults(&self, before: &Self) -> Vec<Fault> {
                [$(key_faults("", &before.$field, &self.$field)),+].concat()
            }
        }
    };
}

stored!(Tool: tools, Prompt: prompts, Resource: resources, ResourceTemplate: templates);

pub(super) fn key_faults<D: Definition>(prefix: &str, before: &Set<D>, now: &Set<D>) -> Vec<Fault> {
    let new = now.keys().filter(|key| !before.contains_key(*key));
    new.filter_map(|key| Some(Fault::new(D::NOUN, key, D::key_fault(&prefixed::<D>(prefix, key))?)))
        .collect()
}

pub(super) fn prefixed<D: Definition>(prefix: &str, key: &str) -> String {
    [if D::PREFIXED { prefix } else { "" }, key].concat()
}

type Edit = Box<dyn FnOnce(&mut Definitions) + Send + Sync>;
type Check = Box<dyn FnOnce() -> Vec<Fault> + Send + Sync>;

/// Changes to any kinds of definition, which [`Catalog::apply`](crate::Catalog::apply) makes
/// together and in order.
///
/// ```
/// use mcp_server::{Catalog, Prompt, Tool, Update};
///
/// let update = Update::new().replace_all([Tool::new("ping", || async { "pong" })]);
/// Catalog::new().apply(update.remove::<Prompt>("old"))?;
/// # Ok::<(), mcp_server::BuildError>(())
/// ```
#[derive(Default)]
#[must_use = "an update does nothing until it is applied"]
pub struct Update {
    edits: Vec<Edit>,
    checks: Vec<Check>,
}

impl Update {
    /// An update that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes these the only definitions of their kind. Two with one name are a fault.
    pub fn replace_all<D: Definition>(mut self, definitions: impl IntoIterator<Item = D>) -> Self {
        let mut set = BTreeMap::new();
        for definition in definitions {
            self.check_later(&definition);
            if let Some(twin) = set.insert(definition.key().to_owned(), definition) {
                let fault = Fault::new(D::NOUN, twin.key(), "it is defined twice; rename one");
                self.checks.push(Box::new(|| vec![fault]));
            }
        }
        self.edits.push(Box::new(|all| *D::set_mut(all) = Arc::new(set)));
        self
    }

    /// Adds a definition, in place of any with the same name or URI.
    pub fn insert<D: Definition>(mut self, definition: D) -> Self {
        self.check_later(&definition);
        self.edits.push(Box::new(|all| {
            Arc::make_mut(D::set_mut(all)).insert(definition.key().to_owned(), definition);
        }));
        self
    }

    /// Removes the definition of kind `D` with this name or URI, if there is one.
    pub fn remove<D: Definition>(mut self, key: impl Into<String>) -> Self {
        let key = key.into();
        self.edits.push(Box::new(move |all| drop(Arc::make_mut(D::set_mut(all)).remove(&key))));
        self
    }

    fn check_later<D: Definition>(&mut self, definition: &D) {
        let definition = definition.clone();
        self.checks.push(Box::new(move || {
            let fault = |message| Fault::new(D::NOUN, definition.key(), message);
            let scopes = definition.needs().scopes.iter().filter_map(|scope| scope_fault(scope));
            definition.faults().into_iter().chain(scopes).map(fault).collect()
        }));
    }

    /// Checks each definition on its own. That compiles schemas, so no lock should be held.
    pub(super) fn check(self) -> (Vec<Edit>, Vec<Fault>) {
        (self.edits, self.checks.into_iter().flat_map(|check| check()).collect())
    }

    /// Applies this update to an empty set of definitions.
    pub(crate) fn into_definitions(self) -> (Definitions, Vec<Fault>) {
        let (edits, faults) = self.check();
        let mut definitions = Definitions::default();
        edits.into_iter().for_each(|edit| edit(&mut definitions));
        (definitions, faults)
    }
}

impl fmt::Debug for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update").field("edits", &self.edits.len()).finish()
    }
}

/// What an update did, as names and URIs without any prefix.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct RegistryChange {
    /// Those that are new.
    pub added: Vec<String>,
    /// Those that are gone.
    pub removed: Vec<String>,
    /// Those that have another definition now. A clone of the old one does not count.
    pub replaced: Vec<String>,
}

impl RegistryChange {
    /// Whether nothing changed.
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty() && self.replaced.is_empty()
    }

    fn record<D: Definition>(&mut self, before: &Set<D>, now: &Set<D>) {
        if Arc::ptr_eq(before, now) {
            return;
        }
        for (key, definition) in now.iter() {
            match before.get(key) {
                None => self.added.push(key.clone()),
                Some(old) if !old.is(definition) => self.replaced.push(key.clone()),
                Some(_) => {}
            }
        }
        self.removed.extend(before.keys().filter(|key| !now.contains_key(*key)).cloned());
    }
}
