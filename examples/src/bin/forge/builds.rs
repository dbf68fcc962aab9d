//! The toolset `builds`. A build checks a commit's files, and runs nothing from the repository.

use std::{fmt::Write, sync::Arc};

use mcp_macros::toolset;
use mcp_server::{Ctx, Json, Page, PageCursor, RelativePath, ToolError, blocking};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{
    access::WRITE,
    git::{self, Forge, Place},
    records::{self, Record},
};

#[derive(Serialize, Deserialize)]
struct Build {
    outcome: Outcome,
    log: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Outcome {
    number: usize,
    commit: String,
    /// The build passed if this is 0.
    faults: usize,
}

impl Record for Build {
    const KIND: &str = "build";
}

#[toolset(builds)]
impl Forge {
    /// Runs a build, which checks that no file has conflict markers, and that each JSON and TOML
    /// file parses.
    #[tool(task, destructive = false, timeout = "10m", scopes = [WRITE])]
    async fn run_build(
        self: Arc<Self>,
        ctx: Ctx,
        #[serde(flatten)] place: Place,
    ) -> Result<Json<Outcome>, ToolError> {
        blocking(move || self.build(&ctx, &place)).await.map(Json)
    }

    /// Lists a repository's builds, oldest first.
    #[tool(read_only)]
    async fn list_builds(
        &self,
        ctx: Ctx,
        repo: RelativePath,
        cursor: Option<PageCursor>,
    ) -> Result<Json<Page<Outcome>>, ToolError> {
        let start = ctx.position(cursor).await?.unwrap_or(1);
        let repository = self.open(&repo)?;
        let (builds, next) =
            blocking(move || records::page(&repository, start, |_: &Build| true)).await?;
        ctx.page(builds.into_iter().map(|build| build.outcome), next).await
    }

    /// Reads a build's log, which says why it failed.
    #[tool(read_only, result_budget = 20_000)]
    fn get_build_log(&self, repo: RelativePath, number: usize) -> Result<String, ToolError> {
        Ok(records::get::<Build>(&self.open(&repo)?, number)?.log)
    }

    fn build(&self, ctx: &Ctx, place: &Place) -> Result<Outcome, ToolError> {
        let repository = self.open(&place.repo)?;
        let commit = git::commit(&repository, place.at.as_deref())?;
        let (files, mut failures, mut passes) = (git::files(&commit)?, Vec::new(), String::new());
        for (done, (path, id)) in files.iter().enumerate() {
            if ctx.is_cancelled() {
                return Err(ToolError::cancelled());
            }
            ctx.progress(done as f64, files.len() as f64);
            match fault(path, repository.find_blob(*id)?.content()) {
                Some(fault) => failures.push(format!("FAILED {path}: {fault}\n")),
                None => writeln!(passes, "ok {path}")?,
            }
        }
        // Failures come first, so that they are in the first part of a long log.
        let (log, commit) = (failures.concat() + &passes, commit.id().to_string());
        let make =
            |number| Build { outcome: Outcome { number, commit, faults: failures.len() }, log };
        Ok(records::add(&repository, make)?.outcome)
    }
}

fn fault(path: &str, bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bytes);
    let text = text.trim_start_matches('\u{feff}');
    if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<< ")) {
        return Some(format!("line {} has a conflict marker", index + 1));
    }
    match path.rsplit_once('.')?.1 {
        "json" => Some(serde_json::from_str::<IgnoredAny>(text).err()?.to_string()),
        "toml" => Some(toml::from_str::<IgnoredAny>(text).err()?.message().to_owned()),
        _ => None,
    }
}
