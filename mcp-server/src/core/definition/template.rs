//! Resource templates: families of resources whose URIs have variables.

use std::sync::Arc;

use mcp_protocol::{Annotations, Completion, ReadResourceResult, Revision};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{
    BuildError, Handling, HandlingWithUnknown,
    arguments::Arguments,
    completion::{Completers, CompletionRequest},
    contents::IntoResourceResult,
    from_wire,
    resource::{Watcher, name_fault, resource_methods, scheme_fault},
    sealed::Kind,
};
use crate::{
    base::ToolError,
    core::{
        ctx::Ctx,
        state::{FromCtx, sealed::Needs},
    },
    schema::{Checker, DecodedUri, Input, Mending, Specificity, UriTemplate},
    wire::{CacheHint, UnknownMembers},
};

/// Resources whose URIs fit an RFC 6570 template. Where several templates match a URI, the most
/// specific one wins.
///
/// Variables are percent-decoded, so they can hold `/` and `..`. Type one that names a file as
/// [`RelativePath`](crate::RelativePath).
///
/// ```
/// use mcp_server::ResourceTemplate;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Variables {
///     n: u32,
/// }
///
/// let squares = ResourceTemplate::new("squares://{n}", "square", |_ctx, _uri, v: Variables| {
///     async move { u64::from(v.n).pow(2).to_string() }
/// });
/// assert_eq!(squares.match_uri("squares://12").unwrap()["n"], "12");
/// ```
#[derive(Clone)]
pub struct ResourceTemplate(Arc<Inner>);

type ErasedHandler = dyn Fn(
        Ctx,
        &Checker,
        String,
        Value,
        Option<String>,
    ) -> Result<HandlingWithUnknown<ReadResourceResult>, String>
    + Send
    + Sync;
type Lister = dyn Fn(Ctx, Option<String>) -> Handling<ResourcePage> + Send + Sync;

#[derive(Clone)]
struct Inner {
    info: mcp_protocol::ResourceTemplate,
    unknown: UnknownMembers,
    is_unlisted: bool,
    watcher: Option<Arc<Watcher>>,
    needs: Needs,
    version: Option<String>,
    cache: CacheHint,
    template: Result<UriTemplate, String>,
    variables: Arguments,
    completers: Completers,
    lister: Option<Arc<Lister>>,
    handler: Arc<ErasedHandler>,
}

impl ResourceTemplate {
    /// A template whose handler takes the URI and its variables. `V` is a struct with typed
    /// fields, or a map such as `HashMap<String, String>`.
    pub fn new<F, Fut, V>(template: impl Into<String>, name: impl Into<String>, handler: F) -> Self
    where
        F: Fn(Ctx, String, V) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: IntoResourceResult> + Send + 'static,
        V: DeserializeOwned + JsonSchema,
    {
        let info = mcp_protocol::ResourceTemplate::new(template, name);
        let handler: Arc<ErasedHandler> =
            Arc::new(move |ctx, checker, uri, variables, mime_type| {
                let variables =
                    checker.decode(Some(&variables.to_string()), Mending::On, ctx.budget())?;
                let running = handler(ctx, uri.clone(), variables);
                Ok(Box::pin(async move {
                    let result = running.await.into_resource_result(&uri, mime_type.as_deref())?;
                    Ok((result, UnknownMembers::default()))
                }))
            });
        Self::from_parts::<V>(info, UnknownMembers::default(), handler)
    }

    /// Like [`Tool::from_wire`](crate::Tool::from_wire), for an entry of
    /// `resources/templates/list`. The handler takes the URI.
    ///
    /// # Errors
    ///
    /// If the entry lacks a member that a resource template must have, or has one of the wrong type.
    pub fn from_wire<F, Fut>(entry: Value, handler: F) -> Result<Self, BuildError>
    where
        F: Fn(Ctx, String) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Value, ToolError>> + Send + 'static,
    {
        let (info, unknown) = from_wire::entry::<Self, _>(entry)?;
        let handler: Arc<ErasedHandler> = Arc::new(move |ctx, _, uri, _, _| {
            let running = handler(ctx, uri);
            Ok(Box::pin(async move { from_wire::resource_result(running.await?) }))
        });
        Ok(Self::from_parts::<Map<String, Value>>(info, unknown, handler))
    }

    fn from_parts<V: JsonSchema>(
        info: mcp_protocol::ResourceTemplate,
        unknown: UnknownMembers,
        handler: Arc<ErasedHandler>,
    ) -> Self {
        let mut variables = Arguments::new(Input::derived::<V>());
        variables.allow_unknown_fields();
        Self(Arc::new(Inner {
            template: UriTemplate::parse(&info.uri_template),
            info,
            unknown,
            is_unlisted: false,
            watcher: None,
            needs: Needs::default(),
            version: None,
            cache: CacheHint::NONE,
            variables,
            completers: Completers::default(),
            lister: None,
            handler,
        }))
    }

    common_methods!(mcp_protocol::ResourceTemplate);
    resource_methods!();

    /// Lists the template's resources in `resources/list`, page by page.
    ///
    /// The handler gets `None` for the first page, and after that what the previous page gave to
    /// [`ResourcePage::next_cursor`]. That has been through the client, so check it like any input.
    /// Its first parameter is a [`Ctx`], a [`State`](crate::State) or a tuple.
    ///
    /// A variable's value must be percent-encoded in a listed URI, as it is in one that is read.
    /// [`expand_uri`](crate::expand_uri) does that.
    ///
    /// ```
    /// use std::collections::HashMap;
    /// use mcp_server::{ResourcePage, ResourceTemplate, State, protocol};
    ///
    /// struct Tables(Vec<String>);
    ///
    /// let read = |_ctx, uri, _: HashMap<String, String>| async move { format!("Rows of {uri}") };
    /// let list = |tables: State<Tables>, _cursor| async move {
    ///     let listed = |name| protocol::Resource::new(format!("db://{name}"), name);
    ///     Ok(ResourcePage::new(tables.0.iter().map(listed)))
    /// };
    /// let tables = ResourceTemplate::new("db://{table}", "table", read).list(list);
    /// ```
    #[must_use]
    pub fn list<E, F, Fut>(self, handler: F) -> Self
    where
        E: FromCtx,
        F: Fn(E, Option<String>) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<ResourcePage, ToolError>> + Send + 'static,
    {
        let lister: Arc<Lister> = Arc::new(move |ctx, cursor| {
            let running = E::from_ctx(&ctx).map(|supplied| handler(supplied, cursor));
            Box::pin(async move { running?.await })
        });
        self.requires::<E>().edit(|inner| inner.lister = Some(lister))
    }

    /// Suggests values for a variable, as a `Vec<String>` or a [`Completion`]. Enums and booleans
    /// need no handler. Its first parameter is a [`Ctx`], a [`State`](crate::State) or a tuple.
    #[must_use]
    pub fn complete<E, F, Fut, C>(self, variable: impl Into<String>, handler: F) -> Self
    where
        E: FromCtx,
        F: Fn(E, CompletionRequest) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<C, ToolError>> + Send + 'static,
        C: Into<Completion>,
    {
        self.requires::<E>().edit(|inner| inner.completers.insert(Some(variable.into()), handler))
    }

    /// Like [`complete`](Self::complete), for each variable that has no handler of its own.
    #[must_use]
    pub fn complete_others<E, F, Fut, C>(self, handler: F) -> Self
    where
        E: FromCtx,
        F: Fn(E, CompletionRequest) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<C, ToolError>> + Send + 'static,
        C: Into<Completion>,
    {
        self.requires::<E>().edit(|inner| inner.completers.insert(None, handler))
    }

    /// The decoded variables, if the URI fits the template. A value is a string, or for an exploded
    /// variable a list or map of strings. An invalid template matches nothing.
    pub fn match_uri(&self, uri: &str) -> Option<Map<String, Value>> {
        self.match_decoded(&DecodedUri::new(uri)?)
    }

    pub(crate) fn match_decoded(&self, uri: &DecodedUri) -> Option<Map<String, Value>> {
        self.0.template.as_ref().ok()?.matches(uri)
    }

    pub(crate) fn specificity(&self) -> Option<Specificity> {
        self.0.template.as_ref().ok().map(UriTemplate::specificity)
    }

    pub(crate) async fn run(
        &self,
        ctx: Ctx,
        uri: &str,
        variables: Map<String, Value>,
    ) -> Result<(ReadResourceResult, UnknownMembers), ToolError> {
        let (checker, mime_type) = (self.0.variables.checker()?, self.0.info.mime_type.clone());
        (self.0.handler)(ctx, checker, uri.to_owned(), variables.into(), mime_type)
            .map_err(|fault| ToolError::invalid_params(fault).with_data(json!({ "uri": uri })))?
            .await
    }

    pub(crate) fn has_list(&self) -> bool {
        self.0.lister.is_some()
    }

    pub(crate) fn page(&self, ctx: Ctx, cursor: Option<String>) -> Option<Handling<ResourcePage>> {
        self.0.lister.as_ref().map(|lister| lister(ctx, cursor))
    }

    pub(crate) fn completers(&self) -> (&Completers, &Value) {
        (&self.0.completers, self.0.variables.schema())
    }
}

common_impls!(ResourceTemplate as Template);

impl Kind for ResourceTemplate {
    const NOUN: &'static str = "resource template";
    const LIST: &'static str = "resourceTemplates";
    const PREFIXED: bool = false;

    fn key(&self) -> &str {
        &self.0.info.uri_template
    }

    fn faults(&self) -> Vec<String> {
        let template = match &self.0.template {
            Ok(template) => template,
            Err(fault) => return vec![fault.clone()],
        };
        let is_variable = |name: &str| template.variables().any(|variable| variable == name);
        let mut faults = self.0.variables.faults("variables");
        faults.extend(name_fault(&self.0.info.name));
        faults.extend(self.0.completers.faults(is_variable));
        for (name, _, required) in self.0.variables.properties() {
            if !is_variable(name) {
                faults.push(format!("the handler takes `{name}`, which the template lacks"));
            } else if required && template.is_optional(name) {
                faults.push(format!("a URI may leave `{name}` out; make it an `Option`"));
            }
        }
        faults
    }

    fn key_fault(template: &str) -> Option<String> {
        // A variable may supply the scheme, or the rest of it.
        let literal_start = template.split(':').next().is_some_and(|start| !start.contains('{'));
        literal_start.then(|| scheme_fault(template)).flatten()
    }

    fn encode(&self, _: &str, _: Revision) -> Vec<u8> {
        self.0.unknown.encode(&self.0.info)
    }

    fn is_unlisted(&self) -> bool {
        self.0.is_unlisted
    }
}

/// One page of a template's resources.
#[derive(Clone, Debug, Default)]
pub struct ResourcePage {
    pub(crate) resources: Vec<mcp_protocol::Resource>,
    pub(crate) next: Option<String>,
}

impl ResourcePage {
    /// The last page, unless [`next_cursor`](Self::next_cursor) says otherwise.
    pub fn new(resources: impl IntoIterator<Item = mcp_protocol::Resource>) -> Self {
        Self { resources: resources.into_iter().collect(), next: None }
    }

    /// Says where the next page begins, such as after the last id of this one.
    #[must_use]
    pub fn next_cursor(mut self, cursor: impl Into<Option<String>>) -> Self {
        self.next = cursor.into();
        self
    }
}
