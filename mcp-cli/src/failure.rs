//! How the command can fail, and the exit status for each way.

use std::{fmt, process::ExitCode};

use mcp_client::{Error, ErrorKind, Outcome, config::ConfigError};

use crate::terminal;

const TOOL: u8 = 1;
const USAGE: u8 = 2;
const NOT_RUN: u8 = 3;
pub(crate) const UNKNOWN: u8 = 4;

pub(crate) enum Failure {
    /// The tool's own error or a check's finding, which has been printed as the result.
    Tool,
    /// The same, but the tool says that its effect may have happened.
    ToolWithUnknownOutcome,
    Usage(String),
    /// Nothing has run.
    Refused(String),
    Call(Error),
    /// The result came, and could not be written.
    Output(String),
    /// The reader of a pipe, such as `head`, has had enough.
    ReaderLeft,
    Interrupted,
}

impl Failure {
    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub(crate) fn refused(message: impl fmt::Display) -> Self {
        Self::Refused(message.to_string())
    }

    pub(crate) fn report(self) -> ExitCode {
        let (status, message) = match self {
            Self::ReaderLeft => (0, None),
            Self::Tool => (TOOL, None),
            Self::ToolWithUnknownOutcome => {
                (UNKNOWN, Some("the outcome is unknown, so check before you call again".into()))
            }
            Self::Usage(message) => (USAGE, Some(message)),
            Self::Refused(message) => (NOT_RUN, Some(message)),
            Self::Call(error)
                if error.kind() == ErrorKind::Invalid && error.outcome() == Outcome::NeverSent =>
            {
                (USAGE, Some(error.message().into()))
            }
            Self::Call(error) => (
                if error.outcome() == Outcome::Unknown { UNKNOWN } else { NOT_RUN },
                Some(describe(&error)),
            ),
            Self::Output(message) => (UNKNOWN, Some(message)),
            Self::Interrupted => {
                (UNKNOWN, Some("interrupted, so a call under way may or may not have run".into()))
            }
        };
        message.inspect(|message| terminal::note(format_args!("error: {message}")));
        status.into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Call(error)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::usage(error)
    }
}

fn describe(error: &Error) -> String {
    let mut text = error.to_string();
    if error.kind() == ErrorKind::Authorization && error.message().contains("needs a sign-in") {
        text += "\nRun `keel login` for this server, with a `--scope` for any scope named above.";
    }
    text.extend(error.task().map(|task| format!("\nThe call had become the task {}.", task.id())));
    text
}
