//! A process that serves the fixture, built from the release or from this tree.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::Value;

use crate::{
    process::Process,
    raw_client::{RawClient, wire::Target},
    release,
    service::{eventually, free_address, tethered},
    workspace,
};

/// How to start the fixture.
pub(super) struct Build {
    pub(super) label: &'static str,
    program: PathBuf,
    subcommand: Option<&'static str>,
}

impl Build {
    pub(super) fn of_this_tree() -> Result<Self> {
        Ok(Self { label: "new", program: env::current_exe()?, subcommand: Some("upgrade-server") })
    }

    pub(super) fn of_release() -> Result<Self> {
        let source = release::check_out(release::FIRST)?;
        let file = source.join("examples/src/bin/upgrade.rs");
        let text = concat!(
            "#![allow(missing_docs)]\nmod fixture {\n",
            include_str!("fixture.rs"),
            "}\nfn main() -> anyhow::Result<()> { fixture::serve(clap::Parser::parse()) }\n",
        );
        // Cargo goes by the file's time.
        if fs::read_to_string(&file).ok().as_deref() != Some(text) {
            fs::write(&file, text)?;
        }
        let mut cargo = release::cargo(&source, &source.join("target"));
        // There are no examples, but asking for them gives the dependencies the features that they
        // have under `cargo build --all-targets`, so that the two share them.
        cargo.args(["build", "--locked", "--workspace", "--examples"]);
        let program = workspace::executable(&mut cargo, "upgrade")?;
        Ok(Self { label: "old", program, subcommand: None })
    }
}

pub(super) struct Replica<'a> {
    build: &'a Build,
    pub(super) target: Target,
    store: OsString,
    pub(super) folder: &'a Path,
    process: Option<Process>,
}

impl<'a> Replica<'a> {
    pub(super) async fn start(build: &'a Build, store: OsString, folder: &'a Path) -> Result<Self> {
        let target = Target::new(free_address()?);
        let mut replica = Self { build, target, store, folder, process: None };
        replica.spawn().await?;
        Ok(replica)
    }

    pub(super) fn label(&self) -> &'static str {
        self.build.label
    }

    /// Whether it is built from this tree.
    pub(super) fn is_new(&self) -> bool {
        self.build.subcommand.is_some()
    }

    /// Ends the process with a signal, and starts another.
    pub(super) async fn restart(&mut self, signal: Signal) -> Result<()> {
        let mut process = self.process.take().context("it is not running")?;
        process.signal(signal)?;
        eventually(async || process.wait(Duration::ZERO)).await?;
        self.spawn().await
    }

    pub(super) async fn connect(&self) -> Result<RawClient> {
        RawClient::connect(&self.target).await
    }

    /// Fails for anything but a result.
    pub(super) async fn post(&self, request: &Value) -> Result<Value> {
        result_of(self.connect().await?.ask(request).await?)
    }

    async fn spawn(&mut self) -> Result<()> {
        let log = self.folder.join(format!("{}.log", self.label()));
        let mut command = tethered(&self.build.program);
        command.args(self.build.subcommand).arg(self.label()).arg(self.target.address.to_string());
        command.arg(&self.store).arg(self.folder).stdin(Stdio::null());
        command.stderr(File::options().create(true).append(true).open(log)?);
        self.process = Some(Process::spawn(&mut command)?);
        eventually(async || self.connect().await).await.map(drop)
    }
}

pub(super) fn result_of(mut reply: Value) -> Result<Value> {
    ensure!(reply["result"].is_object(), "in place of a result came {:.300}", reply.to_string());
    Ok(reply["result"].take())
}
