//! The methods that extensions add.

use std::{fmt, sync::Arc};

use mcp_protocol::JsonObject;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Handling, sealed::Common};
use crate::{
    base::{ToolError, invalid_params},
    core::{
        access::DefinitionRef,
        ctx::Ctx,
        state::{FromCtx, sealed::Needs},
    },
    wire::CacheHint,
};

/// A request that an [`Extension`](crate::Extension) serves.
///
/// Filters, scopes, middleware and limits apply to it as to a tool. Its errors are JSON-RPC errors,
/// as a prompt's are. It cannot ask questions, since the protocol gives it no rounds.
#[derive(Clone)]
pub struct Method(Arc<Inner>);

type ErasedHandler = dyn Fn(Ctx, &str) -> Result<Handling<JsonObject>, ToolError> + Send + Sync;

#[derive(Clone)]
struct Inner {
    name: String,
    needs: Needs,
    cache: Option<CacheHint>,
    handler: Arc<ErasedHandler>,
}

impl Method {
    /// A method whose `params`, apart from `_meta`, are a `P`, or `()` for none. The result is a
    /// struct or map, or `()`. It may have the members `_meta`, `ttlMs` and `cacheScope`, and is
    /// always of the type `complete`.
    pub fn new<F, Fut, P, R>(name: impl Into<String>, handler: F) -> Self
    where
        F: Fn(Ctx, P) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R, ToolError>> + Send + 'static,
        P: DeserializeOwned,
        R: Serialize,
    {
        let handler: Arc<ErasedHandler> = Arc::new(move |ctx, params| {
            ctx.budget()
                .check_tree(&[params])
                .map_err(|why| ToolError::invalid_params(format_args!("`params` have {why}")))?;
            let input = &mut serde_json::Deserializer::from_str(params);
            let decoded = serde_path_to_error::deserialize(input).or_else(|error| {
                // `()` decodes only from `null`.
                serde_json::from_str("null").ok().filter(|_| params == "{}").ok_or(error)
            });
            let running = handler(ctx, decoded.map_err(invalid_params)?);
            Ok(Box::pin(async move {
                match serde_json::to_value(running.await?)? {
                    Value::Object(result) => Ok(result),
                    Value::Null => Ok(JsonObject::new()),
                    _ => Err(ToolError::misuse("A method's result must be an object")),
                }
            }))
        });
        Self(Arc::new(Inner { name: name.into(), needs: Needs::default(), cache: None, handler }))
    }

    /// What requests call it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Requires all of these scopes of a caller.
    #[must_use]
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        Arc::make_mut(&mut self.0).needs.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Declares a [`State`](crate::State) that the handler takes from its [`Ctx`], so that the
    /// build fails if nobody provides it.
    #[must_use]
    pub fn requires<E: FromCtx>(mut self) -> Self {
        E::declare(&mut Arc::make_mut(&mut self.0).needs);
        self
    }

    /// Gives its results `ttlMs` and `cacheScope`, in the revisions that have them.
    #[must_use]
    pub fn cache(mut self, hint: CacheHint) -> Self {
        Arc::make_mut(&mut self.0).cache = Some(hint);
        self
    }

    pub(crate) fn cache_hint(&self) -> Option<CacheHint> {
        self.0.cache
    }

    pub(crate) async fn run(&self, ctx: Ctx, params: &str) -> Result<JsonObject, ToolError> {
        (self.0.handler)(ctx, params)?.await
    }
}

impl Common for Method {
    fn needs(&self) -> &Needs {
        &self.0.needs
    }

    fn handler_version(&self) -> Option<&str> {
        None
    }

    fn as_any(&self) -> DefinitionRef<'_> {
        DefinitionRef::Method(self)
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Method").field("name", &self.0.name).finish_non_exhaustive()
    }
}
