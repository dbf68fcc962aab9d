//! Definitions that change while the server runs.

mod listing;
mod published;
mod update;

use std::{
    collections::BTreeSet,
    fmt,
    marker::PhantomData,
    sync::{Arc, Weak},
};

pub use listing::DefinitionsSnapshot;
pub(crate) use listing::{Listing, Reader, Snapshot};
use parking_lot::Mutex;
pub(crate) use published::Published;
use update::Edited;
pub(crate) use update::{Definitions, Stored};
pub use update::{RegistryChange, Update};

use super::{
    definition::{BuildError, Definition, Fault, Prompt, Resource, ResourceTemplate, Tool},
    toolset::Mount,
};

/// A cloneable handle to definitions that change while the server runs.
///
/// Mount it with [`ServerBuilder::catalog`](crate::ServerBuilder::catalog) or
/// [`Toolset::catalog`](crate::Toolset::catalog). An update is all or
/// nothing, and sends one `list_changed` for each kind that it changed. A call that was accepted
/// finishes on the definition that it was checked against.
///
/// A catalog belongs to one server, and each replica loads its own. An update takes time in
/// proportion to the number of its changes. The next list of a kind that changed is encoded anew,
/// and an extension that [checks](crate::Extension::check) definitions is given all of them for
/// each update.
///
/// ```
/// use mcp_server::{Catalog, Server, Tool};
///
/// let catalog = Catalog::new();
/// let server = Server::builder("live", "1.0.0").catalog(&catalog).build()?;
///
/// let change = catalog.tools().replace_all([Tool::new("ping", || async { "pong" })])?;
/// assert_eq!(change.added, ["ping"]);
/// # Ok::<(), mcp_server::BuildError>(())
/// ```
#[derive(Clone, Default)]
pub struct Catalog(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    definitions: Definitions,
    /// The server that mounted it, and the index of its mount there.
    mount: Option<(Weak<Published>, usize)>,
}

impl Catalog {
    /// An empty catalog.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its tools, by name.
    pub fn tools(&self) -> Registry<Tool> {
        Registry(self.clone(), PhantomData)
    }

    /// Its prompts, by name.
    pub fn prompts(&self) -> Registry<Prompt> {
        Registry(self.clone(), PhantomData)
    }

    /// Its resources, by URI.
    pub fn resources(&self) -> Registry<Resource> {
        Registry(self.clone(), PhantomData)
    }

    /// Its resource templates, by URI template.
    pub fn templates(&self) -> Registry<ResourceTemplate> {
        Registry(self.clone(), PhantomData)
    }

    /// Makes all of an update's changes at once, or on any fault none of them.
    pub fn apply(&self, update: Update) -> Result<RegistryChange, BuildError> {
        let (edits, mut faults) = update.check();
        let mut contents = self.0.lock();
        let (mut next, mut keys) = (contents.definitions.clone(), BTreeSet::new());
        edits.into_iter().for_each(|edit| edit(&mut next, &mut keys));
        let edited = Edited { before: &contents.definitions, now: &next, keys: &keys };
        let mount = contents.mount.as_ref();
        match mount.and_then(|(server, index)| Some((server.upgrade()?, *index))) {
            Some((server, index)) => server.update(&server.mounts[index], edited, faults)?,
            None => {
                faults.extend(edited.key_faults());
                BuildError::check(faults)?;
            }
        }
        let change = edited.change();
        let previous = std::mem::replace(&mut contents.definitions, next);
        // Unlocks first: dropping a handler runs its author's code, which may use this catalog.
        drop(contents);
        drop(previous);
        Ok(change)
    }

    pub(crate) fn definitions(&self) -> Definitions {
        self.0.lock().definitions.clone()
    }

    /// Adds it to a server that is being built.
    pub(crate) fn mount(
        &self,
        server: &Arc<Published>,
        mount: &Arc<Mount>,
        faults: &mut Vec<Fault>,
    ) {
        let mut contents = self.0.lock();
        // A catalog is free again once its server is gone, or failed to build.
        if contents.mount.as_ref().is_some_and(|(server, _)| server.strong_count() > 0) {
            let message = format!("the one with prefix `{}` is mounted already", mount.prefix);
            return faults.push(Fault::new("setting", "catalog", message));
        }
        server.add(mount, &contents.definitions, faults);
        contents.mount = Some((Arc::downgrade(server), mount.index));
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").finish_non_exhaustive()
    }
}

/// One kind of definition in a [`Catalog`]. Each change is a short form of [`Catalog::apply`].
#[derive(Clone, Debug)]
pub struct Registry<D>(Catalog, PhantomData<D>);

impl<D: Definition> Registry<D> {
    /// Makes these the only definitions of their kind.
    pub fn replace_all(
        &self,
        definitions: impl IntoIterator<Item = D>,
    ) -> Result<RegistryChange, BuildError> {
        self.0.apply(Update::new().replace_all(definitions))
    }

    /// Adds a definition, in place of any in this catalog with the same name or URI.
    pub fn insert(&self, definition: D) -> Result<RegistryChange, BuildError> {
        self.0.apply(Update::new().insert(definition))
    }

    /// Removes the definition with this name or URI, if there is one. It fails only if an
    /// extension needs it, as when a tool links to an app.
    pub fn remove(&self, key: &str) -> Result<RegistryChange, BuildError> {
        self.0.apply(Update::new().remove::<D>(key))
    }

    /// The definitions, in the order of their names or URIs.
    pub fn list(&self) -> Vec<D> {
        D::set(&self.0.0.lock().definitions).values().cloned().collect()
    }
}
