//! A set of upstreams that is served as one toolset.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use futures_util::{FutureExt, future::join_all};
use mcp_client::{Error, ErrorKind, Outcome, ServerInfo};
use mcp_server::{Catalog, Ctx, Extension, Toolset};
use parking_lot::RwLock;

use crate::{
    InvalidName, Upstream,
    instance::{Askers, Instance, Instances, ServerSlot},
    name, skills, unlisted,
};

/// Upstreams that are served as one toolset, and that can change while the server runs. Of two
/// definitions with one name or URI, that of the earlier upstream is served. Clones are handles to
/// the same set.
///
/// ```no_run
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// use mcp_client::Endpoint;
/// use mcp_gateway::{Upstream, Upstreams};
/// use mcp_server::{Server, apps::Apps};
///
/// let upstreams = Upstreams::new();
/// upstreams.insert(Upstream::new("notes", Endpoint::url("http://localhost:3000/mcp")).prefix("notes_"))?;
/// let server = Server::builder("hub", "1.0.0")
///     .mount(upstreams.toolset("upstreams"))
///     .extension(upstreams.skills())
///     .extension(Apps::new())
///     .build()?;
/// // Serve it, and then:
/// upstreams.close().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Upstreams(Arc<Set>);

struct Set {
    members: RwLock<Vec<Arc<Instances>>>,
    server: Arc<ServerSlot>,
    askers: Arc<Askers>,
    /// Reads the URIs that no member lists.
    unlisted: Catalog,
}

impl Default for Upstreams {
    fn default() -> Self {
        Self::new()
    }
}

impl Upstreams {
    /// An empty set.
    pub fn new() -> Self {
        Self(Arc::new_cyclic(|set: &Weak<Set>| {
            let (members, server, askers) = Default::default();
            let set = set.clone();
            let unlisted = unlisted::catalog(move || set.upgrade().map(Self));
            Set { members, server, askers, unlisted }
        }))
    }

    /// Adds an upstream, in the place of any with the same name. Inside a runtime this starts it,
    /// unless it is [lazy](Upstream::lazy). One that is replaced is closed once its calls have ended,
    /// including those that wait for a user's answer.
    ///
    /// # Errors
    ///
    /// If its [name](Upstream::new) is not valid. The set then stays as it was.
    pub fn insert(&self, upstream: Upstream) -> Result<(), InvalidName> {
        self.put(self.instances_of(upstream)?);
        Ok(())
    }

    /// Like [`insert`](Self::insert), but it first starts a shared upstream and waits for its lists.
    /// It is safe to cancel.
    ///
    /// # Errors
    ///
    /// If its name is not valid, or it fails to start or to list within its
    /// [`start_time`](Upstream::start_time). The set then stays as it was.
    pub async fn insert_when_started(&self, upstream: Upstream) -> Result<(), Error> {
        let invalid = |cause| Error::new(ErrorKind::Invalid, Outcome::NeverSent, cause);
        let new = self.instances_of(upstream).map_err(invalid)?;
        new.come_up().await?;
        self.put(new);
        Ok(())
    }

    fn instances_of(&self, upstream: Upstream) -> Result<Instances, InvalidName> {
        name::check(&upstream.name)?;
        Ok(Instances::new(upstream, self.0.server.clone(), Arc::downgrade(&self.0.askers)))
    }

    fn put(&self, new: Instances) {
        let mut members = self.0.members.write();
        match members.iter_mut().find(|it| it.upstream().name == new.upstream().name) {
            Some(old) => *old = new.into(),
            None => members.push(new.into()),
        }
        drop(members);
        self.0.server.tell_of_change();
    }

    /// Removes an upstream. It is closed once the requests that it is serving have ended. Gives
    /// whether the set had one of this name.
    pub fn remove(&self, name: &str) -> bool {
        let removed =
            self.0.members.write().extract_if(.., |it| it.upstream().name == name).count();
        self.0.askers.remove(name);
        self.0.server.tell_of_change();
        removed > 0
    }

    /// The definitions of all of them, for one server to [mount](mcp_server::ServerBuilder::mount).
    pub fn toolset(&self, name: impl Into<String>) -> Toolset {
        let this = self.clone();
        Toolset::new(name).source_by_name(move |ctx, name| this.catalogs(ctx, name).map(Ok))
    }

    /// What [`toolset`](Self::toolset) gives to [`Toolset::source_by_name`], for a source of your
    /// own that does something before or after. Pass on the `name` that the source gets: that of the
    /// tool or prompt which the request is for. Upstreams whose prefix it lacks are left out.
    pub fn catalogs(
        &self,
        ctx: Ctx,
        name: Option<&str>,
    ) -> impl Future<Output = Vec<Catalog>> + Send + use<> {
        self.0.server.note(ctx.server());
        let mut members = self.members();
        members.retain(|it| name.is_none_or(|name| name.starts_with(&it.upstream().prefix)));
        // Nothing is started for a caller who may not use it.
        members.retain(|it| it.upstream().is_shared() || it.upstream().admits(&ctx));
        let unlisted = name.is_none().then(|| self.0.unlisted.clone());
        async move {
            let instances = start_for(&members, &ctx);
            join_all(instances.iter().map(|it| async {
                if unlisted.is_some() {
                    tokio::join!(it.started(), Box::pin(it.catch_up()));
                } else {
                    it.started().await;
                }
            }))
            .await;
            instances.iter().map(|it| it.lists.catalog.clone()).chain(unlisted).collect()
        }
    }

    /// The Skills extension, with the skills of all of them. An upstream's own
    /// [scopes](Upstream::scopes) apply to it. Those of the toolset, and its filters, apply only to
    /// reading the skills' files.
    pub fn skills(&self) -> Extension {
        skills::extension(self)
    }

    /// Waits for the shared upstreams that are starting, each for its
    /// [`start_time`](Upstream::start_time). Gives the name of each that has started, and what it
    /// says of itself.
    pub async fn started(&self) -> Vec<(String, ServerInfo)> {
        let shared: Vec<_> = self.members().iter().filter_map(|it| it.shared()).collect();
        join_all(shared.iter().map(|it| it.started())).await;
        let described = |it: &Arc<Instance>| Some((it.upstream.name.clone(), it.lists.server()?));
        shared.iter().filter_map(described).collect()
    }

    /// Removes them all, and waits until their processes have ended. Calls under way fail.
    pub async fn close(&self) {
        let members = std::mem::take(&mut *self.0.members.write());
        let askers = self.0.askers.take_all();
        tokio::join!(
            join_all(members.iter().map(|it| it.close())),
            join_all(askers.iter().map(|it| it.close())),
        );
    }

    /// The instances whose scopes this caller holds.
    pub(crate) async fn open_to(&self, ctx: &Ctx) -> Vec<Arc<Instance>> {
        let mut members = self.members();
        members.retain(|it| it.upstream().admits(ctx));
        let instances = start_for(&members, ctx);
        join_all(instances.iter().map(|it| it.started())).await;
        instances
    }

    fn members(&self) -> Vec<Arc<Instances>> {
        self.0.members.read().clone()
    }
}

/// The caller's instance of each member.
fn start_for(members: &[Arc<Instances>], ctx: &Ctx) -> Vec<Arc<Instance>> {
    members.iter().map(|it| it.start_for(ctx)).collect()
}

impl fmt::Debug for Upstreams {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members().iter().map(|it| it.upstream())).finish()
    }
}
