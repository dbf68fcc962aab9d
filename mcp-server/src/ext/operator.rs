//! The operator's API as tools, so that any host can be the console.

use mcp_protocol::Task;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Ctx, Json, Page, PageCursor, Principal, Resolution, Resolved, TaskInfo, Tool, ToolError,
    Toolset, UnknownEffect, store::StoreError,
};

const PAGE: usize = 50;
/// The most tasks that one call reads, to fill its page with those that are wanted.
const TASKS_READ: usize = 2000;

/// Tools for whoever runs the server: `list_unknown_effects`, `resolve_effect`, `list_tasks`,
/// `get_task` and `cancel_task`, in a toolset named `operator`.
///
/// They reach the calls of every caller, so each needs `scope`. Whoever started a stdio server
/// holds that, as any other.
///
/// ```
/// let server = mcp_server::Server::builder("shop", "1.0.0")
///     .mount(mcp_server::operator_toolset("shop:operate").prefix("ops_"))
///     .build()?;
/// # Ok::<(), mcp_server::BuildError>(())
/// ```
pub fn operator_toolset(scope: impl Into<String>) -> Toolset {
    let tools = [
        Tool::new("list_unknown_effects", list_unknown_effects).read_only(true).description(
            "Lists the effects, such as charges, that were begun and may or may not have happened. \
             After a crash, one appears only once its lease has lapsed, in 10 s by default.",
        ),
        Tool::new("resolve_effect", resolve_effect).destructive(true).description(
            "Records whether an unknown effect happened. Use it only for what the user has checked \
             with the service: a wrong \"did not happen\" lets the effect happen twice. It cannot be \
             undone.",
        ),
        Tool::new("list_tasks", list_tasks).read_only(true).description("Lists the tasks of all callers."),
        Tool::new("get_task", get_task)
            .read_only(true)
            .description("Gives a task with its arguments, questions and outcome."),
        Tool::new("cancel_task", cancel_task).destructive(true).description("Cancels any caller's task."),
    ];
    Toolset::new("operator").tools(tools.map(|tool| tool.open_world(false))).scopes([scope])
}

#[derive(Serialize, JsonSchema)]
struct Caller {
    issuer: Option<String>,
    subject: String,
    client: Option<String>,
}

impl From<Principal> for Caller {
    fn from(principal: Principal) -> Self {
        let (issuer, client) =
            (principal.issuer().map(Into::into), principal.client().map(Into::into));
        Self { issuer, subject: principal.subject().into(), client }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ShownEffect {
    reference: String,
    tool: Option<String>,
    step: String,
    caller: Option<Caller>,
    /// The caller may have chosen this text.
    business_key: Option<String>,
    /// The service may know the effect by this key.
    idempotency_key: Option<String>,
    /// The Rust type that a value for `resolve_effect` must fit.
    value_type: Option<String>,
    began: Option<String>,
}

impl From<UnknownEffect> for ShownEffect {
    fn from(effect: UnknownEffect) -> Self {
        Self {
            reference: effect.reference,
            tool: effect.tool,
            step: effect.step,
            caller: effect.caller.map(Into::into),
            business_key: effect.business_key,
            idempotency_key: effect.idempotency_key,
            value_type: effect.value_type,
            began: effect.began.map(|time| humantime::format_rfc3339_millis(time).to_string()),
        }
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ShownTask {
    reference: String,
    tool: String,
    caller: Option<Caller>,
    /// A task that is working and not running waits to be taken up.
    is_running: bool,
    /// The task as its owner sees it.
    #[schemars(with = "serde_json::Map<String, Value>")]
    task: Task,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<Value>,
}

impl From<TaskInfo> for ShownTask {
    fn from(TaskInfo { reference, tool, caller, is_running, task, arguments }: TaskInfo) -> Self {
        Self { reference, tool, caller: caller.map(Into::into), is_running, task, arguments }
    }
}

#[derive(Deserialize, JsonSchema)]
struct EffectsWanted {
    cursor: Option<PageCursor>,
}

async fn list_unknown_effects(
    ctx: Ctx,
    wanted: EffectsWanted,
) -> Result<Json<Page<ShownEffect>>, ToolError> {
    let after: Option<String> = ctx.position(wanted.cursor).await?;
    let mut effects =
        ctx.server().unknown_effects(after.as_deref(), PAGE + 1).await.map_err(shown)?;
    let next = (effects.len() > PAGE).then(|| effects[PAGE - 1].reference.clone());
    effects.truncate(PAGE);
    ctx.page(effects.into_iter().map(Into::into), next).await
}

#[derive(Deserialize, JsonSchema)]
struct Finding {
    /// From `list_unknown_effects`, the client's error or the log.
    reference: String,
    happened: bool,
    /// If it happened, what the step would have given, as JSON text: `"\"r-17\""` for a string, or
    /// `"null"` for a step without a value.
    value_json: Option<String>,
}

async fn resolve_effect(ctx: Ctx, finding: Finding) -> Result<&'static str, ToolError> {
    let resolution = match (finding.happened, finding.value_json) {
        (false, None) => Resolution::DidNotHappen,
        (true, Some(json)) => Resolution::Happened(json.parse().map_err(|error| {
            ToolError::user(format_args!(
                "`value_json` is not JSON ({error}); a string needs quotes."
            ))
        })?),
        _ => {
            return Err(ToolError::user(
                "Give `value_json` if it happened, and only then. It is what the step would have given, as JSON of the effect's `valueType`.",
            ));
        }
    };
    let resolved = ctx.server().resolve_effect(&finding.reference, resolution).await?;
    if matches!(resolved, Resolved::CanGoOn | Resolved::TaskIsOver) {
        let finding_text = if finding.happened { "it happened" } else { "it did not happen" };
        log_change(&ctx, &finding.reference, &format!("resolved an effect: {finding_text}"));
    }
    match resolved {
        Resolved::CanGoOn => Ok(
            "Resolved. Its call goes on when it is sent again, or its task when it is taken up. A new \
             call runs the effect again, unless that has a business key.",
        ),
        Resolved::TaskIsOver => Ok("Resolved. Its task is over, so nothing more will run."),
        Resolved::StillRunning => {
            Err(ToolError::user("Nothing changed: that step is still running."))
        }
        Resolved::WrongType => Err(ToolError::user(
            "Nothing changed: `value_json` does not fit the effect's `valueType`. A string needs quotes.",
        )),
        Resolved::NotFound => Err(ToolError::user(
            "Nothing changed: no effect with that reference is unknown. It may have been recorded or resolved.",
        )),
    }
}

#[derive(Deserialize, JsonSchema)]
struct TasksWanted {
    /// Also list those that have ended.
    #[serde(default)]
    include_ended: bool,
    /// Only those of the caller with this subject.
    subject: Option<String>,
    cursor: Option<PageCursor>,
}

impl TasksWanted {
    fn includes(&self, info: &TaskInfo) -> bool {
        let owner = info.caller.as_ref().map(Principal::subject);
        (self.include_ended || !info.task.status.is_terminal())
            && self.subject.as_deref().is_none_or(|subject| owner == Some(subject))
    }
}

async fn list_tasks(ctx: Ctx, wanted: TasksWanted) -> Result<Json<Page<ShownTask>>, ToolError> {
    let mut after: Option<String> = ctx.position(wanted.cursor.clone()).await?;
    let mut found = Vec::new();
    for _ in 0..TASKS_READ / PAGE {
        let tasks = ctx.server().tasks(after.as_deref(), PAGE).await.map_err(shown)?;
        after = tasks.get(PAGE - 1).map(|last| last.reference.clone());
        found.extend(tasks.into_iter().filter(|it| wanted.includes(it)).map(Into::into));
        if after.is_none() || found.len() >= PAGE {
            break;
        }
    }
    ctx.page(found, after).await
}

#[derive(Deserialize, JsonSchema)]
struct OneTask {
    /// From `list_tasks`.
    reference: String,
}

async fn get_task(ctx: Ctx, OneTask { reference }: OneTask) -> Result<Json<ShownTask>, ToolError> {
    let task = ctx.server().task(&reference).await?;
    task.map(|task| Json(task.into())).ok_or_else(|| ToolError::user("No task has that reference."))
}

async fn cancel_task(ctx: Ctx, OneTask { reference }: OneTask) -> Result<&'static str, ToolError> {
    if !ctx.server().cancel_task(&reference).await? {
        return Err(ToolError::user("No task that has yet to end has that reference."));
    }
    log_change(&ctx, &reference, "cancelled a task");
    Ok("Cancelled.")
}

fn log_change(ctx: &Ctx, reference: &str, change: &str) {
    let operator = ctx.principal();
    let operator = operator.as_deref().map(Principal::subject);
    tracing::info!(reference, operator, "an operator has {change}");
}

/// Tells the operator of a store that cannot list. Any other cause stays in the log.
fn shown(error: StoreError) -> ToolError {
    if error.is_unsupported() { ToolError::user(error) } else { error.into() }
}
