//! From the options that name a server to a client of it.

use std::{fmt, fs};

use mcp_client::{
    Client, Direction, Endpoint, Handlers,
    config::{Config, ConfigError, Entry, Target},
    transport::{Http, Process, find_command},
};
use serde_json::Value;
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    arguments, failure::Failure, options::ServerOptions, progress::Progress, questions, sign_in,
};

pub(crate) struct Connection {
    pub(crate) client: Client,
    pub(crate) progress: Progress,
}

impl Connection {
    /// The client connects at its first use.
    pub(crate) fn new(options: &ServerOptions, answers: &[Value]) -> Result<Self, Failure> {
        let progress = Progress::default();
        let handlers = questions::handlers(answers, &progress);
        let server = match find(options)? {
            Target::Http(http) => Target::Http(http.oauth(sign_in::during_calls()?)),
            server => server,
        };
        let for_trace = progress.clone();
        let client = client(server, handlers, options, move |line| for_trace.note(line));
        Ok(Self { client, progress })
    }
}

/// A client that follows `--timeout` and `--trace`. It gives each line of the trace to `note`.
pub(crate) fn client(
    server: Target,
    handlers: Handlers,
    options: &ServerOptions,
    note: impl Fn(fmt::Arguments<'_>) + Clone + Send + Sync + 'static,
) -> Client {
    let mut builder = Client::builder("keel", env!("CARGO_PKG_VERSION")).handlers(handlers);
    if let Some(limit) = options.timeout {
        builder = builder.timeout(limit);
    }
    if options.trace {
        let note = note.clone();
        builder = builder
            .on_wire(move |direction, text| note(format_args!("{} {text}", arrow(direction))));
    }
    let endpoint: Endpoint = match server {
        Target::Process(process) if options.trace => {
            process.on_stderr(move |line| note(format_args!("! {line}"))).into()
        }
        server => server.into(),
    };
    builder.build(endpoint)
}

/// What a message's line starts with in a trace.
pub(crate) fn arrow(direction: Direction) -> char {
    if direction == Direction::Sent { '>' } else { '<' }
}

/// The server that the options name. It also sets up the client's log.
pub(crate) fn find(options: &ServerOptions) -> Result<Target, Failure> {
    let level = if options.trace { Level::DEBUG } else { Level::WARN };
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false);
    // Spans would put their fields before every line.
    let only_events = tracing_subscriber::filter::filter_fn(|metadata| metadata.is_event());
    tracing_subscriber::registry()
        .with(log)
        .with(only_events)
        .with(Targets::new().with_target("mcp_client", level))
        .init();

    let server = match &options.config {
        Some(path) => {
            entry_in_file(&with_variables(Config::read(path)?, options), options)?.1.into()
        }
        None => on_command_line(options, &[]).map_err(Failure::Usage)?,
    };
    match server {
        Target::Http(http) => {
            Ok(Target::Http(with_settings(http, options).map_err(Failure::Usage)?))
        }
        server => {
            refuse_http_settings(options).map_err(Failure::Usage)?;
            Ok(server)
        }
    }
}

/// For a server that is a command.
pub(crate) fn refuse_http_settings(options: &ServerOptions) -> Result<(), String> {
    if options.ca_file.is_some() || !options.headers.is_empty() {
        return Err("`--header` and `--ca-file` are for a server at a URL".into());
    }
    Ok(())
}

/// The server that `--url` or `-- COMMAND` names. A command gets all environment variables but
/// those that are `withheld`.
pub(crate) fn on_command_line(
    options: &ServerOptions,
    withheld: &[&str],
) -> Result<Target, String> {
    if let Some(url) = &options.url {
        return Ok(Target::Http(Http::new(url)));
    }
    let (program, arguments) = options.command.split_first().ok_or("name a server")?;
    let mut command = find_command(program);
    command.args(arguments);
    for variable in withheld {
        command.env_remove(variable);
    }
    Ok(Target::Process(Process::new(command)))
}

pub(crate) fn with_variables(config: Config, options: &ServerOptions) -> Config {
    options.variables.iter().fold(config, |it, (name, value)| it.variable(name, value))
}

/// A fault in a file, with any option that mends it.
pub(crate) fn describe_fault(error: &ConfigError) -> String {
    match error.to_string() {
        fault if fault.contains("`input:") => format!("{fault}; give it with `--var NAME=VALUE`"),
        fault => fault,
    }
}

/// The entry that `--server` names, or else the file's only one, with its name.
pub(crate) fn entry_in_file<'a>(
    config: &'a Config,
    options: &'a ServerOptions,
) -> Result<(&'a str, Entry), Failure> {
    let names = config.names();
    let name = match (options.server_name.as_deref(), &names[..]) {
        (Some(name), _) | (None, &[name]) => name,
        (None, []) => return Err(Failure::usage("the file has no server that is turned on")),
        (None, _) => {
            return Err(Failure::usage(format_args!(
                "choose one with `--server`: {}",
                names.join(", ")
            )));
        }
    };
    config.entry(name).map(|entry| (name, entry)).map_err(|error| match names.contains(&name) {
        true => Failure::Usage(describe_fault(&error)),
        false => Failure::usage(format_args!(
            "{error}{}",
            arguments::nearest(name, names.iter().copied())
        )),
    })
}

pub(crate) fn with_settings(mut http: Http, options: &ServerOptions) -> Result<Http, String> {
    for header in &options.headers {
        let (name, value) = split_header(header)?;
        http = http.header(name, value);
    }
    with_authority(http, options)
}

/// The name and the value in a `--header`.
pub(crate) fn split_header(header: &str) -> Result<(&str, &str), &'static str> {
    header.split_once(':').ok_or("write a header as 'Name: value'")
}

pub(crate) fn with_authority(mut http: Http, options: &ServerOptions) -> Result<Http, String> {
    if let Some(path) = &options.ca_file {
        let pem = fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?;
        http = http.certificate_authority(pem);
    }
    Ok(http)
}
