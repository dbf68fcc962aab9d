//! After each save, builds the server and has it swapped.

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, SystemTime},
};

use mcp_client::transport::find_command;
use tokio::{task::spawn_blocking, time::Instant};

use super::{
    Options, cargo,
    copy::ProgramCopy,
    status::{Saves, Status},
    swap::Swapper,
    watch::Watcher,
};
use crate::serving::log;

pub(super) struct Rebuilder<'a> {
    pub(super) options: &'a Options,
    pub(super) folder: PathBuf,
    pub(super) status: Status,
    pub(super) swapper: Swapper<'a>,
    pub(super) watcher: Watcher,
}

impl Rebuilder<'_> {
    pub(super) async fn run(mut self) -> Infallible {
        let mut served = None;
        loop {
            let saves = self.status.next_saves().await;
            let outcome = if self.swapper.take_loop() {
                Err(logged(describe_loop(&saves)))
            } else if self.options.is_crate() {
                self.swap_crate(&saves, &mut served).await
            } else {
                self.swap_command(&saves).await
            };
            if outcome.is_err() {
                match self.status.has_server() {
                    true => tracing::error!("the last good server stays until the next save"),
                    false => tracing::error!("there is no server until the next save"),
                }
            }
            self.status.note_build(saves, outcome);
        }
    }

    async fn swap_command(&mut self, saves: &Saves) -> Result<(), String> {
        let (program, arguments) = self.options.command.split_first().expect("it is no crate");
        // Systems differ on whether a relative path is read before the change of folder.
        let mut command = match Path::new(program).components().count() {
            1 => find_command(program),
            _ => find_command(self.folder.join(program)),
        };
        command.args(arguments).current_dir(&self.folder);
        self.swapper.swap(command, None).await.map_err(logged)?;
        log_swap(saves, None);
        Ok(())
    }

    /// `served` is when cargo wrote the program that is being served, if the last start succeeded.
    async fn swap_crate(
        &mut self,
        saves: &Saves,
        served: &mut Option<SystemTime>,
    ) -> Result<(), String> {
        let began = Instant::now();
        let build = cargo::build(&self.folder, self.options).await;
        let cargo_time = began.elapsed();
        self.watcher.add(build.local_packages);
        let program =
            build.program.map_err(|errors| format!("The last build failed:\n\n{errors}"))?;

        // The server may itself write to its folder, which is no reason to restart it.
        let written = fs::metadata(&program).and_then(|it| it.modified()).ok();
        if written.is_some() && written == *served && !self.has_named_file(saves) {
            return Ok(());
        }
        *served = None;
        let copy = spawn_blocking(move || ProgramCopy::of(&program)).await;
        let copy = copy.unwrap_or_else(|panic| Err(panic.into()));
        let copy = copy.map_err(|it| logged(format!("The program could not be copied: {it}")))?;
        let mut command = Command::new(copy.path());
        command.args(&self.options.arguments).current_dir(&self.folder);
        self.swapper.swap(command, Some(copy)).await.map_err(logged)?;
        *served = written;
        log_swap(saves, Some(cargo_time));
        Ok(())
    }

    /// Whether `--watch` names what was saved. The server may read such a file when it starts.
    fn has_named_file(&self, saves: &Saves) -> bool {
        let mut named = self.options.watch.iter().map(|it| self.folder.join(it));
        named.any(|path| saves.files.iter().any(|file| file.starts_with(&path)))
    }
}

fn describe_loop(saves: &Saves) -> String {
    let files = Vec::from_iter(saves.files.iter().take(5).map(|it| it.display().to_string()));
    format!(
        "Each start of the server changes {}, so it is not started again until the next save. List \
         what it writes in the `.gitignore` of its folder.",
        files.join(", ")
    )
}

fn logged(failure: String) -> String {
    log::line(&failure);
    failure
}

fn log_swap(saves: &Saves, cargo_time: Option<Duration>) {
    tracing::info!(
        saved = saves.files.first().map(tracing::field::debug),
        total_ms = saves.last.elapsed().as_millis(),
        cargo_ms = cargo_time.map(|time| time.as_millis()),
        "serving the latest version"
    );
}
