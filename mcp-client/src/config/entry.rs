//! One server's entry, with its variables filled in.

use std::{collections::BTreeMap, env, ffi::OsString, fmt, path::PathBuf};

use serde_json::{Value, json};

use super::Target;
use crate::{
    Endpoint,
    transport::{Http, Process, find_command},
};

/// What any program needs in order to run. The rest of the environment may hold secrets.
const INHERITED: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "TMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"]
};

/// What a file says of one server, with its variables and its `envFile` filled in. Two are equal if
/// they start or reach a server in the same way, whatever else a host keeps in them.
///
/// Pass it on as an [`Endpoint`], or make a [`Target`] of it to add settings.
#[derive(Clone, PartialEq, Eq)]
pub struct Entry(pub(super) Kind);

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Kind {
    Process {
        program: String,
        arguments: Vec<String>,
        folder: Option<PathBuf>,
        environment: BTreeMap<OsString, OsString>,
    },
    Http {
        url: String,
        headers: Vec<(String, String)>,
        is_sse: bool,
    },
}

impl Entry {
    /// Gives a command this environment variable too. A server at a URL stays as it is.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        if let Kind::Process { environment, .. } = &mut self.0 {
            environment.insert(name.into(), value.into());
        }
        self
    }

    /// The entry in one form, whichever host's file it is from. It may hold secrets.
    ///
    /// A command has the `type` `stdio`, with `command`, `args`, `env`, and a `cwd` that may be
    /// `null`. A server at a URL has the `type` `http` or `sse`, with `url` and `headers`.
    pub fn to_json(&self) -> Value {
        match &self.0 {
            Kind::Process { program, arguments, folder, environment } => {
                let env = environment
                    .iter()
                    .map(|(name, it)| (name.to_string_lossy(), it.to_string_lossy()));
                json!({
                    "type": "stdio",
                    "command": program,
                    "args": arguments,
                    "env": Value::from_iter(env),
                    "cwd": folder.as_ref().map(|it| it.to_string_lossy()),
                })
            }
            Kind::Http { url, headers, is_sse } => json!({
                "type": if *is_sse { "sse" } else { "http" },
                "url": url,
                "headers": Value::from_iter(headers.iter().cloned()),
            }),
        }
    }
}

impl From<Entry> for Endpoint {
    fn from(entry: Entry) -> Self {
        Target::from(entry).into()
    }
}

impl From<Entry> for Target {
    fn from(entry: Entry) -> Self {
        match entry.0 {
            Kind::Process { program, arguments, folder, environment } => {
                let mut command = find_command(program);
                let inherited =
                    INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)));
                command.args(arguments).env_clear().envs(inherited).envs(environment);
                if let Some(folder) = folder {
                    command.current_dir(folder);
                }
                Self::Process(Process::new(command))
            }
            Kind::Http { url, headers, is_sse } => {
                let http = if is_sse { Http::new(url).sse() } else { Http::new(url) };
                Self::Http(
                    headers.into_iter().fold(http, |it, (name, value)| it.header(name, value)),
                )
            }
        }
    }
}

/// Leaves out everything, since any part may hold a secret.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry").finish_non_exhaustive()
    }
}
