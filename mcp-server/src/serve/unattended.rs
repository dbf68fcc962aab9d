//! Takes up unattended tasks whose process has stopped, with nobody polling.

use futures_util::{StreamExt, stream};
use mcp_protocol::Revision;

use super::revive::read_and_take_up;
use crate::{
    base::{Drain, ToolError, runtime, warn},
    core::{Call, CallSetup, Entry, Server},
    replay::LAST_CHANCE,
    store::{Key, StoreError},
};

/// How many tasks are looked at together.
const AT_ONCE: usize = 8;

impl Server {
    /// Starts to look for [unattended](crate::TaskOptions::unattended) tasks that have stopped, and
    /// to run them here, until `drain` begins. It does nothing outside a tokio runtime.
    ///
    /// The HTTP transport and each [`Connection`](crate::Connection) call this by themselves. Call
    /// it in a transport that is built on [`exchange`](Self::exchange), or in a process that has no
    /// client. Before exiting, await [`Drain::finished`].
    pub fn take_up_tasks(&self, drain: &Drain) {
        if !self.offers().tasks {
            return;
        }
        let (server, drain) = (self.clone(), drain.clone());
        runtime::spawn_if_running(async move {
            tokio::select! {
                biased;
                () = drain.begun() => {}
                () = Box::pin(keep_looking(&server, &drain)) => {}
            }
        });
    }
}

/// Looks at every unattended task once in each lease time.
async fn keep_looking(server: &Server, drain: &Drain) {
    let _turn = server.turn_to_take_up_tasks().await;
    loop {
        let is_wanted = server.snapshot().tools.all().any(|(name, tool)| {
            tool.task_options().is_some_and(|it| it.unattended)
                && server.shows(Entry::new(name, tool))
        });
        // The tools of a source are not known without a caller.
        if is_wanted || server.has_sources() {
            match look_at_all(server, drain).await {
                Err(error) if error.is_unsupported() && is_wanted => {
                    return warn(format_args!("unattended tasks go on only when polled: {error}"));
                }
                Err(error) if error.is_unsupported() => return,
                Err(error) => tracing::warn!(%error, "unattended tasks were not looked for"),
                Ok(()) => {}
            }
        }
        runtime::sleep(server.limits().lease_time).await;
    }
}

async fn look_at_all(server: &Server, drain: &Drain) -> Result<(), StoreError> {
    let (mut list, mut keys) = (server.storage().unattended_tasks(), Vec::new());
    while let Some(key) = list.next().await? {
        keys.push(key);
    }
    // The first look at a lapsed lease only gives its holder a last chance to renew it.
    let stopped = look_at_each(server, drain, keys).await;
    if !stopped.is_empty() {
        runtime::sleep(LAST_CHANCE).await;
        look_at_each(server, drain, stopped).await;
    }
    Ok(())
}

/// Gives the keys of the tasks that it found stopped. It logs one line for all that it cannot poll.
async fn look_at_each(server: &Server, drain: &Drain, keys: Vec<Key>) -> Vec<Key> {
    let looks =
        stream::iter(keys).map(|key| async move { (take_up(server, drain, &key).await, key) });
    let (mut looks, mut stopped, mut errors) =
        (looks.buffer_unordered(AT_ONCE), Vec::new(), Vec::new());
    while let Some((outcome, key)) = looks.next().await {
        match outcome {
            Ok(was_stopped) => stopped.extend(was_stopped.then_some(key)),
            Err(error) => errors.push(error),
        }
    }
    if let Some(error) = errors.first() {
        tracing::warn!(tasks = errors.len(), %error, "unattended tasks were not taken up");
    }
    stopped
}

/// Polls a stopped task as its owner would. Gives whether it was stopped.
async fn take_up(server: &Server, drain: &Drain, key: &Key) -> Result<bool, ToolError> {
    let Some(entry) = server.storage().stopped_task(key).await? else { return Ok(false) };
    let setup = CallSetup {
        transport: entry.transport(),
        drain: Some(drain.clone()),
        is_reply_only: true,
        ..CallSetup::default()
    };
    let task =
        read_and_take_up(&Call::new(server, 0.into(), Revision::LATEST, setup), &entry.id).await?;
    task.map(|_| true).ok_or_else(|| {
        ToolError::internal("the tool is hidden from a caller who has only an identity and scopes")
    })
}
