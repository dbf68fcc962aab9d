//! Tools.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use mcp_protocol::{Lower, Revision, ToolAnnotations, keel_key};
use serde_json::Value;

use super::{
    BuildError, arguments::Arguments, erased::ErasedHandler, from_wire, handler::ToolHandler,
    output::IntoToolResult, sealed::Kind, task::TaskOptions,
};
use crate::{
    base::{ToolError, warn},
    core::{ctx::Ctx, result_budget::budget_fault, state::sealed::Needs},
    schema::{Checker, HeaderParam, Input, NAME_RULE, OutputSchema, pattern_warnings},
    wire::{ToolOutput, UnknownMembers},
};

/// Something that a model can call.
///
/// ```
/// use mcp_server::{Tool, UserErr};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Args {
///     /// A number in hexadecimal.
///     hex: String,
/// }
///
/// let tool = Tool::new("decimal", |args: Args| async move {
///     u64::from_str_radix(&args.hex, 16).user_err()
/// })
/// .description("Converts hexadecimal to decimal.")
/// .read_only(true);
/// assert_eq!(tool.info().input_schema["required"][0], "hex");
/// ```
#[derive(Clone)]
pub struct Tool(Arc<Inner>);

pub(crate) type Condition = dyn Fn(&Ctx) -> bool + Send + Sync;

#[derive(Clone)]
struct Inner {
    info: mcp_protocol::Tool,
    unknown: UnknownMembers,
    alias: Option<Tool>,
    needs: Needs,
    version: Option<String>,
    task: Option<TaskOptions>,
    arguments: Arguments,
    /// The check of results against the output schema. `None` if no result could fail it.
    output: Option<Arc<Result<OutputSchema, Vec<String>>>>,
    /// The check of a result that the handler's type does not vouch for, as one from middleware.
    any_output: Arc<OnceLock<Option<OutputSchema>>>,
    handler: ErasedHandler,
    conditions: Vec<Arc<Condition>>,
    timeout: Option<Duration>,
    result_budget: Option<usize>,
    is_always_listed: bool,
    /// It is one of the two tools that call what a search has found.
    #[cfg(feature = "search")]
    calls_found_tools: bool,
}

impl Tool {
    /// A tool whose schemas come from the handler's types. Arguments that do not fit never reach
    /// the handler.
    pub fn new<Shape, H: ToolHandler<Shape>>(name: impl Into<String>, handler: H) -> Self {
        Self::from_parts(
            name.into(),
            Input::derived::<H::Arguments>(),
            ErasedHandler::typed(handler),
        )
    }

    /// A tool whose input schema is known only at run time. The schema is sent untouched, and
    /// enforced before the handler runs. It lets unknown fields through, unless it has
    /// `"additionalProperties": false`. [`Portable`](crate::Portable) prepares one from elsewhere.
    pub fn with_schema<F, Fut>(name: impl Into<String>, schema: Value, handler: F) -> Self
    where
        F: Fn(Ctx, Value) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: IntoToolResult> + Send + 'static,
    {
        Self::from_parts(name.into(), Input::written(schema), ErasedHandler::of_json(handler))
    }

    /// A tool that another server describes, from its entry in `tools/list`. The handler takes the
    /// arguments, and gives the result as that server sent it. Members that Keel does not know pass
    /// through in both. Neither schema is enforced, since that server does so.
    ///
    /// ```
    /// use serde_json::json;
    ///
    /// let entry = json!({"name": "echo", "inputSchema": {"type": "object"}, "x-cost": 3});
    /// let tool = mcp_server::Tool::from_wire(entry, |_ctx, arguments| async move {
    ///     Ok(json!({"content": [{"type": "text", "text": arguments.to_string()}]}))
    /// })?;
    /// # Ok::<(), mcp_server::BuildError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the entry lacks a member that a tool must have, or has one of the wrong type.
    pub fn from_wire<F, Fut>(entry: Value, handler: F) -> Result<Self, BuildError>
    where
        F: Fn(Ctx, Value) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Value, ToolError>> + Send + 'static,
    {
        let (info, unknown) = from_wire::entry::<Self, mcp_protocol::Tool>(entry)?;
        let handler = move |ctx: Ctx, arguments: Value| {
            let running = handler(ctx, arguments);
            async move { from_wire::tool_result(running.await?) }
        };
        let input = Input::unenforced(info.input_schema.clone());
        let tool = Self::from_parts(info.name.clone(), input, ErasedHandler::of_json(handler));
        Ok(tool.edit(|inner| (inner.info, inner.unknown) = (info, unknown)))
    }

    /// Has a tool [from the wire](Self::from_wire) mend and check its arguments, as any other does.
    #[must_use]
    pub fn mend_arguments(self) -> Self {
        self.edit(|inner| inner.arguments.enforce())
    }

    /// Lists `alias` too, under its own name with no prefix, for callers who know no prefix, such
    /// as the page of an [app](crate::apps). A call of it is a call of this tool, and filters and
    /// middleware see only this tool's name. The alias is left out if a tool or another alias has
    /// its name.
    #[must_use]
    pub fn alias(self, alias: Self) -> Self {
        self.edit(|inner| inner.alias = Some(alias))
    }

    fn from_parts(name: String, input: Input, handler: ErasedHandler) -> Self {
        let mut info = mcp_protocol::Tool::new(name, input.schema().clone());
        info.output_schema = (handler.output_schema)();
        let mut needs = Needs::default();
        (handler.declare)(&mut needs);
        let arguments = Arguments::new(input);
        let output =
            info.output_schema.as_ref().and_then(OutputSchema::derived).map(Ok).map(Arc::new);
        Self(Arc::new(Inner {
            info,
            unknown: UnknownMembers::default(),
            alias: None,
            needs,
            version: None,
            task: None,
            arguments,
            output,
            any_output: Arc::default(),
            handler,
            conditions: Vec::new(),
            timeout: None,
            result_budget: None,
            is_always_listed: false,
            #[cfg(feature = "search")]
            calls_found_tools: false,
        }))
    }

    common_methods!(mcp_protocol::Tool);

    /// Declares the shape of the structured content, in place of any derived schema. A result
    /// that does not fit it becomes an error.
    #[must_use]
    pub fn output_schema(self, schema: Value) -> Self {
        self.edit(|inner| {
            inner.output = Some(Arc::new(OutputSchema::written(&schema)));
            inner.any_output = Arc::default();
            inner.info.output_schema = Some(schema);
        })
    }

    /// Ignores arguments that the handler's types do not name. By default they are refused, since
    /// ignoring a misspelt `dry_run` would run the real thing.
    #[must_use]
    pub fn allow_unknown_fields(self) -> Self {
        self.edit(|inner| {
            inner.arguments.allow_unknown_fields();
            inner.info.input_schema = inner.arguments.schema().clone();
        })
    }

    /// Tells clients that they may send a call again, with its call key, when they get no reply. It
    /// is your word that every effect is in a [`once`](Ctx::once) or a [`once_for`](Ctx::once_for),
    /// or is deduplicated by [`idempotency_key`](Ctx::idempotency_key).
    ///
    /// Set it only once every replica reads call keys.
    #[must_use]
    pub fn resendable(self) -> Self {
        self.meta(keel_key::RESENDABLE, true)
    }

    /// Runs as a task, which the client polls for, and which has no time limit.
    #[must_use]
    pub fn task(self, options: TaskOptions) -> Self {
        self.edit(|inner| inner.task = Some(options))
    }

    pub(crate) fn task_options(&self) -> Option<TaskOptions> {
        self.0.task
    }

    /// Stops each run of its middleware and handler after this long, in a task too. The model is
    /// told so, and the handler is cancelled.
    ///
    /// An [effect](Ctx::once) that has begun is never dropped. The call then ends when that does,
    /// with its real result if the handler has one ready. No further effect begins.
    #[must_use]
    pub fn timeout(self, limit: Duration) -> Self {
        self.edit(|inner| inner.timeout = Some(limit))
    }

    pub(crate) fn own_timeout(&self) -> Option<Duration> {
        self.0.timeout
    }

    /// Like [`ServerBuilder::result_budget`](crate::ServerBuilder::result_budget), in place of the
    /// budget of its toolset or server. `usize::MAX` leaves its results whole.
    #[must_use]
    pub fn result_budget(self, bytes: usize) -> Self {
        self.edit(|inner| inner.result_budget = Some(bytes))
    }

    pub(crate) fn own_result_budget(&self) -> Option<usize> {
        self.0.result_budget
    }

    /// Whether its own budget may cut a result, which the model would then need `read_more` for.
    pub(crate) fn may_cut_results(&self) -> bool {
        self.0.result_budget.is_some_and(|bytes| bytes < usize::MAX)
    }

    /// Keeps it in `tools/list`, and out of the search, if its toolset is searchable. A tool that
    /// is tied to an [app](crate::apps) has this already, since the host must know of it.
    #[must_use]
    pub fn always_listed(self) -> Self {
        self.edit(|inner| inner.is_always_listed = true)
    }

    pub(crate) fn is_always_listed(&self) -> bool {
        self.0.is_always_listed
    }

    #[cfg(feature = "search")]
    pub(crate) fn calling_found_tools(self) -> Self {
        self.edit(|inner| inner.calls_found_tools = true)
    }

    #[cfg(feature = "search")]
    pub(crate) fn calls_found_tools(&self) -> bool {
        self.0.calls_found_tools
    }

    /// Makes it exist only for callers that meet a condition, as if a
    /// [filter](crate::ServerBuilder::visible) hid it from the others. Unlike a filter, this leaves
    /// the caching of everything but the list of tools as it is.
    #[must_use]
    pub fn visible(self, condition: impl Fn(&Ctx) -> bool + Send + Sync + 'static) -> Self {
        self.edit(|inner| inner.conditions.push(Arc::new(condition)))
    }

    pub(crate) fn conditions(&self) -> &[Arc<Condition>] {
        &self.0.conditions
    }

    /// Sets all hints at once.
    #[must_use]
    pub fn annotations(self, annotations: ToolAnnotations) -> Self {
        self.hint(|hints| *hints = annotations)
    }

    /// Hints whether it leaves everything unchanged.
    #[must_use]
    pub fn read_only(self, read_only: bool) -> Self {
        self.hint(|hints| hints.read_only_hint = Some(read_only))
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.0.info.annotations.as_ref().is_some_and(|hints| hints.read_only_hint == Some(true))
    }

    /// Hints whether it may delete or overwrite.
    #[must_use]
    pub fn destructive(self, destructive: bool) -> Self {
        self.hint(|hints| hints.destructive_hint = Some(destructive))
    }

    /// Hints whether a repeated call changes nothing more.
    #[must_use]
    pub fn idempotent(self, idempotent: bool) -> Self {
        self.hint(|hints| hints.idempotent_hint = Some(idempotent))
    }

    /// Hints whether it reaches beyond a closed set of things.
    #[must_use]
    pub fn open_world(self, open_world: bool) -> Self {
        self.hint(|hints| hints.open_world_hint = Some(open_world))
    }

    fn hint(self, change: impl FnOnce(&mut ToolAnnotations)) -> Self {
        self.edit(|inner| change(inner.info.annotations.get_or_insert_default()))
    }

    /// Whether some hosts reject a name that the specification allows.
    pub(crate) fn troubles_hosts(name: &str) -> bool {
        name.len() > 64 || name.contains('.')
    }

    /// The parameters marked `x-mcp-header`, which HTTP clients repeat in headers.
    pub(crate) fn header_params(&self) -> &[HeaderParam] {
        self.checker().map_or(&[], Checker::header_params)
    }

    pub(crate) fn checker(&self) -> Result<&Checker, ToolError> {
        self.0.arguments.checker()
    }

    /// The arguments as the handler gets them. `None` if it would not.
    pub(crate) fn mended_arguments(&self, ctx: &Ctx, arguments: Option<&str>) -> Option<Value> {
        let checker = self.checker().ok()?;
        let own =
            arguments.and_then(|it| checker.parameters().without(ctx.ignored_arguments(), it));
        checker.mended(
            own.as_deref().or(arguments),
            ctx.mending(),
            ctx.budget(),
            self.0.handler.probe,
        )
    }

    /// One attempt, on the JSON text of the arguments.
    pub(crate) async fn run(
        &self,
        ctx: &Ctx,
        arguments: Option<&str>,
    ) -> Result<ToolOutput, ToolError> {
        let running = {
            let checker = self.checker()?;
            let own =
                arguments.and_then(|it| checker.parameters().without(ctx.ignored_arguments(), it));
            (self.0.handler.start)(ctx, checker, own.as_deref().or(arguments))?
        };
        // The arguments have been checked by now, so bad ones never create a task.
        if self.0.task.is_some_and(|task| !task.manual) {
            ctx.detach().await?;
        }
        let output = running.await?;
        Ok(match self.0.output.as_deref() {
            Some(Ok(schema)) => output.checked_against(schema, self.key()),
            _ => output,
        })
    }

    /// Holds a result that middleware has changed or made to the output schema.
    pub(crate) fn check_any_output(&self, output: ToolOutput) -> ToolOutput {
        let compile = || OutputSchema::written(self.0.info.output_schema.as_ref()?).ok();
        match self.0.any_output.get_or_init(compile) {
            Some(schema) => output.checked_against(schema, self.key()),
            None => output,
        }
    }
}

common_impls!(Tool as Tool);

impl Kind for Tool {
    const NOUN: &'static str = "tool";
    const LIST: &'static str = "tools";
    const PREFIXED: bool = true;

    fn key(&self) -> &str {
        &self.0.info.name
    }

    fn faults(&self) -> Vec<String> {
        let of_output = self.0.info.output_schema.iter().flat_map(pattern_warnings);
        let of_output = of_output.map(|warning| format!("outputSchema {warning}"));
        for warning in self.0.arguments.warnings().into_iter().chain(of_output) {
            warn(format_args!("tool `{}`: {warning}", self.key()));
        }
        let mut faults = self.0.arguments.faults("inputSchema");
        faults.extend(self.0.result_budget.and_then(budget_fault));
        if let Some(Err(found)) = self.0.output.as_deref() {
            faults.extend(found.iter().map(|fault| format!("outputSchema {fault}")));
        } else if self.0.info.output_schema.as_ref().is_some_and(|it| !it.is_object()) {
            faults.push("outputSchema is no JSON object".into());
        }
        faults.extend(self.0.alias.as_ref().and_then(|alias| Self::key_fault(alias.key())));
        faults
    }

    fn key_fault(name: &str) -> Option<String> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if !(1..=128).contains(&name.len()) || !name.bytes().all(allowed) {
            return Some(format!("`{name}` is not a valid name; {NAME_RULE}"));
        }
        None
    }

    fn warn_of_key(name: &str) {
        if Self::troubles_hosts(name) {
            let advice = "some hosts reject a name with a dot or over 64 characters";
            warn(format_args!("tool `{name}`: {advice}"));
        }
    }

    fn also_served_as(&self) -> Option<&Self> {
        self.0.alias.as_ref()
    }

    fn encode(&self, name: &str, revision: Revision) -> Vec<u8> {
        let mut info = self.0.info.clone();
        name.clone_into(&mut info.name);
        info.lower(revision);
        self.0.unknown.encode(&info)
    }
}
