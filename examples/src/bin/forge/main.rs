//! A code host over git repositories on disk: several toolsets, a search in front of them, an
//! extractor, redaction, and long results that are read in parts.

mod access;
mod builds;
mod files;
mod git;
mod issues;
mod records;
mod repositories;

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::ensure;
use clap::Parser;
use keel_examples::Transport;
use mcp_server::{Selection, Server, Toolset};
use serde_json::json;

use crate::{access::DemoKeys, git::Forge};

/// An MCP server for the files, issues and builds of the git repositories in a folder.
///
/// HTTP takes the demo API keys `demo-ada`, and `demo-guest`, which can only read. Its URL can end
/// in `?toolsets=issues,files&read_only=true`.
#[derive(Parser)]
#[command(name = "forge", version)]
struct Options {
    /// The folder whose subfolders are the repositories
    root: PathBuf,

    /// Serve only these of: repositories, files, issues, builds
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    toolsets: Vec<String>,

    /// Serve only the tools that change nothing
    #[arg(long)]
    read_only: bool,

    /// List three tools that find and call the others, instead of all
    #[arg(long)]
    search: bool,

    /// Send a longer result in parts
    #[arg(long, value_name = "BYTES", default_value_t = 60_000)]
    result_budget: usize,

    #[command(flatten)]
    transport: Transport,
}

#[tokio::main]
async fn main() -> ExitCode {
    keel_examples::exit(run(Options::parse()).await)
}

async fn run(options: Options) -> anyhow::Result<()> {
    ensure!(options.root.is_dir(), "{} is not a folder", options.root.display());
    ensure!(
        !options.transport.is_public(),
        "The demo keys are no secret, so they serve loopback only"
    );
    let forge = Arc::new(Forge::new(options.root));
    let quick = Duration::from_secs(30);
    let mut all = Toolset::new("forge")
        .mount(forge.shared_repositories_toolset().timeout(quick))
        .mount(forge.shared_files_toolset().timeout(quick))
        .mount(forge.shared_issues_toolset().timeout(quick))
        .mount(forge.shared_builds_toolset())
        .around(access::redact);
    if options.search {
        all = all.searchable("git repositories, and their files, issues and builds");
    }
    let server = Server::builder("forge", env!("CARGO_PKG_VERSION"))
        .title("Forge")
        .result_budget(options.result_budget)
        .mount(all)
        .build()?
        .select(&Selection::new().toolsets(options.toolsets).read_only(options.read_only))?;

    let transport =
        options.transport.suggest("list_repositories", json!({})).suggest_key("demo-ada");
    transport.serve_with(server, |http| http.verifier(DemoKeys).allow_selection()).await
}
