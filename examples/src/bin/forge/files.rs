//! The toolset `files`: reading, searching and committing them.

use std::{fmt::Write, path::Path, sync::Arc};

use git2::{BranchType, FileMode, Signature, build::TreeUpdateBuilder};
use mcp_macros::toolset;
use mcp_server::{
    Base64, Ctx, Json, RelativePath, ToolError, WithContent, blocking, expand_uri,
    protocol::{self, BlobResourceContents, ResourceContents, TextResourceContents},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    access::{Author, WRITE},
    git::{self, Forge, Place},
};

/// What a commit changes, and why.
#[derive(Deserialize, JsonSchema)]
struct Change {
    /// The repository's name.
    repo: RelativePath,
    /// The branch to commit to. It cannot be one that is checked out.
    branch: String,
    path: RelativePath,
    /// The commit's message.
    message: String,
}

#[derive(Serialize, JsonSchema)]
struct Committed {
    commit: String,
}

#[toolset(files)]
impl Forge {
    /// Lists the paths of all files, or of those in one folder and below it.
    #[tool(read_only)]
    fn list_files(
        &self,
        #[serde(flatten)] place: Place,
        folder: Option<RelativePath>,
    ) -> Result<String, ToolError> {
        let repository = self.open(&place.repo)?;
        let paths = git::files(&git::commit(&repository, place.at.as_deref())?)?
            .into_iter()
            .map(|(path, _)| path);
        let inside =
            paths.filter(|path| folder.as_ref().is_none_or(|it| Path::new(path).starts_with(it)));
        Ok(inside.collect::<Vec<_>>().join("\n"))
    }

    /// Reads the contents of a text file.
    #[tool(read_only)]
    fn read_file(
        &self,
        #[serde(flatten)] place: Place,
        path: RelativePath,
    ) -> Result<String, ToolError> {
        String::from_utf8(self.bytes(&place, &path)?).or_else(|_| {
            let uri = file_uri(&place.repo, &path, place.at.as_deref())?;
            Err(ToolError::user(format!("That file is not UTF-8 text. Read the resource {uri}")))
        })
    }

    /// Searches the code for lines that contain a text.
    #[tool(read_only)]
    fn search_code(
        &self,
        ctx: Ctx,
        #[serde(flatten)] place: Place,
        #[schemars(length(min = 1))] text: String,
    ) -> Result<String, ToolError> {
        let (repository, mut found) = (self.open(&place.repo)?, String::new());
        for (path, id) in git::files(&git::commit(&repository, place.at.as_deref())?)? {
            if ctx.is_cancelled() {
                return Err(ToolError::cancelled());
            }
            let blob = repository.find_blob(id)?;
            let lines = str::from_utf8(blob.content()).unwrap_or_default().lines().zip(1..);
            for (line, number) in lines.filter(|(line, _)| line.contains(&text)) {
                writeln!(found, "{path}:{number}: {}", line.trim_start_matches('\u{feff}'))?;
            }
        }
        Ok(if found.is_empty() { "No line has that text.".into() } else { found })
    }

    /// Commits a text file, new or changed.
    #[tool(scopes = [WRITE])]
    fn write_file(
        &self,
        #[from_ctx] author: Author,
        #[serde(flatten)] change: Change,
        text: String,
    ) -> Result<WithContent<Committed>, ToolError> {
        self.upload_file(author, change, Base64(text.into_bytes()))
    }

    /// Commits a binary file, such as an image.
    #[tool(scopes = [WRITE])]
    fn upload_file(
        &self,
        #[from_ctx] author: Author,
        #[serde(flatten)] change: Change,
        bytes: Base64,
    ) -> Result<WithContent<Committed>, ToolError> {
        let commit = self.commit(&author, &change, Some(&bytes.0))?;
        let link = protocol::Resource::new(
            file_uri(&change.repo, &change.path, Some(&commit))?,
            change.path.as_str(),
        );
        Ok(Json(Committed { commit }).with_content([link]))
    }

    /// Commits the removal of a file, once the user agrees.
    #[tool(destructive, scopes = [WRITE])]
    async fn delete_file(
        self: Arc<Self>,
        ctx: Ctx,
        #[from_ctx] author: Author,
        #[serde(flatten)] change: Change,
    ) -> Result<Json<Committed>, ToolError> {
        ctx.confirm("confirm", format!("Delete {} from {}?", change.path, change.branch)).await?;
        let commit =
            ctx.once("delete", || blocking(move || self.commit(&author, &change, None))).await?;
        Ok(Json(Committed { commit }))
    }

    /// A file of a repository.
    #[resource("forge://{repo}/files/{+path}{?at}")]
    fn file(
        &self,
        uri: String,
        repo: RelativePath,
        path: RelativePath,
        at: Option<String>,
    ) -> Result<ResourceContents, ToolError> {
        let found = self.bytes(&Place { repo, at }, &path);
        let bytes = found
            .map_err(|error| if error.is_user() { ToolError::not_found(error) } else { error })?;
        Ok(match str::from_utf8(&bytes) {
            Ok(text) => TextResourceContents::new(uri, text).into(),
            Err(_) => BlobResourceContents::from_bytes(uri, &bytes).into(),
        })
    }

    fn bytes(&self, place: &Place, path: &RelativePath) -> Result<Vec<u8>, ToolError> {
        let repository = self.open(&place.repo)?;
        let entry = git::commit(&repository, place.at.as_deref())?.tree()?.get_path(path.as_ref());
        let blob = entry.and_then(|entry| repository.find_blob(entry.id()));
        Ok(blob.map_err(|_| no_file(path))?.content().to_vec())
    }

    /// Gives the new commit's id. With no `bytes`, it removes the file.
    fn commit(
        &self,
        author: &Author,
        change: &Change,
        bytes: Option<&[u8]>,
    ) -> Result<String, ToolError> {
        let (repository, Change { branch: name, path, message, .. }) =
            (self.open(&change.repo)?, change);
        let branch = repository.find_branch(name, BranchType::Local);
        let branch =
            branch.map_err(|_| ToolError::user(format!("There is no branch `{name}`.")))?;
        // Moving that branch would leave someone's working files looking like an undo of the commit.
        if branch.is_head() && !repository.is_bare() {
            return Err(ToolError::user(format!(
                "`{name}` is checked out. Create another branch."
            )));
        }
        let parent = branch.get().peel_to_commit()?;
        let (tree, mut update) = (parent.tree()?, TreeUpdateBuilder::new());
        let mode = tree.get_path(path.as_ref()).ok().map(|entry| entry.filemode());
        let is = |other: FileMode| mode == Some(other.into());
        let staged = match bytes {
            _ if is(FileMode::Tree) => {
                return Err(ToolError::user(format!("`{path}` is a folder.")));
            }
            Some(bytes) => {
                let mode = if is(FileMode::BlobExecutable) {
                    FileMode::BlobExecutable
                } else {
                    FileMode::Blob
                };
                update.upsert(path.as_str(), repository.blob(bytes)?, mode)
            }
            None if mode.is_none() => return Err(no_file(path)),
            None => update.remove(path.as_str()),
        };
        let tree = staged.and_then(|update| update.create_updated(&repository, &tree));
        let tree = tree.map_err(|error| {
            ToolError::user(format!("git refuses that path: {}", error.message()))
        })?;
        let (tree, signature) =
            (repository.find_tree(tree)?, Signature::now(&author.name, &author.email)?);
        let reference = format!("refs/heads/{name}");
        let id =
            repository.commit(Some(&reference), &signature, &signature, message, &tree, &[&parent]);
        Ok(id.map_err(git::write_error)?.to_string())
    }
}

fn no_file(path: &RelativePath) -> ToolError {
    ToolError::user(format!("There is no file `{path}`."))
}

fn file_uri(
    repo: &RelativePath,
    path: &RelativePath,
    at: Option<&str>,
) -> Result<String, ToolError> {
    expand_uri("forge://{repo}/files/{+path}{?at}", json!({ "repo": repo, "path": path, "at": at }))
}
