//! The toolset `repositories`: what there is, and its history.

use git2::{BranchType, Oid, Repository};
use mcp_macros::toolset;
use mcp_server::{Ctx, Json, Page, PageCursor, RelativePath, ToolError, UserErr, blocking};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    access::WRITE,
    git::{self, Forge, Place},
};

pub(crate) const PAGE_ITEMS: usize = 50;

#[derive(Serialize, JsonSchema)]
struct Commit {
    id: String,
    author: String,
    message: String,
}

#[toolset(repositories)]
impl Forge {
    /// Lists the names of the repositories.
    #[tool(read_only)]
    fn list_repositories(&self) -> Result<Json<Vec<String>>, ToolError> {
        let mut names = Vec::new();
        for entry in self.root.read_dir()? {
            let entry = entry?;
            if Repository::open(entry.path()).is_ok() {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        names.sort();
        Ok(Json(names))
    }

    /// Lists a repository's branches.
    #[tool(read_only)]
    fn list_branches(&self, repo: RelativePath) -> Result<Json<Vec<String>>, ToolError> {
        let (repository, mut names) = (self.open(&repo)?, Vec::new());
        for branch in repository.branches(Some(BranchType::Local))? {
            names.push(String::from_utf8_lossy(branch?.0.name_bytes()?).into_owned());
        }
        names.sort();
        Ok(Json(names))
    }

    /// Starts a new branch.
    #[tool(destructive = false, scopes = [WRITE])]
    fn create_branch(
        &self,
        #[serde(flatten)] from: Place,
        name: String,
    ) -> Result<String, ToolError> {
        let repository = self.open(&from.repo)?;
        let start = git::commit(&repository, from.at.as_deref())?;
        repository
            .branch(&name, &start, false)
            .map_err(|error| error.message().to_owned())
            .user_err()?;
        Ok(format!("`{name}` begins at {}.", start.id()))
    }

    /// Lists the history of commits, newest first, along first parents.
    #[tool(read_only)]
    async fn list_commits(
        &self,
        ctx: Ctx,
        #[serde(flatten)] place: Place,
        cursor: Option<PageCursor>,
    ) -> Result<Json<Page<Commit>>, ToolError> {
        let start = ctx.position::<String>(cursor).await?.or(place.at);
        let repository = self.open(&place.repo)?;
        let (commits, next) = blocking(move || history(&repository, start.as_deref())).await?;
        ctx.page(commits, next.map(|id| id.to_string())).await
    }
}

/// One page, and the commit that the next begins with.
fn history(
    repository: &Repository,
    start: Option<&str>,
) -> Result<(Vec<Commit>, Option<Oid>), ToolError> {
    let mut all =
        std::iter::successors(Some(git::commit(repository, start)?), |it| it.parent(0).ok());
    let page = all.by_ref().take(PAGE_ITEMS).map(|commit| Commit {
        id: commit.id().to_string(),
        author: String::from_utf8_lossy(commit.author().name_bytes()).into_owned(),
        message: String::from_utf8_lossy(commit.message_bytes()).trim_end().to_owned(),
    });
    Ok((page.collect(), all.next().map(|commit| commit.id())))
}
