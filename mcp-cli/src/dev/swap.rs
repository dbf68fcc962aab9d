//! Starts a new version of the server, and puts it in the old one's place once it answers.

use std::{process::Command, time::Duration};

use mcp_client::transport::Process;
use mcp_gateway::{Upstream, Upstreams};
use tokio::time::sleep;

use super::{Options, copy::ProgramCopy, server::StatusTool, status::Status};
use crate::serving::{instructions_of, log};

const UPSTREAM: &str = "server";
/// After this long, a start may hang, and gives way to a later save.
const SLOW_START: Duration = Duration::from_secs(5);
/// If a file is saved during this many starts in a row, the server is taken to write it.
const MAX_DISTURBED_STARTS: u32 = 10;

pub(super) struct Swapper<'a> {
    options: &'a Options,
    upstreams: &'a Upstreams,
    status: Status,
    tool: StatusTool,
    disturbed_starts: u32,
}

impl<'a> Swapper<'a> {
    pub(super) fn new(
        options: &'a Options,
        upstreams: &'a Upstreams,
        status: Status,
        tool: StatusTool,
    ) -> Self {
        Self { options, upstreams, status, tool, disturbed_starts: 0 }
    }

    /// Whether the last starts have each caused the next. It is true once for each such series.
    pub(super) fn take_loop(&mut self) -> bool {
        let is_loop = self.disturbed_starts >= MAX_DISTURBED_STARTS;
        if is_loop {
            self.disturbed_starts = 0;
        }
        is_loop
    }

    /// `copy` is the file that the command runs, if that is one.
    pub(super) async fn swap(
        &mut self,
        command: Command,
        copy: Option<ProgramCopy>,
    ) -> Result<(), String> {
        let saves = self.status.saves();
        let overtaken = async {
            sleep(SLOW_START).await;
            self.status.wait_for_save_after(saves).await;
        };
        let outcome = tokio::select! {
            started = self.upstreams.insert_when_started(self.upstream(command, copy)) => {
                started.map_err(|error| error.message().to_owned())
            }
            () = overtaken => Err("it had not answered by the next save".into()),
        };
        let is_disturbed = self.status.saves() > saves;
        self.disturbed_starts = if is_disturbed { self.disturbed_starts + 1 } else { 0 };
        outcome.map_err(|cause| format!("The latest version did not start: {cause}"))?;

        let started = self.upstreams.started().await;
        self.tool.show_instructions(started.first().and_then(|(_, it)| instructions_of(it)));
        Ok(())
    }

    fn upstream(&self, command: Command, copy: Option<ProgramCopy>) -> Upstream {
        let process = Process::new(command).on_stderr(move |line| {
            // This closure lasts as long as the program may run or be started again.
            let _removed_on_drop = &copy;
            log::line(line);
        });
        let upstream = Upstream::new(UPSTREAM, process)
            .single_user()
            .start_time(self.options.start_time())
            .client(self.options.mode().client_setup(UPSTREAM));
        self.options.timeout.into_iter().fold(upstream, Upstream::timeout)
    }
}
