//! Turns the entries of an upstream's lists into definitions that forward their requests.

use std::{
    collections::HashSet,
    sync::{Arc, Weak},
};

use futures_util::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::BoxStream};
use mcp_client::ServerInfo;
use mcp_server::{
    BuildError, CompletionRequest, Ctx, Portable, Prompt, Resource, ResourceTemplate, TaskOptions,
    Tool, ToolError, check_schema,
    protocol::{Completion, TASKS_EXTENSION, method},
};
use serde_json::{Value, json};

use crate::{
    call::{self, Request, ToolTraits},
    instance::Instance,
};

/// The most of a call's arguments that the user is shown.
const SHOWN_CHARACTERS: usize = 2000;

type Forwarding<T> = BoxFuture<'static, Result<T, ToolError>>;

pub(crate) struct Maker<'a> {
    pub(crate) instance: &'a Arc<Instance>,
    pub(crate) server: &'a ServerInfo,
}

impl Maker<'_> {
    /// The tools that are chosen.
    pub(crate) fn tools(&self, entries: Vec<Value>) -> Vec<Result<Tool, BuildError>> {
        let settings = &self.instance.upstream.tools;
        let listed: HashSet<&str> = entries.iter().map(|entry| text(entry, "name")).collect();
        let chosen = settings.only.iter().flatten().chain(&settings.except);
        let named = chosen.chain(settings.names.keys()).chain(settings.descriptions.keys());
        for tool in named.filter(|name| !listed.contains(name.as_str())) {
            let upstream = &self.instance.upstream.name;
            tracing::warn!(
                upstream,
                tool,
                "a setting names a tool that the upstream does not have"
            );
        }
        let has_app = entries.iter().any(|entry| app_of(entry).is_some());
        let is_chosen = |entry: &Value| {
            let name = text(entry, "name");
            settings.only.as_ref().is_none_or(|only| only.contains(name))
                && !settings.except.contains(name)
        };
        entries.into_iter().filter(is_chosen).map(|entry| self.tool(entry, has_app)).collect()
    }

    fn tool(&self, mut entry: Value, upstream_has_app: bool) -> Result<Tool, BuildError> {
        let (upstream, name) = (&self.instance.upstream, text(&entry, "name").to_owned());
        let renamed = upstream.tools.names.get(&name).unwrap_or(&name);
        entry["name"] = format!("{}{renamed}", upstream.prefix).into();
        self.adapt(&name, &mut entry);
        let (is_for_app, is_for_model) =
            (is_visible_to(&entry, "app"), is_visible_to(&entry, "model"));
        let mut tool = self.forwarding_tool(&name, entry.clone())?.scopes(&upstream.scopes);
        if app_of(&entry).is_some() || !is_for_model {
            tool = tool.always_listed();
        }
        if !is_for_model {
            tool = tool.visible(Ctx::client_supports_apps);
        }
        // The page of an app calls tools by the names that its own server gave them.
        if upstream_has_app && is_for_app {
            entry["name"] = name.as_str().into();
            let mut ui = entry["_meta"]["ui"].as_object().cloned().unwrap_or_default();
            ui.insert("visibility".into(), json!(["app"]));
            let alias = self.forwarding_tool(&name, entry)?.meta("ui", ui);
            tool = tool.alias(alias.always_listed().visible(Ctx::client_supports_apps));
        }
        Ok(tool)
    }

    /// Applies the settings that change how a tool is described.
    fn adapt(&self, name: &str, entry: &mut Value) {
        let upstream = &self.instance.upstream;
        if let Some(description) = upstream.tools.descriptions.get(name) {
            entry["description"] = description.as_str().into();
        }
        // It announces the tasks of 2025-11-25, which the gateway follows for its callers.
        entry.as_object_mut().and_then(|members| members.remove("execution"));
        if let Some(schema) = entry["inputSchema"].as_object_mut() {
            schema.entry("type").or_insert("object".into());
        }
        if !upstream.tools.has_portable_schemas {
            return;
        }
        for (member, rewrite) in [
            ("inputSchema", Portable::input as fn(&Portable<'static>, Value) -> _),
            ("outputSchema", Portable::output),
        ] {
            let Some(schema) = entry.get_mut(member).filter(|it| it.is_object()) else { continue };
            match rewrite(&Portable::new(), schema.clone()) {
                Ok(portable) => *schema = portable,
                Err(fault) => {
                    tracing::warn!(upstream = upstream.name, tool = name, %fault, "a schema stays as it is");
                }
            }
        }
    }

    /// `name` is what the upstream calls the tool.
    fn forwarding_tool(&self, name: &str, entry: Value) -> Result<Tool, BuildError> {
        let upstream = &self.instance.upstream;
        let extensions = self.server.capabilities.extensions.as_ref();
        let traits = ToolTraits {
            may_write: entry["annotations"]["readOnlyHint"] != true,
            may_be_task: !self.server.revision.has_handshake()
                && extensions.is_some_and(|it| it.contains_key(TASKS_EXTENSION)),
        };
        let is_mended = upstream.tools.mends_arguments
            && check_schema(&entry["inputSchema"])
                .inspect_err(|fault| {
                    tracing::warn!(upstream = upstream.name, tool = name, %fault, "a tool's arguments are not mended");
                })
                .is_ok();
        let (instance, name) = (Arc::downgrade(self.instance), name.to_owned());
        let mut tool = Tool::from_wire(entry, move |ctx, arguments| {
            call_tool(instance.clone(), ctx, name.clone(), arguments, traits)
        })?;
        if is_mended {
            tool = tool.mend_arguments();
        }
        if traits.may_be_task {
            tool = tool.task(TaskOptions::new().manual().resumable());
        }
        Ok(if upstream.is_guarded { tool.resendable() } else { tool })
    }

    pub(crate) fn prompt(&self, mut entry: Value) -> Result<Prompt, BuildError> {
        let (upstream, name) = (&self.instance.upstream, text(&entry, "name").to_owned());
        entry["name"] = format!("{}{name}", upstream.prefix).into();
        let completer = self.completer(json!({ "type": "ref/prompt", "name": name }));
        let instance = Arc::downgrade(self.instance);
        let prompt = Prompt::from_wire(entry, move |ctx, arguments| {
            let request = Request::with_arguments(method::PROMPTS_GET, name.clone(), arguments);
            forward(instance.clone(), ctx, request)
        })?;
        Ok(completer.into_iter().fold(prompt, Prompt::complete_others).scopes(&upstream.scopes))
    }

    pub(crate) fn resource(&self, entry: Value) -> Result<Resource, BuildError> {
        let resource =
            Resource::from_wire(entry, self.reader())?.scopes(&self.instance.upstream.scopes);
        Ok(self.watcher().into_iter().fold(resource, Resource::watch))
    }

    pub(crate) fn template(&self, entry: Value) -> Result<ResourceTemplate, BuildError> {
        let completer =
            self.completer(json!({ "type": "ref/resource", "uri": entry["uriTemplate"] }));
        let template = ResourceTemplate::from_wire(entry, self.reader())?;
        let template = completer.into_iter().fold(template, ResourceTemplate::complete_others);
        let template = self.watcher().into_iter().fold(template, ResourceTemplate::watch);
        Ok(template.scopes(&self.instance.upstream.scopes))
    }

    fn reader(&self) -> impl Fn(Ctx, String) -> Forwarding<Value> + use<> {
        let instance = Arc::downgrade(self.instance);
        move |ctx, uri| forward(instance.clone(), ctx, Request::read(uri)).boxed()
    }

    /// `None` if the upstream has no completions.
    fn completer(
        &self,
        reference: Value,
    ) -> Option<impl Fn(Ctx, CompletionRequest) -> Forwarding<Completion> + use<>> {
        // The first revision had completions, and no capability for them.
        let is_first_revision = self.server.revision.as_str() == "2024-11-05";
        (self.server.capabilities.completions.is_some() || is_first_revision).then_some(())?;
        let instance = Arc::downgrade(self.instance);
        Some(move |ctx, typed: CompletionRequest| {
            let params = json!({
                "ref": reference,
                "argument": { "name": typed.argument, "value": typed.value },
                "context": { "arguments": typed.arguments },
            });
            let instance = upgrade(&instance);
            async move {
                let mut result = call::ask_once(&instance?, &ctx, method::COMPLETE, params).await?;
                Ok(serde_json::from_value(
                    result.get_mut("completion").map(Value::take).unwrap_or_default(),
                )?)
            }
            .boxed()
        })
    }

    /// `None` if the upstream has no subscriptions.
    fn watcher(
        &self,
    ) -> Option<impl Fn(Ctx, String) -> Forwarding<BoxStream<'static, ()>> + use<>> {
        self.server.capabilities.resources.as_ref()?.subscribe.filter(|it| *it)?;
        let instance = Arc::downgrade(self.instance);
        Some(move |ctx, uri| {
            let instance = upgrade(&instance);
            async move { Ok(updates(instance?, ctx, uri).await?.boxed()) }.boxed()
        })
    }
}

async fn call_tool(
    instance: Weak<Instance>,
    ctx: Ctx,
    name: String,
    arguments: Value,
    traits: ToolTraits,
) -> Result<Value, ToolError> {
    let instance = upgrade(&instance)?;
    let upstream = &instance.upstream;
    if traits.may_write && upstream.tools.confirms_writes {
        let mut shown = arguments.to_string();
        if let Some((end, _)) = shown.char_indices().nth(SHOWN_CHARACTERS) {
            shown = format!("{}… and {} more bytes", &shown[..end], shown.len() - end);
        }
        let question = format!("Run `{name}` on `{}` with these arguments? {shown}", upstream.name);
        Box::pin(ctx.confirm(call::CONFIRMATION, question)).await?;
    }
    let request = Request::with_arguments(method::TOOLS_CALL, name, arguments);
    let result = call::forward(&instance, &ctx, &Request { tool: Some(traits), ..request }).await;
    if traits.may_write {
        instance.note_write();
    }
    result
}

async fn forward(instance: Weak<Instance>, ctx: Ctx, request: Request) -> Result<Value, ToolError> {
    call::forward(&upgrade(&instance)?, &ctx, &request).await
}

/// The stream keeps a principal's connection from counting as idle, and ends when that is retired.
async fn updates(
    instance: Arc<Instance>,
    ctx: Ctx,
    uri: String,
) -> Result<impl Stream<Item = ()> + Send, ToolError> {
    let connection = instance.connection(&ctx).await?;
    let updates = connection.watched.updates(&uri).await?;
    let retired = connection.retired.clone().cancelled_owned();
    Ok(updates.map(move |()| connection.note_use()).take_until(retired))
}

/// A definition holds its instance weakly, since the instance holds the definition.
fn upgrade(instance: &Weak<Instance>) -> Result<Arc<Instance>, ToolError> {
    instance
        .upgrade()
        .ok_or_else(|| ToolError::user("The gateway no longer has the server for this."))
}

fn text<'a>(entry: &'a Value, member: &str) -> &'a str {
    entry[member].as_str().unwrap_or_default()
}

/// The URI of a tool's app. The second form is that of the extension's drafts, which hosts still read.
pub(crate) fn app_of(tool: &Value) -> Option<&str> {
    tool["_meta"]["ui"]["resourceUri"].as_str().or(tool["_meta"]["ui/resourceUri"].as_str())
}

fn is_visible_to(tool: &Value, caller: &str) -> bool {
    tool["_meta"]["ui"]["visibility"].as_array().is_none_or(|all| all.iter().any(|it| it == caller))
}
