//! The command line.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use clap::{ArgGroup, Args, Parser};
use serde_json::Value;

/// Keeps a database's password out of the list of processes.
pub(crate) const STORE_VARIABLE: &str = "KEEL_STORE";

const EXIT_STATUS: &str = "Exit status: 0 for success, 1 for a tool's error, 2 for wrong usage, 3 if the \
    request was never sent or was refused, 4 if its outcome is unknown.";

/// Calls any MCP server, or serves several as one.
#[derive(Parser)]
#[command(name = "keel", version, after_help = EXIT_STATUS)]
pub(crate) enum Command {
    /// Makes a crate with a server in it
    New(crate::new::Options),
    /// Serves a crate to the host that starts it, and swaps the server at each save
    Dev(crate::dev::Options),
    /// Lists a server's tools, prompts and resources
    List(List),
    /// Calls a tool
    Call(Call),
    /// Reads a resource
    Read(Read),
    /// Fills in a prompt
    Prompt(Prompt),
    /// Prints a server's changes until it is interrupted
    Listen(Listen),
    /// Finds what hosts would reject, and changes that break callers
    Check(crate::check::Check),
    /// Serves other servers as one, on stdio or HTTP
    Gateway(Gateway),
    /// Adds a server to a host, or removes it
    Install(crate::install::Install),
    /// Signs in to a server, and keeps its tokens
    Login(Login),
    /// Removes a server's tokens
    Logout(ServerOptions),
    /// Prints a script with which a shell completes this command
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub(crate) struct List {
    /// Print the entries as the server sent them
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

#[derive(Args)]
pub(crate) struct Call {
    /// The tool's name
    pub(crate) tool: String,
    /// An argument, which gets the type that the tool's schema gives it
    #[arg(value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub(crate) values: Vec<(String, String)>,
    /// Arguments as a JSON object, which are not checked. NAME=VALUE adds to them
    #[arg(long, value_name = "JSON", value_parser = object)]
    pub(crate) args: Option<Value>,
    /// A random text. Sent again with it, the call repeats no `once` effect of a Keel server and no call
    /// behind a guarded gateway, if that has a durable store or has stayed up
    #[arg(long, value_name = "KEY")]
    pub(crate) call_key: Option<String>,
    #[command(flatten)]
    pub(crate) result: ResultOptions,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

#[derive(Args)]
pub(crate) struct Read {
    /// The resource's URI
    pub(crate) uri: String,
    #[command(flatten)]
    pub(crate) result: ResultOptions,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

#[derive(Args)]
pub(crate) struct Prompt {
    /// The prompt's name
    pub(crate) name: String,
    /// An argument
    #[arg(value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub(crate) values: Vec<(String, String)>,
    #[command(flatten)]
    pub(crate) result: ResultOptions,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

#[derive(Args)]
pub(crate) struct Listen {
    /// A resource to watch, besides the lists
    #[arg(value_name = "URI")]
    pub(crate) uris: Vec<String>,
    /// Print each change as a line of JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

#[derive(Args)]
#[command(mut_group("which", |group| group.required(false)))]
#[command(group = ArgGroup::new("what").args(["url", "config", "command", "operator"]).multiple(true).required(true))]
#[command(mut_arg("server_name", |it| it.help("Serve only this server of that file")))]
#[command(mut_arg("timeout", |it| it.help("How long a request to a server may go without progress [default: 600 for a call]")))]
pub(crate) struct Gateway {
    /// Serve HTTP on this address, such as 127.0.0.1:8080, instead of stdio
    #[arg(long, value_name = "ADDR")]
    pub(crate) http: Option<String>,
    /// Also answer to this host name, as a public ADDR requires
    #[arg(long, value_name = "HOST", requires = "http")]
    pub(crate) allow_host: Vec<String>,
    /// Let anyone who can reach a public ADDR use the servers, with their credentials
    #[arg(long, requires = "http")]
    pub(crate) no_auth: bool,
    /// Keep calls and sign-ins in this SQLite file or at this postgres:// URL, which replicas share
    #[arg(long, value_name = "PATH_OR_URL", env = STORE_VARIABLE, hide_env_values = true)]
    pub(crate) store: Option<String>,
    /// Never let a call that is sent again reach any server twice. The file can set this for one
    #[arg(long, requires = "store")]
    pub(crate) guard: bool,
    /// Serve only the tools that list and resolve the store's unknown effects, on stdio
    #[arg(long, requires = "store", conflicts_with_all = ["http", "url", "command"])]
    pub(crate) operator: bool,
    #[command(flatten)]
    pub(crate) sign_in: crate::gateway::SignInOptions,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

#[derive(Args)]
pub(crate) struct Login {
    /// Ask for this scope too
    #[arg(long = "scope", value_name = "SCOPE")]
    pub(crate) scopes: Vec<String>,
    /// The id of a client that is registered with the server's issuer, or the URL of its metadata.
    /// If it has a secret, put that in KEEL_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    pub(crate) client_id: Option<String>,
    /// Take only this issuer, which may be at a private address
    #[arg(long, value_name = "URL")]
    pub(crate) issuer: Option<String>,
    /// The port that the browser comes back to, as http://127.0.0.1:PORT/callback
    #[arg(long, value_name = "PORT")]
    pub(crate) callback_port: Option<u16>,
    /// Only print the address, and open no browser
    #[arg(long)]
    pub(crate) no_browser: bool,
    #[command(flatten)]
    pub(crate) server: ServerOptions,
}

#[derive(Args)]
pub(crate) struct ResultOptions {
    /// Print the result as the server sent it
    #[arg(long)]
    pub(crate) json: bool,
    /// The fields of the server's next form, as a JSON object
    #[arg(long = "answer", value_name = "JSON", value_parser = object)]
    pub(crate) answers: Vec<Value>,
    /// Save images and other files in this folder. In a terminal, the default is the current one
    #[arg(long, value_name = "FOLDER")]
    pub(crate) save_files: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Server", group = ArgGroup::new("which").required(true))]
pub(crate) struct ServerOptions {
    /// The server's URL
    #[arg(long, group = "which")]
    pub(crate) url: Option<String>,
    /// A host's configuration file
    #[arg(long, value_name = "FILE", group = "which")]
    pub(crate) config: Option<PathBuf>,
    /// Which server of that file, if it has several
    #[arg(long = "server", value_name = "NAME", requires = "config", conflicts_with_all = ["url", "command"])]
    pub(crate) server_name: Option<String>,
    /// The value of a variable in that file, such as input:api-key
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = name_and_value, conflicts_with_all = ["url", "command"])]
    pub(crate) variables: Vec<(String, String)>,
    /// A header for every request, as 'Name: value'
    #[arg(long = "header", short = 'H', value_name = "HEADER", conflicts_with = "command")]
    pub(crate) headers: Vec<String>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    pub(crate) ca_file: Option<PathBuf>,
    /// How long a request may go without progress. With progress, it gets ten times that [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub(crate) timeout: Option<Duration>,
    /// Show the messages and the server's standard error, without secrets
    #[arg(long)]
    pub(crate) trace: bool,
    /// The command that starts the server
    #[arg(last = true, value_name = "COMMAND", group = "which")]
    pub(crate) command: Vec<OsString>,
}

pub(crate) fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn object(text: &str) -> Result<Value, String> {
    let value: Value =
        serde_json::from_str(text).map_err(|cause| format!("it is not JSON: {cause}"))?;
    if value.is_object() { Ok(value) } else { Err("it must be a JSON object".into()) }
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("it must be a number of seconds above 0")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_options_do_not_contradict_each_other() {
        <super::Command as clap::CommandFactory>::command().debug_assert();
    }
}
