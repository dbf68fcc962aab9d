//! A user's crate in a scratch folder, with the newest versions of its dependencies.

use std::{
    collections::BTreeSet,
    fs,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::server::{self, Server, cargo, run};

const NAME: &str = "outbox";

pub(super) struct Project {
    pub(super) sdk: Server,
    folder: PathBuf,
}

impl Project {
    pub(super) fn starter() -> Result<Self> {
        let (project, keel) = (Self::empty(Server::Keel)?, server::main_workspace());
        let mut new = cargo(&server::target());
        new.current_dir(keel).args(["run", "--quiet", "--package=keel-mcp-cli", "--", "new"]);
        run(new.arg(&project.folder).arg("--path").arg(keel))?;
        Ok(project)
    }

    pub(super) fn twin() -> Result<Self> {
        let project = Self::empty(Server::Rmcp)?;
        fs::create_dir_all(project.folder.join("src"))?;
        for file in ["Cargo.toml", "src/main.rs", "src/mail.rs"] {
            fs::copy(server::workspace().join("twin").join(file), project.folder.join(file))?;
        }
        Ok(project)
    }

    fn empty(sdk: Server) -> Result<Self> {
        let parent = server::target().join("bench/weight").join(sdk.to_string());
        if parent.exists() {
            fs::remove_dir_all(&parent)?;
        }
        fs::create_dir_all(&parent)?;
        Ok(Self { sdk, folder: parent.join(NAME) })
    }

    /// With cargo's own settings, whatever the shell has set.
    fn cargo(&self) -> Command {
        let mut cargo = cargo(&self.folder.join("target"));
        cargo.current_dir(&self.folder);
        cargo.env_remove("CARGO_INCREMENTAL").env_remove("CARGO_PROFILE_DEV_DEBUG");
        cargo
    }

    /// This also downloads the crates, which is no part of a build's time.
    pub(super) fn crates(&self) -> Result<usize> {
        let tree = run(self.cargo().args(["tree", "--edges=normal,build", "--prefix=none"]))?;
        let crates: BTreeSet<Vec<_>> =
            tree.lines().skip(1).map(|line| line.split(' ').take(2).collect()).collect();
        Ok(crates.len())
    }

    pub(super) fn clean_build(&self) -> Result<Duration> {
        run(self.cargo().args(["clean", "--quiet"]))?;
        let profile = ["--config=profile.release.lto=true", "--config=profile.release.strip=true"];
        timed(self.cargo().args(["build", "--quiet", "--release"]).args(profile))
    }

    pub(super) fn program(&self) -> PathBuf {
        self.folder.join("target/release").join(NAME)
    }

    pub(super) fn mib(&self) -> Result<f64> {
        Ok(fs::metadata(self.program())?.len() as f64 / 1024.0 / 1024.0)
    }

    /// Replaces the file of tools, and makes a debug build.
    pub(super) fn rebuild(&self, tools: &str) -> Result<Duration> {
        fs::write(self.folder.join("src/mail.rs"), tools)?;
        timed(self.cargo().args(["build", "--quiet"]))
    }
}

fn timed(command: &mut Command) -> Result<Duration> {
    let began = Instant::now();
    run(command)?;
    Ok(began.elapsed())
}
