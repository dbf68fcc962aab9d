//! The crates that are published, as their manifests describe them.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::{process, workspace};

#[derive(Deserialize)]
pub(crate) struct Library {
    pub(crate) name: String,
    pub(crate) version: String,
    /// What each feature turns on.
    pub(crate) features: BTreeMap<String, Vec<String>>,
    /// The registries that it is limited to.
    publish: Option<Vec<String>>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

impl Library {
    /// Those of the workspace in this folder.
    pub(crate) fn all(root: &Path) -> Result<Vec<Self>> {
        #[derive(Deserialize)]
        struct Metadata {
            packages: Vec<Library>,
        }
        let mut cargo = workspace::cargo();
        cargo.current_dir(root).args(["metadata", "--no-deps", "--format-version=1"]);
        let Metadata { mut packages } = serde_json::from_str(&process::output(&mut cargo)?)?;
        packages.retain(|package| package.publish.is_none());
        ensure!(!packages.is_empty(), "{} publishes no crate", root.display());
        Ok(packages)
    }

    /// The name that code imports it by. `None` for the command, which has only a program.
    pub(crate) fn crate_name(&self) -> Option<&str> {
        let is_library = |target: &&Target| target.kind == ["lib"] || target.kind == ["proc-macro"];
        Some(&self.targets.iter().find(is_library)?.name)
    }
}
