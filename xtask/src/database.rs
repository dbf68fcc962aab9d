//! A PostgreSQL server of a check's own, on loopback.

use std::{
    fs::{self, File},
    os::unix::fs::{PermissionsExt, chown},
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use crate::{
    process::{self, PATIENCE, Process},
    service::{eventually, free_address, program, tethered_as},
    workspace,
};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

pub(crate) struct Database {
    server: Option<Process>,
    pub(crate) url: String,
    pub(crate) port: u16,
    log: File,
    folder: TempDir,
}

impl Database {
    /// Makes an empty one, and starts it.
    pub(crate) async fn create(log: File) -> Result<Self> {
        Self::make(log, "initdb", "--username keel --auth trust --no-locale -E UTF8").await
    }

    /// Starts a hot standby that streams from this one.
    pub(crate) async fn standby(&self) -> Result<Self> {
        let arguments = format!("-d {} --checkpoint fast --write-recovery-conf", self.url);
        Self::make(self.log.try_clone()?, "pg_basebackup", &arguments).await
    }

    /// `program` fills the folder of data.
    async fn make(log: File, program: &str, arguments: &str) -> Result<Self> {
        let (folder, port) = (TempDir::new()?, free_address()?.port());
        chown(folder.path(), user(), user())?;
        let url = format!("postgres://keel@127.0.0.1:{port}/postgres");
        let mut database = Self { server: None, url, port, log, folder };
        let mut command = database.command(user(), program)?;
        command.args(["--pgdata", "data", "--no-sync"]).args(arguments.split(' '));
        process::run(&mut command, PATIENCE)?;
        database.start().await?;
        Ok(database)
    }

    /// Writes a file that only the server's user may read.
    pub(crate) fn write(&self, relative: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let file = self.path(relative);
        fs::write(&file, contents)?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600))?;
        Ok(chown(&file, user(), user())?)
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub(crate) async fn start(&mut self) -> Result<()> {
        let settings = format!("-D data -p {} -h 127.0.0.1 -k .", self.port);
        let mut postgres = self.command(user(), "postgres")?;
        self.server = Some(Process::spawn(postgres.args(settings.split(' ')))?);
        eventually(async || self.query("SELECT 1")).await.map(drop)
    }

    /// Stops it as a crash would, so that its next start must recover.
    pub(crate) fn crash(&mut self) -> Result<()> {
        self.signal_all(Signal::CONT)?;
        let mut server = self.server.take().context("it is not running")?;
        server.signal(Signal::QUIT)?;
        server.wait(PATIENCE).map(drop)
    }

    /// Stops all its processes, so that connections stay open and get no answer.
    pub(crate) fn freeze(&self) -> Result<()> {
        self.signal_all(Signal::STOP)
    }

    pub(crate) fn query(&self, sql: &str) -> Result<String> {
        query(&self.url, sql)
    }

    /// Waits until a query gives this.
    pub(crate) async fn expect(&self, sql: &str, expected: &str) -> Result<()> {
        eventually(async || {
            let found = self.query(sql)?;
            ensure!(found == expected, "`{sql}` gives `{found}`, and not `{expected}`");
            Ok(())
        })
        .await
    }

    /// The CPU time of the server's processes that are running.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        let nanos = self.children()?.into_iter().filter_map(|child| {
            let times =
                fs::read_to_string(format!("/proc/{}/schedstat", child.as_raw_pid())).ok()?;
            times.split(' ').next()?.parse::<u64>().ok()
        });
        Ok(Duration::from_nanos(nanos.sum()))
    }

    fn children(&self) -> Result<Vec<Pid>> {
        let id = self.server.as_ref().context("it is not running")?.id();
        let children = workspace::read(format!("/proc/{id}/task/{id}/children").as_ref())?;
        Ok(children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect())
    }

    fn signal_all(&self, signal: Signal) -> Result<()> {
        self.server.as_ref().context("it is not running")?.signal(signal)?;
        // A child may have ended since it was listed.
        self.children()?.into_iter().for_each(|child| _ = kill_process(child, signal));
        Ok(())
    }

    /// A program that runs in the server's folder, and writes to its log. `None` is our own user.
    pub(crate) fn command(&self, user: Option<u32>, name: &str) -> Result<Command> {
        let mut command = tethered_as(user, program(name)?);
        command.current_dir(&self.folder).stdin(Stdio::null());
        command.stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
        Ok(command)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        _ = self.crash();
    }
}

/// Runs SQL through libpq.
pub(crate) fn query(url: &str, sql: &str) -> Result<String> {
    let mut psql = Command::new(program("psql")?);
    let output = psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-c", sql, url]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

fn user() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}
