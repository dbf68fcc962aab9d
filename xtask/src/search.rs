//! Measures the search on the tools of github/github-mcp-server. Those are not part of the project,
//! so CI does not run this.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use mcp_server::{Server, Tool, Toolset, protocol, testing::TestClient};
use serde_json::{Value, json};

use crate::workspace;

/// What a model asks for, and the tools that would do it.
type Request = (&'static str, &'static [&'static str]);

/// Model-written before the search was tuned, and then used to tune it.
const REQUESTS: [Request; 20] = [
    ("open a new bug report in the repository", &["create_issue", "issue_write"]),
    ("merge pull request 42", &["merge_pull_request"]),
    ("why did the CI job fail, show me the logs", &["get_job_logs"]),
    ("read the README file", &["get_file_contents"]),
    ("who last changed this line of the file", &["get_file_blame"]),
    ("make a new branch off main", &["create_branch"]),
    ("find where a function is used in the code", &["search_code"]),
    ("what is the newest release", &["get_latest_release"]),
    ("leave a comment on an issue", &["add_issue_comment"]),
    ("ask a colleague to review my PR", &["request_pull_request_reviewers", "update_pull_request"]),
    ("which dependencies have known vulnerabilities", &["list_dependabot_alerts"]),
    ("show my unread notifications", &["list_notifications"]),
    ("rerun the failed workflow", &["actions_run_trigger"]),
    ("commit several files at once", &["push_files"]),
    ("close an issue as not planned", &["update_issue_state", "issue_write"]),
    ("see the diff of a pull request", &["pull_request_read"]),
    ("which user am I signed in as", &["get_me"]),
    ("share a code snippet as a gist", &["create_gist"]),
    ("were any API keys leaked in the repo", &["list_secret_scanning_alerts"]),
    ("recent commit history of a branch", &["list_commits"]),
];
/// Written and labelled by another model, which saw only the tools. Nothing was tuned on these.
const HELD_OUT: [Request; 20] = [
    ("file a bug report", &["create_issue", "issue_write"]),
    ("close an issue as not planned", &["update_issue_state", "issue_write"]),
    ("check whether this bug was already reported", &["search_issues", "find_duplicate"]),
    ("show the diff of a PR", &["pull_request_read"]),
    (
        "approve a pull request",
        &[
            "create_pull_request_review",
            "pull_request_review_write",
            "submit_pending_pull_request_review",
        ],
    ),
    ("squash and land my PR", &["merge_pull_request"]),
    (
        "ask a teammate to review my changes",
        &["request_pull_request_reviewers", "update_pull_request"],
    ),
    ("read the README of a repo", &["get_file_contents"]),
    ("commit several edited files at once", &["push_files"]),
    ("why did the CI build fail", &["get_job_logs"]),
    ("rerun the failed workflow", &["actions_run_trigger"]),
    ("check for vulnerable dependencies in my repo", &["list_dependabot_alerts"]),
    ("were any API keys leaked", &["list_secret_scanning_alerts"]),
    ("what is the newest published version", &["get_latest_release", "list_releases"]),
    ("reply to a discussion thread", &["discussion_comment_write"]),
    ("move a card on the project board", &["projects_write"]),
    ("who am I logged in as", &["get_me"]),
    ("make a new label with a color", &["label_write"]),
    ("show repos I have starred", &["list_starred_repositories"]),
    ("clear my unread notifications", &["mark_all_notifications_read", "dismiss_notification"]),
];
const LEAST_FOUND: usize = 18;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The folder pkg/github/__toolsnaps__ of a checkout of github/github-mcp-server
    folder: PathBuf,
}

pub(crate) fn measure(options: &Options) -> Result<()> {
    let mut toolset = Toolset::new("github");
    for file in
        fs::read_dir(&options.folder).with_context(|| format!("reading {:?}", options.folder))?
    {
        let info: protocol::Tool = workspace::read_json(&file?.path())?;
        let tool = Tool::with_schema(info.name, info.input_schema, |_, _| async {});
        let tool = tool.description(info.description.unwrap_or_default());
        toolset = toolset.tool(tool.annotations(info.annotations.unwrap_or_default()));
    }
    let serve = |toolset| {
        Server::builder("github", "1.0.0").mount(toolset).build().map(|it| TestClient::new(&it))
    };
    let (plain, searched) = (serve(toolset.clone())?, serve(toolset.searchable("GitHub"))?);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        for client in [&plain, &searched] {
            let tools = client.list_tools().await?;
            println!(
                "{} tools are listed in {} bytes.",
                tools.len(),
                json!(tools).to_string().len()
            );
        }
        let found = judge(&searched, &REQUESTS).await?;
        judge(&searched, &HELD_OUT).await?;
        ensure!(found >= LEAST_FOUND, "the target for the first requests is {LEAST_FOUND}");
        Ok(())
    })
}

/// Gives how many of the requests have a right tool among the first five.
async fn judge(client: &TestClient, requests: &[Request]) -> Result<usize> {
    let mut places = Vec::new();
    for (request, right) in requests {
        let result = client.tool("search_tools", json!({ "query": request })).await?;
        let found: Vec<Value> =
            serde_json::from_str(result.first_text().unwrap_or_default()).unwrap_or_default();
        let place = found.iter().position(|tool| right.iter().any(|name| tool["name"] == *name));
        println!("{:>4}  {request}", place.map_or("none".into(), |it| (it + 1).to_string()));
        places.extend(place);
    }
    let (found, first) = (places.len(), places.iter().filter(|place| **place == 0).count());
    println!(
        "Of {} requests, {found} have a right tool among the first five, and {first} first.",
        requests.len()
    );
    Ok(found)
}
