//! Skills: folders of instructions that a server ships for the model, each with a `SKILL.md`.
//!
//! ```
//! use mcp_server::{Server, skills::Skills};
//!
//! let text = "---\nname: refunds\ndescription: How to refund an order.\n---\nAsk first.\n";
//! let skills = Skills::from_files([("refunds/SKILL.md", text)])?;
//! let server = Server::builder("shop", "1.0.0").extension(skills).build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod folder;
mod front_matter;
mod serve;
mod skill;

use std::{path::Path, time::Duration};

pub use error::SkillError;
use skill::{NO_SKILL, Source, Tree};

use crate::{CacheHint, Extension};

/// The name under which servers declare the extension.
pub const EXTENSION: &str = mcp_protocol::skills::EXTENSION;

/// The extension, for [`ServerBuilder::extension`](crate::ServerBuilder::extension).
///
/// Every file is read once, when it is added, so its digest stays true and no request reaches the
/// disk. The file `a/b.md` of the skill `refunds` becomes the resource `skill://refunds/a/b.md`.
#[derive(Debug)]
#[must_use]
pub struct Skills {
    tree: Tree,
    scopes: Vec<String>,
    cache: CacheHint,
    /// The faults of the skills that were left out.
    skipped: Vec<String>,
}

impl Skills {
    /// The skills in a folder, at any depth. The folder may also be one skill itself.
    ///
    /// Names that begin with a dot are passed over, as are `__pycache__` and files outside any
    /// skill.
    ///
    /// # Errors
    ///
    /// If there is no skill, a symbolic link leads out of the folder, or a skill cannot be read, is
    /// malformed, or is past the specification's limits of 512 files and 16 MiB. The error lists
    /// all such faults.
    pub fn from_folder(folder: impl AsRef<Path>) -> Result<Self, SkillError> {
        let (tree, faults) = folder::load(folder.as_ref())?;
        SkillError::check(faults).map(|()| Self::of(tree))
    }

    /// Like [`from_folder`](Self::from_folder), but leaves out each skill that has a fault, with a
    /// warning when the server is built. It suits a folder that other people fill.
    ///
    /// # Errors
    ///
    /// If the folder cannot be read, or no skill is left.
    pub fn from_folder_skipping_faulty(folder: impl AsRef<Path>) -> Result<Self, SkillError> {
        let (tree, faults) = folder::load(folder.as_ref())?;
        match SkillError::check(faults) {
            Ok(()) => Ok(Self::of(tree)),
            Err(error) if tree.skills.is_empty() => Err(error),
            Err(error) => Ok(Self { skipped: error.faults().to_vec(), ..Self::of(tree) }),
        }
    }

    /// The skills made of these files, which may come from `include_bytes!`. A path is relative,
    /// with `/` between its parts, as in `refunds/SKILL.md`.
    ///
    /// # Errors
    ///
    /// As for [`from_folder`](Self::from_folder), and if a path is malformed, given twice, or
    /// outside any skill.
    pub fn from_files(
        files: impl IntoIterator<Item = (impl Into<String>, impl Into<Vec<u8>>)>,
    ) -> Result<Self, SkillError> {
        let files = files.into_iter().map(|(path, data)| (path.into(), Source::Bytes(data.into())));
        let (tree, faults) = Tree::load(files.collect());
        SkillError::check(faults)?;
        if tree.skills.is_empty() {
            return Err(SkillError::new("the files given", NO_SKILL));
        }
        Ok(Self::of(tree))
    }

    fn of(tree: Tree) -> Self {
        Self {
            tree,
            scopes: Vec::new(),
            cache: CacheHint::private(Duration::ZERO),
            skipped: Vec::new(),
        }
    }

    /// Adds the skills of `other`. All of them then need the scopes of both, and have this one's
    /// cache hint.
    ///
    /// # Errors
    ///
    /// If a skill of one is also in the other, or inside one of its skills.
    pub fn and(mut self, other: Self) -> Result<Self, SkillError> {
        self.tree.join(other.tree)?;
        self.skipped.extend(other.skipped);
        Ok(self.scopes(other.scopes))
    }

    /// Requires all of these scopes for the extension's methods, and for reading a file. As with
    /// any resource, others still see the files' names in `resources/list`.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.scopes.extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Lets clients reuse lists and contents. By default they are never fresh, and private.
    pub fn cache(self, cache: CacheHint) -> Self {
        Self { cache, ..self }
    }
}

impl From<Skills> for Extension {
    fn from(Skills { tree, scopes, cache, skipped }: Skills) -> Self {
        let warnings = skipped.iter().map(|fault| format!("a skill is left out: {fault}"));
        warnings.fold(serve::extension(tree, scopes, cache), Extension::warning)
    }
}
