//! `keel check`: what hosts would reject, and the changes that break callers.

use std::path::PathBuf;

use clap::Args;
use mcp_client::{Client, Error, protocol::method};
use mcp_server::check::Definitions;

use crate::{failure::Failure, options::ServerOptions, server::Connection, terminal};

#[derive(Args)]
#[command(after_help = "Exit status: 0 if the check passes; 1 if a definition is rejected, or a \
    change breaks callers or may do so; 2 for wrong usage or a faulty file; 3 or 4 if the lists \
    could not be had.")]
pub(crate) struct Check {
    /// Write the server's definitions to this file, after any comparison
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Show what has changed since this file was saved, and whether that breaks callers
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

pub(crate) async fn run(server: &Connection, options: &Check) -> Result<(), Failure> {
    // Read first, so that a faulty file starts no server, and `--save` can replace this one.
    let saved = options.against.as_ref().map(Definitions::load).transpose();
    let saved = saved.map_err(Failure::usage)?;
    let now = definitions(&server.client).await?;
    let report = saved.map_or_else(|| now.check(), |saved| now.check_against(&saved));
    let printed = match options.json {
        true => terminal::print_json(&report.to_json()),
        // A log is read in a terminal too, so a pipe gets no control characters either.
        false => terminal::print(&terminal::shown(&report.to_string())),
    };
    if let Some(file) = &options.save {
        now.save(file).map_err(Failure::usage)?;
    }
    // A reader that leaves early, as `head` does, must not turn a failure into a success.
    if report.passes() { printed } else { Err(Failure::Tool) }
}

async fn definitions(client: &Client) -> Result<Definitions, Error> {
    let server = client.server().await?;
    let tools = client.list_raw(method::TOOLS_LIST, "tools").await?;
    let mut all = Definitions::new(server.revision).tools(tools);
    if server.capabilities.prompts.is_some() {
        all = all.prompts(client.list_raw(method::PROMPTS_LIST, "prompts").await?);
    }
    if server.capabilities.resources.is_some() {
        let resources = client.list_raw(method::RESOURCES_LIST, "resources").await?;
        let templates = client.list_raw(method::RESOURCES_TEMPLATES_LIST, "resourceTemplates");
        all = all.resources(resources).resource_templates(templates.await?);
    }
    Ok(all)
}
