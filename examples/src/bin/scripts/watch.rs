//! Loads a folder, and loads it again whenever something in it changes.

use std::{
    io::Write,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use mcp_server::RegistryChange;
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use crate::{files, loader::Loader};

/// A save is several events, between which the file may be missing or half written.
const QUIET: Duration = Duration::from_millis(100);
/// A folder that is never quiet is still reloaded.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// As much as an engine's thread has, since loading runs scripts too.
const STACK_BYTES: usize = 8 << 20;

/// Fails if the first load does. After that, a thread reloads for as long as the process lives.
pub(crate) fn start(folder: PathBuf, mut loader: Loader) -> Result<()> {
    // A reload reads everything, so it matters only that there was an event. An error counts as
    // one, since it may stand for events that were lost.
    let (sender, changes) = mpsc::sync_channel(1);
    // `CORE` leaves out opening and closing, by which each reload would cause the next.
    let config = Config::default().with_event_kinds(EventKindMask::CORE);
    // Before the first load, so that no change falls between the two.
    let watcher = RecommendedWatcher::new(move |_| _ = sender.try_send(()), config)
        .and_then(|mut watcher| watcher.watch(&folder, RecursiveMode::Recursive).map(|()| watcher))
        .with_context(|| format!("Cannot watch {}", folder.display()))?;

    let count = loader.load(files::read(&folder)?)?.added.len();
    eprintln!(
        "Watching tools/, prompts/ and resources/ in {}; *.rhai files found: {count}",
        folder.display()
    );
    thread::Builder::new().name("reload".into()).stack_size(STACK_BYTES).spawn(move || {
        let _watcher = watcher;
        follow(&folder, loader, &changes);
    })?;
    Ok(())
}

fn follow(folder: &Path, mut loader: Loader, changes: &Receiver<()>) {
    let mut last_failure = None;
    while changes.recv().is_ok() {
        let began = Instant::now();
        while changes.recv_timeout(QUIET).is_ok() && began.elapsed() < LONGEST_WAIT {}

        let before = last_failure.take();
        let report = match files::read(folder).and_then(|scripts| loader.load(scripts)) {
            Ok(change) if change.is_empty() && before.is_none() => continue,
            Ok(RegistryChange { added, replaced, removed, .. }) => {
                format!("Reloaded: added {added:?}, replaced {replaced:?}, removed {removed:?}")
            }
            Err(error) => {
                let report = format!("Not reloaded, so the scripts stay as they were:\n{error:#}");
                last_failure = Some(report.clone());
                report
            }
        };
        // Events in other files, such as an editor's or this very log, repeat no complaint.
        if before.as_ref() != Some(&report) {
            // Unlike `eprintln!`, this neither panics nor waits if nobody reads stderr.
            _ = writeln!(mcp_server::stderr(), "{report}");
        }
    }
}
