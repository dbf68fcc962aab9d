//! Resources with a fixed URI.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use mcp_protocol::{Annotations, ReadResourceResult, Revision};
use serde_json::Value;

use super::{
    BuildError, Handling, HandlingWithUnknown, contents::IntoResourceResult, from_wire,
    sealed::Kind,
};
use crate::{
    base::ToolError,
    core::{ctx::Ctx, state::sealed::Needs},
    wire::{CacheHint, UnknownMembers},
};

/// Something with one URI that a client can read.
///
/// ```
/// use mcp_server::Resource;
///
/// let readme = Resource::new("docs://readme", "readme", |_ctx| async { "# Hello" })
///     .mime_type("text/markdown");
/// ```
#[derive(Clone)]
pub struct Resource(Arc<Inner>);

type ErasedHandler =
    dyn Fn(Ctx, String, Option<String>) -> HandlingWithUnknown<ReadResourceResult> + Send + Sync;

/// An item for each change to a resource's contents.
pub(crate) type Updates = BoxStream<'static, ()>;
pub(crate) type Watcher = dyn Fn(Ctx, String) -> Handling<Updates> + Send + Sync;

#[derive(Clone)]
struct Inner {
    info: mcp_protocol::Resource,
    unknown: UnknownMembers,
    is_unlisted: bool,
    watcher: Option<Arc<Watcher>>,
    needs: Needs,
    version: Option<String>,
    cache: CacheHint,
    handler: Arc<ErasedHandler>,
}

/// The setters that resources and templates share.
macro_rules! resource_methods {
    () => {
        /// Sets the MIME type, in the list and for contents that name none.
        #[must_use]
        pub fn mime_type(self, mime_type: impl Into<String>) -> Self {
            self.edit(|inner| inner.info.mime_type = Some(mime_type.into()))
        }

        /// Sets hints on audience and importance.
        #[must_use]
        pub fn annotations(self, annotations: Annotations) -> Self {
            self.edit(|inner| inner.info.annotations = Some(annotations))
        }

        /// Lets clients reuse the contents. By default they are never fresh, and private.
        #[must_use]
        pub fn cache(self, hint: CacheHint) -> Self {
            self.edit(|inner| inner.cache = hint)
        }

        /// How clients may reuse the contents.
        pub fn cache_hint(&self) -> CacheHint {
            self.0.cache
        }

        /// Leaves it out of its list. A client that knows a URI can still read it.
        #[must_use]
        pub fn unlisted(self) -> Self {
            self.edit(|inner| inner.is_unlisted = true)
        }

        /// Tells subscribers of changes that happen elsewhere, with no need to watch what nobody
        /// wants. `watcher` runs for each subscriber, with the URI. Each item of its stream is an
        /// update for that subscriber alone, and the stream is dropped with the subscription.
        ///
        /// The subscription is acknowledged once the stream is there, or after
        /// [`Limits::source_time`](crate::Limits::source_time). An error is logged. After
        /// one, or the end of the stream, `watcher` runs again 5 s later.
        #[must_use]
        pub fn watch<F, Fut, S>(self, watcher: F) -> Self
        where
            F: Fn(Ctx, String) -> Fut + Send + Sync + 'static,
            Fut: Future<Output = Result<S, ToolError>> + Send + 'static,
            S: futures_util::Stream<Item = ()> + Send + 'static,
        {
            let watcher: Arc<Watcher> = Arc::new(move |ctx, uri| {
                let beginning = watcher(ctx, uri);
                Box::pin(async move { Ok(futures_util::StreamExt::boxed(beginning.await?)) })
            });
            self.edit(|inner| inner.watcher = Some(watcher))
        }

        pub(crate) fn watcher(&self) -> Option<&Watcher> {
            self.0.watcher.as_deref()
        }
    };
}
pub(super) use resource_methods;

impl Resource {
    /// A resource that is read by calling `handler`.
    pub fn new<F, Fut>(uri: impl Into<String>, name: impl Into<String>, handler: F) -> Self
    where
        F: Fn(Ctx) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: IntoResourceResult> + Send + 'static,
    {
        let handler: Arc<ErasedHandler> = Arc::new(move |ctx, uri, mime_type| {
            let running = handler(ctx);
            Box::pin(async move {
                let result = running.await.into_resource_result(&uri, mime_type.as_deref())?;
                Ok((result, UnknownMembers::default()))
            })
        });
        Self::from_parts(mcp_protocol::Resource::new(uri, name), UnknownMembers::default(), handler)
    }

    /// Like [`Tool::from_wire`](crate::Tool::from_wire), for an entry of `resources/list`. The
    /// handler takes the URI.
    ///
    /// # Errors
    ///
    /// If the entry lacks a member that a resource must have, or has one of the wrong type.
    pub fn from_wire<F, Fut>(entry: Value, handler: F) -> Result<Self, BuildError>
    where
        F: Fn(Ctx, String) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Value, ToolError>> + Send + 'static,
    {
        let (info, unknown) = from_wire::entry::<Self, _>(entry)?;
        let handler: Arc<ErasedHandler> = Arc::new(move |ctx, uri, _| {
            let running = handler(ctx, uri);
            Box::pin(async move { from_wire::resource_result(running.await?) })
        });
        Ok(Self::from_parts(info, unknown, handler))
    }

    fn from_parts(
        info: mcp_protocol::Resource,
        unknown: UnknownMembers,
        handler: Arc<ErasedHandler>,
    ) -> Self {
        let ((is_unlisted, watcher, needs, version), cache) = (Default::default(), CacheHint::NONE);
        Self(Arc::new(Inner {
            info,
            unknown,
            is_unlisted,
            watcher,
            needs,
            version,
            cache,
            handler,
        }))
    }

    common_methods!(mcp_protocol::Resource);
    resource_methods!();

    /// Sets the size of the contents in bytes.
    #[must_use]
    pub fn size(self, size: u64) -> Self {
        self.edit(|inner| inner.info.size = Some(size))
    }

    pub(crate) fn run(&self, ctx: Ctx) -> HandlingWithUnknown<ReadResourceResult> {
        (self.0.handler)(ctx, self.0.info.uri.clone(), self.0.info.mime_type.clone())
    }
}

common_impls!(Resource as Resource);

impl Kind for Resource {
    const NOUN: &'static str = "resource";
    const LIST: &'static str = "resources";
    const PREFIXED: bool = false;

    fn key(&self) -> &str {
        &self.0.info.uri
    }

    fn faults(&self) -> Vec<String> {
        name_fault(&self.0.info.name).into_iter().collect()
    }

    fn key_fault(uri: &str) -> Option<String> {
        if uri.contains(['{', '}']) {
            return Some("a URI with variables needs a `ResourceTemplate`".into());
        }
        scheme_fault(uri)
    }

    fn encode(&self, _: &str, _: Revision) -> Vec<u8> {
        self.0.unknown.encode(&self.0.info)
    }

    fn is_unlisted(&self) -> bool {
        self.0.is_unlisted
    }
}

pub(super) fn name_fault(name: &str) -> Option<String> {
    name.trim().is_empty().then(|| "its name is empty".into())
}

pub(super) fn scheme_fault(uri: &str) -> Option<String> {
    // Many clients put a scheme in lower case before they read, and would then find nothing.
    let valid = uri.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_lowercase())
            && scheme.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '+' | '-' | '.'))
    });
    (!valid).then(|| "a URI begins with a scheme in lower case, such as `notes:`".into())
}
