//! The server that the host sees, and what it tells the model about builds.

use std::time::Duration;

use mcp_gateway::Upstreams;
use mcp_server::{
    BuildError, Catalog, Limits, Next, Output, Server, Tool, ToolError, Toolset, apps::Apps,
};
use tokio::time::Instant;

use super::status::{Status, WAIT_AFTER_SAVE};
use crate::serving::HANDLER_TIME;

pub(crate) const TOOL: &str = "keel_dev_status";
pub(crate) const STILL_BUILDING: &str = "The build is still running. Call this tool again.";
const DESCRIPTION: &str = "This server is rebuilt whenever its source is saved. This tool waits \
    for the build, and gives any errors. Call it after you edit that source, or if a tool is missing.";
/// Below the minute after which the official clients give up.
const TOOL_WAIT: Duration = Duration::from_secs(50);

pub(super) fn new(
    upstreams: &Upstreams,
    status: &Status,
    tool: &StatusTool,
    start_time: Duration,
) -> Result<Server, BuildError> {
    let (for_source, for_results) = ((upstreams.clone(), status.clone()), status.clone());
    let served = Toolset::new("server")
        .source_by_name(move |ctx, name| {
            let ((upstreams, status), name) = (for_source.clone(), name.map(String::from));
            async move {
                status.wait_briefly().await;
                let catalogs = upstreams.catalogs(ctx, name.as_deref()).await;
                match (name, warning(&status)) {
                    (Some(name), Some(warning)) if !has(&catalogs, &name) => {
                        Err(ToolError::invalid_params(format_args!(
                            "`{name:.100}` is unknown. {warning}"
                        )))
                    }
                    _ => Ok(catalogs),
                }
            }
        })
        .around(move |_, next| with_warning(next, for_results.clone()));

    let mut limits = Limits::default();
    limits.source_time = (limits.source_time + WAIT_AFTER_SAVE).saturating_add(start_time);
    limits.handler_time = HANDLER_TIME;
    Server::builder("keel-dev", env!("CARGO_PKG_VERSION"))
        .limits(limits)
        .mount(served)
        .catalog(&tool.catalog)
        .extension(Apps::new())
        .extension(upstreams.skills())
        .build()
}

fn has(catalogs: &[Catalog], name: &str) -> bool {
    catalogs.iter().any(|catalog| {
        catalog.tools().list().iter().any(|it| it.info().name == name)
            || catalog.prompts().list().iter().any(|it| it.info().name == name)
    })
}

/// Why the code on the disk is not being served, if it is not.
fn warning(status: &Status) -> Option<String> {
    let cause = match status.is_overdue() {
        true => format!("It is still being built, and `{TOOL}` waits for that."),
        false => status.failure()?,
    };
    Some(format!("[keel dev] The latest edit is not being served. {cause}"))
}

/// Adds any warning to a tool's result.
async fn with_warning(next: Next, status: Status) -> Result<Output, ToolError> {
    let Some(warning) = warning(&status) else { return next.run().await };
    let mut output = next.run().await.map_err(|error| match error.is_user() {
        true => ToolError::user(format_args!("{error}\n\n{warning}")),
        false => error,
    })?;
    if let Some(result) = output.as_tool_mut() {
        result.content.push(warning.into());
    }
    Ok(output)
}

/// The one tool that `keel dev` adds.
pub(super) struct StatusTool {
    catalog: Catalog,
    status: Status,
}

impl StatusTool {
    pub(super) fn new(status: &Status) -> Self {
        let this = Self { catalog: Catalog::new(), status: status.clone() };
        this.show_instructions(None);
        this
    }

    /// The handshake is over before the server has been built, so its instructions reach the model
    /// in this tool's description.
    pub(super) fn show_instructions(&self, instructions: Option<&str>) {
        let mut description = DESCRIPTION.to_owned();
        description.extend(instructions.map(|it| format!("\n\nThe server's instructions: {it}")));
        let status = self.status.clone();
        let tool = Tool::new(TOOL, move || report(status.clone()));
        let inserted = self.catalog.tools().insert(tool.description(description).read_only(true));
        inserted.expect("the tool is valid");
    }
}

async fn report(status: Status) -> Result<&'static str, ToolError> {
    if !status.wait_for_build(Instant::now() + TOOL_WAIT).await {
        return Ok(STILL_BUILDING);
    }
    let Some(failure) = status.failure() else {
        return Ok("The server is running the latest code.");
    };
    let server = match status.has_server() {
        true => "An earlier version of the server is kept.",
        false => "No server is running.",
    };
    Err(ToolError::user(format_args!("{server} {failure}")))
}
