//! The releases, whose API and stored formats are promised.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::{process, workspace};

/// It has the server alone, and version 1 of each of the server's formats.
pub(crate) const FIRST: &str = "982e578429b6";
/// A commit with the API of each release. The second adds the client, gateway, sign-in and command.
pub(crate) const ALL: [&str; 2] = [FIRST, "36a191a27cca"];

/// Gives the folder of a release's source. It is kept between runs, so that cargo builds it once.
pub(crate) fn check_out(revision: &str) -> Result<PathBuf> {
    let folder = workspace::target().join(format!("release-{revision}"));
    if folder.is_dir() {
        return Ok(folder);
    }
    let scratch = workspace::scratch(&format!("release-{revision}"))?;
    let unfinished = scratch.join("source");
    fs::create_dir(&unfinished)?;
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.current_dir(workspace::root()).env("GIT_INDEX_FILE", scratch.join("index"));
        process::output(git.arg("--work-tree").arg(&unfinished).args(arguments))
    };
    git(&["read-tree", revision])
        .with_context(|| format!("this clone lacks {revision}; fetch the whole history"))?;
    git(&["checkout-index", "--all"])?;
    fs::rename(unfinished, &folder)?;
    Ok(folder)
}

/// Cargo in the release's `source`. It shares the checkout's compiled dependencies, and puts what
/// it makes in `output`.
pub(crate) fn cargo(source: &Path, output: &Path) -> Command {
    let mut cargo = workspace::cargo_into(output);
    // Cargo would take the two workspaces' crates for the same ones, and reuse one as the other.
    // Under a wrapper, even one that does nothing, it keeps them apart.
    cargo.current_dir(source).env("RUSTC_WORKSPACE_WRAPPER", "env");
    cargo
}
