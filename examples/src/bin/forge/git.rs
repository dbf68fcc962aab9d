//! Opens repositories, and reads their commits and files.

use std::{path::PathBuf, time::Duration};

use git2::{Commit, ErrorCode, FileMode, Oid, Repository, TreeWalkMode, TreeWalkResult};
use mcp_server::{RelativePath, ToolError};

/// The folder of repositories. Each toolset is one of its `impl` blocks.
pub(crate) struct Forge {
    pub(crate) root: PathBuf,
}

/// Where to look. Tools take it as flattened parameters.
#[derive(Clone, serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Place {
    /// The repository's name.
    pub(crate) repo: RelativePath,
    /// A branch, tag or commit. By default, the repository's current one.
    pub(crate) at: Option<String>,
}

impl Forge {
    pub(crate) fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub(crate) fn open(&self, repo: &RelativePath) -> Result<Repository, ToolError> {
        Repository::open(self.root.join(repo)).map_err(|error| match error.code() {
            ErrorCode::NotFound => ToolError::user(format!("There is no repository `{repo}`.")),
            _ => error.into(),
        })
    }
}

pub(crate) fn commit<'a>(
    repository: &'a Repository,
    at: Option<&str>,
) -> Result<Commit<'a>, ToolError> {
    let at = at.filter(|at| !at.is_empty()).unwrap_or("HEAD");
    let found = repository.revparse_single(at).and_then(|object| object.peel_to_commit());
    found.map_err(|_| ToolError::user(format!("There is no branch, tag or commit `{at}`.")))
}

/// The path and id of each file, in git's order.
pub(crate) fn files(commit: &Commit<'_>) -> Result<Vec<(String, Oid)>, ToolError> {
    let mut files = Vec::new();
    commit.tree()?.walk(TreeWalkMode::PreOrder, |folder, entry| {
        if ![FileMode::Tree, FileMode::Commit].map(i32::from).contains(&entry.filemode()) {
            files.push((
                format!("{folder}{}", String::from_utf8_lossy(entry.name_bytes())),
                entry.id(),
            ));
        }
        TreeWalkResult::Ok
    })?;
    Ok(files)
}

/// The error of a write that git refused because another came between.
pub(crate) fn write_error(error: git2::Error) -> ToolError {
    match error.code() {
        ErrorCode::Locked | ErrorCode::Modified | ErrorCode::Exists => {
            ToolError::retry_after(Duration::from_secs(1), "Someone else is changing that.")
        }
        _ => error.into(),
    }
}
