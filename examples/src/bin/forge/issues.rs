//! The toolset `issues`.

use mcp_macros::toolset;
use mcp_server::{Ctx, Json, Page, PageCursor, RelativePath, ToolError, blocking};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    access::{Author, WRITE},
    git::Forge,
    records::{self, Record},
};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Issue {
    #[serde(flatten)]
    heading: Heading,
    /// The first is the issue's own text.
    comments: Vec<Comment>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Heading {
    number: usize,
    title: String,
    open: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Comment {
    author: String,
    text: String,
}

impl Record for Issue {
    const KIND: &str = "issue";
}

#[toolset(issues)]
impl Forge {
    /// Lists a repository's open issues, or its closed ones, oldest first.
    #[tool(read_only)]
    async fn list_issues(
        &self,
        ctx: Ctx,
        repo: RelativePath,
        #[serde(default)] closed: bool,
        cursor: Option<PageCursor>,
    ) -> Result<Json<Page<Heading>>, ToolError> {
        let start = ctx.position(cursor).await?.unwrap_or(1);
        let (repository, keep) = (self.open(&repo)?, move |it: &Issue| it.heading.open != closed);
        let (issues, next) = blocking(move || records::page(&repository, start, keep)).await?;
        ctx.page(issues.into_iter().map(|issue| issue.heading), next).await
    }

    /// Reads an issue with its comments.
    #[tool(read_only)]
    fn get_issue(&self, repo: RelativePath, number: usize) -> Result<Json<Issue>, ToolError> {
        records::get(&self.open(&repo)?, number).map(Json)
    }

    /// Opens a new issue, such as a bug report.
    #[tool(destructive = false, scopes = [WRITE])]
    fn create_issue(
        &self,
        #[from_ctx] author: Author,
        repo: RelativePath,
        title: String,
        text: String,
    ) -> Result<Json<Heading>, ToolError> {
        let comments = vec![Comment { author: author.name, text }];
        let make = |number| Issue { heading: Heading { number, title, open: true }, comments };
        Ok(Json(records::add(&self.open(&repo)?, make)?.heading))
    }

    /// Adds a comment to an issue.
    #[tool(destructive = false, scopes = [WRITE])]
    fn comment_on_issue(
        &self,
        #[from_ctx] author: Author,
        repo: RelativePath,
        number: usize,
        text: String,
    ) -> Result<Json<Heading>, ToolError> {
        let add = |issue: &mut Issue| issue.comments.push(Comment { author: author.name, text });
        Ok(Json(records::change(&self.open(&repo)?, number, add)?.heading))
    }

    /// Closes an issue, or reopens it.
    #[tool(destructive = false, idempotent, scopes = [WRITE])]
    fn set_issue_state(
        &self,
        repo: RelativePath,
        number: usize,
        open: bool,
    ) -> Result<Json<Heading>, ToolError> {
        let set = |issue: &mut Issue| issue.heading.open = open;
        Ok(Json(records::change(&self.open(&repo)?, number, set)?.heading))
    }

    /// Asks for the next step on an issue.
    #[prompt]
    fn triage(&self, repo: RelativePath, number: usize) -> Result<String, ToolError> {
        let issue = serde_json::to_string(&self.get_issue(repo, number)?.0)?;
        Ok(format!("Find the code that this issue is about, and suggest a next step.\n\n{issue}"))
    }
}
