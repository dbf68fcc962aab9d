//! A server that is a child process.

use std::{
    collections::VecDeque,
    env,
    ffi::{OsStr, OsString},
    fmt,
    future::ready,
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use futures_util::{StreamExt, stream};
use mcp_protocol::frame::{Line, Lines};
use parking_lot::Mutex;
use tokio::{
    io::AsyncReadExt,
    process::ChildStderr,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    BoxFuture, Connection, Endpoint, Frames, Outgoing, Transport,
    process_tree::{Program, Tree},
    streams::{LineConnection, read_lines},
};
use crate::{Error, ErrorKind, Limits, error::excerpt, secrets};

const KEPT_LINES: usize = 10;
const LONGEST_LOG_LINE: usize = 16 * 1024;
/// How long the rest of a server's output is waited for once it has exited, and its exit once its
/// output has ended. A child of the server may keep the pipes open.
const LAST_WORDS_TIME: Duration = Duration::from_millis(250);

type OnLine = Arc<dyn Fn(&str) + Send + Sync>;

/// A server that is a child process, and speaks on its standard streams.
///
/// It runs in a process group of its own, or on Windows a job. Closing ends all of that: first the
/// input is closed, then comes SIGTERM, and then SIGKILL. A process that leaves the group, as a daemon
/// does, is out of reach. So is Ctrl-C, which a program must handle by closing its client.
pub struct Process {
    program: Mutex<Program>,
    /// The program, and any folder that it starts in.
    name: String,
    secrets: Arc<[String]>,
    on_stderr: Option<OnLine>,
}

/// Like `Command::new`, but on Windows it also finds a script such as `npx.cmd`.
pub fn find_command(program: impl AsRef<OsStr>) -> Command {
    let found = cfg!(windows).then(|| which::which(&program).ok()).flatten();
    Command::new(found.as_ref().map_or(program.as_ref(), |path| path.as_os_str()))
}

impl Process {
    /// Its three standard streams are replaced by pipes.
    pub fn new(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut name = format!("`{}`", command.get_program().display());
        name.extend(command.get_current_dir().map(|folder| format!(" in {}", folder.display())));
        let set = command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
        let secret = |(name, value): (OsString, OsString)| {
            secrets::in_variable(&name.to_string_lossy(), &value.to_string_lossy())
                .map(String::from)
        };
        let secrets = env::vars_os().chain(set).filter_map(secret).collect();
        Self { program: Mutex::new(Program::new(command)), name, secrets, on_stderr: None }
    }

    /// Takes each line of the server's standard error, which otherwise goes to the debug log. The
    /// values of variables with names such as `API_KEY` are hidden. It must not block.
    #[must_use]
    pub fn on_stderr(self, take: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_stderr: Some(Arc::new(take)), ..self }
    }

    fn start(&self, limits: &Limits) -> Result<Box<dyn Connection>, Error> {
        let (tree, input, output, errors) =
            self.program.lock().start(limits.exit_time).map_err(|cause| {
                Error::never_sent(
                    ErrorKind::Start,
                    format_args!("{} could not be started: {cause}", self.name),
                )
            })?;
        let last_lines = Arc::<Mutex<VecDeque<String>>>::default();
        let draining = tokio::spawn(drain(
            errors,
            last_lines.clone(),
            self.secrets.clone(),
            self.on_stderr.clone(),
        ));
        let exit = tree.exit();
        let given_up = Box::pin(async {
            exit.await;
            sleep(LAST_WORDS_TIME).await;
        });
        let ending =
            Arc::new(Ending { tree, last_lines, draining: AbortOnDropHandle::new(draining) });
        let at_end = ending.clone();
        let frames = read_lines(Box::pin(output), limits.clone(), given_up)
            .chain(stream::once(async move { Err(at_end.describe().await) }));
        Ok(Box::new(Running {
            lines: LineConnection::new(Box::pin(frames), Box::pin(input)),
            ending,
        }))
    }
}

impl Transport for Process {
    fn connect<'a>(
        &'a self,
        limits: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Connection>, Error>> {
        Box::pin(ready(self.start(limits)))
    }

    fn secrets(&self) -> Vec<String> {
        self.secrets.to_vec()
    }
}

impl From<Process> for Endpoint {
    fn from(process: Process) -> Self {
        Self::new(process)
    }
}

/// Leaves out the arguments and the environment, which may hold secrets.
impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Process").field(&self.name).finish()
    }
}

struct Running {
    lines: LineConnection,
    ending: Arc<Ending>,
}

/// What tells how a server ended.
struct Ending {
    tree: Tree,
    last_lines: Arc<Mutex<VecDeque<String>>>,
    draining: AbortOnDropHandle<()>,
}

impl Ending {
    async fn status(&self) -> Option<ExitStatus> {
        timeout(4 * LAST_WORDS_TIME, self.tree.exit()).await.ok().flatten()
    }

    async fn describe(&self) -> Error {
        let status = self.status().await;
        let drained = async {
            while !self.draining.is_finished() {
                sleep(Duration::from_millis(2)).await;
            }
        };
        _ = timeout(LAST_WORDS_TIME, drained).await;
        let mut message = match status {
            Some(status) => format!("the server ended with {status}"),
            None => "the server closed its output".into(),
        };
        let lines = self.last_lines.lock();
        message.extend((!lines.is_empty()).then_some(", and its last lines were:"));
        message.extend(lines.iter().map(|line| format!("\n  {line}")));
        Error::unknown(ErrorKind::Exited, message)
    }
}

impl Connection for Running {
    fn is_duplex(&self) -> bool {
        true
    }

    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<Option<Frames>, Error>> {
        Box::pin(async {
            match self.lines.send(message).await {
                // If a write fails because the server has ended, how it ended says more.
                Err(error) => match self.ending.status().await {
                    Some(_) => Err(self.ending.describe().await.with_outcome(error.outcome())),
                    None => Err(error),
                },
                sent => sent,
            }
        })
    }

    fn listen(&self) -> BoxFuture<'_, Result<Option<Frames>, Error>> {
        self.lines.listen()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.lines.close().await;
            self.ending.tree.end().await;
        })
    }
}

/// Reads standard error as fast as it comes, so that a full pipe never stops the server.
async fn drain(
    mut errors: ChildStderr,
    last_lines: Arc<Mutex<VecDeque<String>>>,
    secrets: Arc<[String]>,
    on_line: Option<OnLine>,
) {
    let mut lines = Lines::new(LONGEST_LOG_LINE);
    while !lines.has_ended() {
        let count = errors.read(lines.space()).await.unwrap_or(0);
        lines.filled(count);
        for Line::Whole(bytes) | Line::Overlong { start: bytes, .. } in &mut lines {
            let line = secrets::hide(&String::from_utf8_lossy(&bytes), &secrets);
            match &on_line {
                Some(take) => take(&line),
                None => tracing::debug!(?line, "the server's standard error"),
            }
            let mut last_lines = last_lines.lock();
            last_lines.extend((!line.is_empty()).then(|| excerpt(&line)));
            if last_lines.len() > KEPT_LINES {
                last_lines.pop_front();
            }
        }
        // One read can hold thousands of lines.
        tokio::task::yield_now().await;
    }
}
