//! Checks that an entry's server answers.

use std::{env, path::Path, time::Duration};

use mcp_client::{
    Client, ErrorKind, Handlers,
    config::{self, Config, Target},
};
use serde_json::{Value, json};

use super::{
    document::{Change, Document, Format},
    entry::Entry,
    options::Install,
    paths,
};
use crate::{dev, failure::Failure, server, signals, terminal};

const NAME: &str = "server";

pub(super) enum Answer {
    /// With the name that the server gives itself, if any.
    Ready(Option<String>),
    NeedsSignIn,
}

/// Starts or reaches the server as a host would: with what `entry` holds and what it keeps of the
/// entry `old_name`, with few of this process's variables, and outside the current folder.
pub(super) async fn run(
    entry: &Entry,
    (document, old_name): (&Document, Option<&str>),
    file: &Path,
    options: &Install,
) -> Result<Answer, Failure> {
    let empty = tempfile::tempdir().map_err(Failure::refused)?;
    let here = env::current_dir().map_err(Failure::refused)?;
    let folder = paths::text(if options.project { &here } else { empty.path() });
    let folder = json!(folder.map_err(Failure::Usage)?);

    let with_kept = old_name.filter(|name| document.entry(name).is_some()).and_then(|name| {
        let unknown = |cause: &String| {
            terminal::note(format_args!("It is tried without what its entry keeps. {cause}"));
        };
        resolve(entry, document, name, file, &folder).inspect_err(unknown).ok()
    });
    let alone = || resolve(entry, &Document::empty(options.host.format()), NAME, file, &folder);
    let client = client(with_kept.map_or_else(alone, Ok).map_err(Failure::Usage)?, options)?;

    let trying = async {
        let answer = connect(&client).await?;
        if options.dev.is_some() {
            wait_for_build(&client).await?;
        }
        Ok(answer)
    };
    let outcome = tokio::select! {
        () = signals::interrupted() => Err(Failure::refused("interrupted, so nothing was written")),
        outcome = trying => outcome,
    };
    client.close().await;
    outcome
}

/// `keel dev` answers even if its server does not. This also spares the host the first build.
async fn wait_for_build(client: &Client) -> Result<(), Failure> {
    terminal::note("Waiting for the server to be built and started.");
    loop {
        let report =
            client.call_tool(dev::STATUS_TOOL, ()).timeout(Duration::from_secs(120)).await?;
        let text = report.first_text().unwrap_or_default();
        if report.failed() {
            return Err(Failure::Refused(format!("nothing was written. {text}")));
        }
        if text != dev::STILL_BUILDING {
            return Ok(());
        }
    }
}

async fn connect(client: &Client) -> Result<Answer, Failure> {
    match client.server().await {
        Ok(info) => Ok(Answer::Ready(info.implementation.map(|it| it.name))),
        Err(error) if error.status() == Some(401) => Ok(Answer::NeedsSignIn),
        Err(error) if error.kind() == ErrorKind::Invalid => Err(Failure::usage(error.message())),
        Err(error) => {
            let advice = match error.kind() {
                ErrorKind::Start | ErrorKind::Exited => {
                    "\nA host starts it in another folder, and without your shell's variables. \
                     Give it full paths, and what it needs with `--env NAME=VALUE`."
                }
                _ => "",
            };
            let cause = error.message();
            Err(Failure::Refused(format!(
                "the server did not answer, so nothing was written: {cause}{advice}"
            )))
        }
    }
}

/// Has the client read the entry back from the text that would be written.
fn resolve(
    entry: &Entry,
    document: &Document,
    name: &str,
    file: &Path,
    folder: &Value,
) -> Result<config::Entry, String> {
    let mut edited = document.with(name, &entry.change_from(document.entry(name)))?;
    if edited.entry(name).is_some_and(|it| it["cwd"].is_null()) {
        edited =
            edited.with(name, &Change { remove: vec![], set: vec![("cwd", folder.clone())] })?;
    }
    // The client tells the format by the extension, and `--file` may have any.
    let file = file.with_extension(if document.format() == Format::Toml { "toml" } else { "json" });
    let read = Config::parse(file, edited.text()).and_then(|config| config.entry(name));
    read.map_err(|error| error.to_string())
}

/// It has no tokens, since the host will not have those of `keel login`.
fn client(entry: config::Entry, options: &Install) -> Result<Client, Failure> {
    let options = &options.server;
    let server = match Target::from(entry) {
        Target::Http(http) => {
            Target::Http(server::with_authority(http, options).map_err(Failure::Usage)?)
        }
        server => server,
    };
    Ok(server::client(server, Handlers::new(), options, |line| terminal::note(line)))
}
