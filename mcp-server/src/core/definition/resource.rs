//! Resources with a fixed URI.

use std::sync::Arc;

use mcp_protocol::{Annotations, ReadResourceResult, Revision};

use super::{Handling, contents::IntoResourceResult, sealed::Kind};
use crate::{
    base::json,
    core::{ctx::Ctx, state::sealed::Needs},
    wire::CacheHint,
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
    dyn Fn(Ctx, String, Option<String>) -> Handling<ReadResourceResult> + Send + Sync;

#[derive(Clone)]
struct Inner {
    info: mcp_protocol::Resource,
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
        Self(Arc::new(Inner {
            info: mcp_protocol::Resource::new(uri, name),
            needs: Needs::default(),
            version: None,
            cache: CacheHint::NONE,
            handler: Arc::new(move |ctx, uri, mime_type| {
                let running = handler(ctx);
                Box::pin(
                    async move { running.await.into_resource_result(&uri, mime_type.as_deref()) },
                )
            }),
        }))
    }

    common_methods!(mcp_protocol::Resource);
    resource_methods!();

    /// Sets the size of the contents in bytes.
    #[must_use]
    pub fn size(self, size: u64) -> Self {
        self.edit(|inner| inner.info.size = Some(size))
    }

    pub(crate) fn run(&self, ctx: Ctx) -> Handling<ReadResourceResult> {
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
        json::encode(&self.0.info)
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
