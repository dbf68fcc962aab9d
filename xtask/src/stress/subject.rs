//! Starts the fixture, and measures its process.

use std::{env, fs, io, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::unix::pipe;

use super::{
    KIB, Run,
    fixture::{Gauges, Settings},
};
use crate::{
    process::Process,
    raw_client::{
        Era, RawClient,
        wire::{Target, Transport},
    },
    service::{eventually, tethered},
};

/// A running fixture, and a first client of it.
pub(super) struct Subject {
    process: Process,
    pub(super) client: RawClient,
    _folder: TempDir,
}

/// The server's CPU time and resident memory, at one moment or as the rise from one.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub(super) cpu: Duration,
    pub(super) memory: usize,
}

/// What must come back down after any load.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    tasks: usize,
    descriptors: usize,
}

impl Subject {
    pub(super) async fn start(run: &Run, transport: Transport, settings: Settings) -> Result<Self> {
        let mut command = tethered(env::current_exe()?);
        let folder = TempDir::new_in(&run.folder)?;
        command.arg("stress-server").arg(json!(settings).to_string()).arg(folder.path());
        if settings.has_one_arena {
            command.env("MALLOC_ARENA_MAX", "1");
        }
        let (process, client) = match transport {
            Transport::Http => {
                let (process, url) = Process::serve_http_by(command, run.log.try_clone()?)?;
                let token = settings.sharing.map(|_| "operator".into());
                (process, RawClient::connect(&Target { token, ..Target::at(&url)? }).await?)
            }
            Transport::Stdio => {
                let ((stdin, input), (output, stdout)) = (io::pipe()?, io::pipe()?);
                command.stdin(stdin).stdout(stdout).stderr(run.log.try_clone()?);
                let reader = pipe::Receiver::from_owned_fd(output.into())?;
                let writer = pipe::Sender::from_owned_fd(input.into())?;
                (Process::spawn(&mut command)?, RawClient::on_pipes(reader, writer))
            }
        };
        let mut subject = Self { process, client, _folder: folder };
        subject.client.handshake().await?;
        subject.expect_service().await?;
        Ok(subject)
    }

    pub(super) async fn expect_service(&mut self) -> Result<()> {
        self.client.echo(Era::Modern, 0, "still there").await
    }

    async fn gauges(&mut self) -> Result<Gauges> {
        let mut result = self.client.call("gauges", json!({})).await?;
        Ok(serde_json::from_value(result["structuredContent"].take())?)
    }

    /// Waits until this many calls of `hold` run.
    pub(super) async fn holding(&mut self, calls: usize) -> Result<()> {
        eventually(async || {
            let holding = self.gauges().await?.holding;
            ensure!(holding == calls, "{holding} calls are held, in place of {calls}");
            Ok(())
        })
        .await
    }

    pub(super) async fn release(&mut self) -> Result<()> {
        self.client.call("release", json!({})).await.map(drop)
    }

    pub(super) async fn held(&mut self) -> Result<Held> {
        let tasks = self.gauges().await?.tasks;
        Ok(Held { tasks, descriptors: fs::read_dir(self.proc("fd"))?.count() })
    }

    /// Waits until the server holds no more than it did.
    pub(super) async fn settle(&mut self, before: Held) -> Result<()> {
        eventually(async || {
            let now = self.held().await?;
            let is_back = now.tasks <= before.tasks && now.descriptors <= before.descriptors;
            ensure!(is_back, "a leak: {before:?} became {now:?}");
            Ok(())
        })
        .await?;
        self.holding(0).await
    }

    /// Starts a measurement.
    pub(super) async fn mark(&mut self) -> Result<Cost> {
        let cpu = self.gauges().await?.cpu;
        // This resets the peak; see proc_pid_clear_refs(5).
        fs::write(self.proc("clear_refs"), "5").context("resetting the peak of memory")?;
        Ok(Cost { cpu, memory: self.memory()? })
    }

    pub(super) async fn cost_since(&mut self, mark: Cost) -> Result<Cost> {
        Ok(Cost { cpu: self.gauges().await?.cpu - mark.cpu, memory: self.peak_since(mark)? })
    }

    /// How far memory has been above the mark. It needs no reply from the server.
    pub(super) fn peak_since(&self, mark: Cost) -> Result<usize> {
        Ok(self.status("VmHWM:")?.saturating_sub(mark.memory))
    }

    pub(super) fn memory(&self) -> Result<usize> {
        self.status("VmRSS:")
    }

    fn status(&self, field: &str) -> Result<usize> {
        let status = fs::read_to_string(self.proc("status"))?;
        let value = status.split_whitespace().skip_while(|word| *word != field).nth(1);
        Ok(value.context("the server has ended")?.parse::<usize>()? * KIB)
    }

    fn proc(&self, name: &str) -> String {
        format!("/proc/{}/{name}", self.process.id())
    }
}
