//! Prompts.

use std::sync::Arc;

use mcp_protocol::{Completion, GetPromptResult, PromptArgument, PromptMessage, Revision};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{
    BuildError, HandlingWithUnknown,
    arguments::Arguments,
    completion::{Completers, CompletionRequest},
    from_wire,
    resource::name_fault,
    sealed::Kind,
};
use crate::{
    base::ToolError,
    core::{
        ctx::Ctx,
        state::{FromCtx, sealed::Needs},
    },
    schema::{Checker, Input, Mending},
    wire::UnknownMembers,
};

/// Messages that a user picks from a menu and fills in.
///
/// ```
/// use mcp_server::Prompt;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Args {
///     /// What to explain.
///     topic: String,
///     words: Option<u32>,
/// }
///
/// let explain = Prompt::new("explain", |_ctx, args: Args| async move {
///     format!("Explain {} in {} words.", args.topic, args.words.unwrap_or(100))
/// });
/// assert_eq!(explain.info().arguments.as_ref().unwrap().len(), 2);
/// ```
#[derive(Clone)]
pub struct Prompt(Arc<Inner>);

type ErasedHandler = dyn Fn(Ctx, &Checker, Value) -> Result<HandlingWithUnknown<GetPromptResult>, String>
    + Send
    + Sync;

#[derive(Clone)]
struct Inner {
    info: mcp_protocol::Prompt,
    unknown: UnknownMembers,
    needs: Needs,
    version: Option<String>,
    arguments: Arguments,
    completers: Completers,
    handler: Arc<ErasedHandler>,
}

impl Prompt {
    /// A prompt whose arguments are the fields of `A`, decoded from the strings that clients send.
    ///
    /// For arguments that are known only at run time, take a map such as
    /// `HashMap<String, String>`, and declare each with [`argument`](Self::argument).
    pub fn new<F, Fut, A>(name: impl Into<String>, handler: F) -> Self
    where
        F: Fn(Ctx, A) -> Fut + Send + Sync + 'static,
        Fut: Future<Output: IntoPromptResult> + Send + 'static,
        A: DeserializeOwned + JsonSchema,
    {
        let arguments = Arguments::new(Input::derived::<A>());
        let mut info = mcp_protocol::Prompt::new(name);
        info.arguments = Some(listed(&arguments)).filter(|listed| !listed.is_empty());
        let handler: Arc<ErasedHandler> = Arc::new(move |ctx, checker, arguments| {
            let arguments =
                checker.decode(Some(&arguments.to_string()), Mending::On, ctx.budget())?;
            let running = handler(ctx, arguments);
            Ok(Box::pin(async move {
                Ok((running.await.into_prompt_result()?, UnknownMembers::default()))
            }))
        });
        Self::from_parts(info, UnknownMembers::default(), arguments, handler)
    }

    /// Like [`Tool::from_wire`](crate::Tool::from_wire), for an entry of `prompts/list`.
    ///
    /// # Errors
    ///
    /// If the entry lacks a member that a prompt must have, or has one of the wrong type.
    pub fn from_wire<F, Fut>(entry: Value, handler: F) -> Result<Self, BuildError>
    where
        F: Fn(Ctx, Value) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Value, ToolError>> + Send + 'static,
    {
        let (info, unknown) = from_wire::entry::<Self, _>(entry)?;
        let handler: Arc<ErasedHandler> = Arc::new(move |ctx, _, arguments| {
            let running = handler(ctx, arguments);
            Ok(Box::pin(async move { from_wire::prompt_result(running.await?) }))
        });
        let arguments = Arguments::new(Input::derived::<Map<String, Value>>());
        Ok(Self::from_parts(info, unknown, arguments, handler))
    }

    fn from_parts(
        info: mcp_protocol::Prompt,
        unknown: UnknownMembers,
        arguments: Arguments,
        handler: Arc<ErasedHandler>,
    ) -> Self {
        let (needs, version, completers) = Default::default();
        Self(Arc::new(Inner { info, unknown, needs, version, arguments, completers, handler }))
    }

    common_methods!(mcp_protocol::Prompt);

    /// Declares an argument, in place of any with the same name.
    #[must_use]
    pub fn argument(self, argument: PromptArgument) -> Self {
        self.edit(|inner| {
            let declared = inner.info.arguments.get_or_insert_default();
            match declared.iter_mut().find(|other| other.name == argument.name) {
                Some(other) => *other = argument,
                None => declared.push(argument),
            }
        })
    }

    /// Suggests values for an argument, as a `Vec<String>` or a [`Completion`]. Enums and booleans
    /// need no handler. Its first parameter is a [`Ctx`], a [`State`](crate::State) or a tuple.
    #[must_use]
    pub fn complete<E, F, Fut, C>(self, argument: impl Into<String>, handler: F) -> Self
    where
        E: FromCtx,
        F: Fn(E, CompletionRequest) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<C, ToolError>> + Send + 'static,
        C: Into<Completion>,
    {
        self.requires::<E>().edit(|inner| inner.completers.insert(Some(argument.into()), handler))
    }

    /// Like [`complete`](Self::complete), for each argument that has no handler of its own.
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

    fn declared(&self) -> impl Iterator<Item = &PromptArgument> {
        self.0.info.arguments.iter().flatten()
    }

    pub(crate) fn checker(&self) -> Result<&Checker, ToolError> {
        self.0.arguments.checker()
    }

    pub(crate) async fn run(
        &self,
        ctx: Ctx,
        sent: Option<&str>,
    ) -> Result<(GetPromptResult, UnknownMembers), ToolError> {
        let arguments = self.mended_arguments(&ctx, sent)?;
        (self.0.handler)(ctx, self.checker()?, arguments).map_err(ToolError::invalid_params)?.await
    }

    /// The arguments without those that mean nothing.
    pub(crate) fn mended_arguments(
        &self,
        ctx: &Ctx,
        sent: Option<&str>,
    ) -> Result<Value, ToolError> {
        // Hosts send each of these to mean no arguments. PHP writes an empty object as `[]`.
        let sent = sent.filter(|it| !["[]", r#""""#, r#""null""#].contains(it)).unwrap_or("{}");
        ctx.budget().check_tree(&[sent]).map_err(|why| {
            ToolError::invalid_params(format_args!("`params.arguments` have {why}"))
        })?;
        let mut arguments: Map<String, Value> = serde_json::from_str(sent).map_err(|_| {
            ToolError::invalid_params("`params.arguments` must be an object of strings")
        })?;
        let checker = self.checker()?;
        let is_ignored = |name: &str| {
            checker.parameters().ignores(name, ctx.ignored_arguments())
                && self.declared().all(|argument| argument.name != name)
        };
        arguments.retain(|name, value| !value.is_null() && !is_ignored(name));
        // Hosts send a field that the user left blank as "", which is a value only for free text.
        let typed = self.0.arguments.properties();
        for &(name, schema, required) in &typed {
            let is_free_text = schema["type"] == "string"
                && ["enum", "format", "minLength", "pattern"]
                    .iter()
                    .all(|r| schema.get(r).is_none());
            if !required && !is_free_text && arguments.get(name).is_some_and(|value| value == "") {
                arguments.remove(name);
            }
        }
        // What the type requires is left to the checker, which knows its aliases.
        let mut required = self.declared().filter(|argument| {
            argument.required == Some(true)
                && !typed.iter().any(|&(name, _, required)| required && name == argument.name)
        });
        if let Some(missing) = required.find(|argument| !arguments.contains_key(&argument.name)) {
            let name = &missing.name;
            return Err(ToolError::invalid_params(format_args!("Missing the argument `{name}`")));
        }
        Ok(arguments.into())
    }

    pub(crate) fn completers(&self) -> (&Completers, &Value) {
        (&self.0.completers, self.0.arguments.schema())
    }
}

/// Some hosts fill arguments by position, so the required ones come first, in the order of their
/// fields. The rest follow by name.
fn listed(arguments: &Arguments) -> Vec<PromptArgument> {
    let required = arguments.schema()["required"].as_array().map_or(&[][..], Vec::as_slice);
    let mut properties = arguments.properties();
    properties.sort_by_key(|(name, ..)| {
        (required.iter().position(|other| other == name).unwrap_or(usize::MAX), *name)
    });
    let describe = |(name, schema, required): (&str, &Value, bool)| {
        let mut argument = PromptArgument::new(name).required(required);
        argument.title = schema["title"].as_str().map(str::to_owned);
        argument.description = schema["description"].as_str().map(str::to_owned);
        argument
    };
    properties.into_iter().map(describe).collect()
}

common_impls!(Prompt as Prompt);

impl Kind for Prompt {
    const NOUN: &'static str = "prompt";
    const LIST: &'static str = "prompts";
    const PREFIXED: bool = true;

    fn key(&self) -> &str {
        &self.0.info.name
    }

    fn faults(&self) -> Vec<String> {
        let mut faults = self.0.arguments.faults("arguments");
        faults.extend(self.0.completers.faults(|name| self.declared().any(|a| a.name == name)));
        faults
    }

    fn key_fault(name: &str) -> Option<String> {
        name_fault(name)
    }

    fn encode(&self, name: &str, _: Revision) -> Vec<u8> {
        let mut info = self.0.info.clone();
        name.clone_into(&mut info.name);
        self.0.unknown.encode(&info)
    }
}

/// A value that a prompt can return. Text becomes one message from the user.
#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    label = "not a prompt's messages",
    note = "return a `String`, a `PromptMessage`, a `Vec<PromptMessage>`, a `GetPromptResult`, or a `Result` of one of them"
)]
pub trait IntoPromptResult {
    /// Converts it.
    fn into_prompt_result(self) -> Result<GetPromptResult, ToolError>;
}

impl<T: IntoPromptResult> IntoPromptResult for Result<T, ToolError> {
    fn into_prompt_result(self) -> Result<GetPromptResult, ToolError> {
        self?.into_prompt_result()
    }
}

macro_rules! returns {
    ($value:ident => $result:expr; $($ty:ty),+) => {$(
        #[diagnostic::do_not_recommend]
        impl IntoPromptResult for $ty {
            fn into_prompt_result(self) -> Result<GetPromptResult, ToolError> {
                let $value = self;
                Ok($result)
            }
        }
    )+};
}

returns!(result => result; GetPromptResult);
returns!(messages => GetPromptResult::new(messages); Vec<PromptMessage>);
returns!(message => GetPromptResult::new(vec![message]); PromptMessage);
returns!(text => GetPromptResult::new(vec![PromptMessage::user(text)]); String, &str);
