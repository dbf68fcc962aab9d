//! Reads the files in which hosts list their servers.
//!
//! ```no_run
//! # async fn run() -> Result<(), mcp_client::Error> {
//! use mcp_client::{Client, config::Config};
//!
//! let config = Config::read(".vscode/mcp.json")?;
//! let client = Client::builder("agent", "1.0.0").connect(config.entry("notes")?).await?;
//! # Ok(())
//! # }
//! ```
//!
//! It reads JSON with comments and trailing commas, with the servers under `mcpServers` or `servers`,
//! and Codex's TOML. A fault in one entry does not affect the others. No error quotes a value.

mod entry;
mod env_file;
mod error;
mod reader;
mod section;
mod variables;

use std::{
    collections::HashMap,
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use jsonc_parser::{CollectOptions, ParseOptions};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::{entry::Entry, error::ConfigError};
use self::{reader::Reader, variables::Variables};
use crate::{
    Endpoint,
    transport::{Http, Process},
};

/// Claude Code keeps its history in the same file.
const MAX_BYTES: u64 = 16 * 1024 * 1024;
const SERVER_KEYS: [&str; 4] = ["/mcpServers", "/servers", "/mcp/servers", "/mcp_servers"];

/// A host's configuration file.
pub struct Config {
    path: PathBuf,
    servers: serde_json::Map<String, Value>,
    /// The rest of the file.
    document: Value,
    /// Codex has no variables.
    is_toml: bool,
    given: HashMap<String, String>,
}

/// How to reach the server of an [`Entry`]. Add settings to it, or pass it on as an [`Endpoint`].
#[derive(Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "one is made for each server")]
pub enum Target {
    /// It gets only the variables that the file names, and a few that any program needs, such as
    /// `PATH` and `HOME`.
    Process(Process),
    /// With the file's headers.
    Http(Http),
}

impl Config {
    /// Reads a file, which is TOML if its name ends in `.toml`.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is past 16 MiB or is not text, or as [`parse`](Self::parse).
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = read_text(path).map_err(|cause| ConfigError::new(path, cause))?;
        Self::parse(path, &text)
    }

    /// Reads the text of the file at this path.
    ///
    /// # Errors
    ///
    /// If the text is malformed, or has no table of servers. A fault in one server's
    /// [entry](Self::entry) is no error here.
    pub fn parse(path: impl AsRef<Path>, text: &str) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let faulty = |cause: &dyn fmt::Display| ConfigError::new(path, cause);
        let is_toml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        let text = text.trim_start_matches('\u{feff}');
        let mut document =
            if is_toml { parse_toml(text) } else { parse_json(text) }.map_err(|it| faulty(&it))?;
        let key = SERVER_KEYS.into_iter().find(|key| document.pointer(key).is_some());
        let general = key.and_then(|key| document.pointer_mut(key)).map(Value::take);
        // Claude Code keeps the servers of each folder apart, and those come first.
        let folder = std::env::current_dir().unwrap_or_default();
        let local = document["projects"][&*folder.to_string_lossy()].get("mcpServers");
        let tables: Vec<_> = general.iter().chain(local).filter_map(Value::as_object).collect();
        if tables.is_empty() {
            return Err(faulty(&"it has no object `mcpServers`, `servers` or `mcp_servers`"));
        }
        let servers = tables.into_iter().flat_map(Clone::clone).collect();
        Ok(Self { path: path.into(), servers, document, is_toml, given: HashMap::new() })
    }

    /// Gives a variable its value, before the environment's. A host would ask its user for one such
    /// as `input:api-key`.
    #[must_use]
    pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.given.insert(name.into(), value.into());
        self
    }

    /// The file's path, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names of the servers that are not turned off, in alphabetical order.
    pub fn names(&self) -> Vec<&str> {
        let enabled = self
            .servers
            .iter()
            .filter(|(_, entry)| entry["disabled"] != true && entry["enabled"] != false);
        let mut names: Vec<_> = enabled.map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names
    }

    /// Whether the file has this server, even if it is turned off.
    pub fn contains(&self, name: &str) -> bool {
        self.servers.contains_key(name)
    }

    /// The server with this name, with its variables filled in, even if it is turned off.
    ///
    /// # Errors
    ///
    /// If there is no such server, its entry is malformed or needs a variable that is not set, or
    /// its `envFile` cannot be read.
    pub fn entry(&self, name: &str) -> Result<Entry, ConfigError> {
        let read = self.reader(name).ok_or_else(|| "is not there".into()).and_then(|it| it.read());
        read.map(Entry).map_err(|cause| self.fault(format_args!("the server `{name}` {cause}")))
    }

    /// A server's program and arguments, even if its entry has a fault. A word with a variable that
    /// is not set stays as it is written. They may hold secrets.
    pub fn command_line(&self, name: &str) -> Option<Vec<String>> {
        self.reader(name)?.command_line()
    }

    /// A server's URL, even if the rest of its entry has a fault. It may hold a secret.
    pub fn url(&self, name: &str) -> Option<String> {
        self.reader(name)?.url()
    }

    /// What is under a top-level key, for a program that keeps its own settings in a host's file.
    /// Variables in its texts are filled in, in TOML too.
    ///
    /// # Errors
    ///
    /// If the section is no `T` or needs a variable that is not set, or the file has the key in
    /// another case. The error names the place of the fault.
    pub fn section<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, ConfigError> {
        // Settings that were silently ignored could leave open what they were meant to close.
        let mut keys = self.document.as_object().into_iter().flat_map(serde_json::Map::keys);
        if let Some(other) = keys.find(|it| *it != key && it.trim().eq_ignore_ascii_case(key)) {
            return Err(self.fault(format_args!("write the key `{other}` as `{key}`")));
        }
        let section = self.document.get(key).filter(|it| !it.is_null());
        let variables = Variables::new(&self.path, &self.given, true);
        let read = section.map(|it| section::read(key, it.clone(), &variables));
        read.transpose().map_err(|cause| self.fault(cause))
    }

    fn reader(&self, name: &str) -> Option<Reader<'_>> {
        let variables = Variables::new(&self.path, &self.given, !self.is_toml);
        Some(Reader { entry: self.servers.get(name)?, variables })
    }

    fn fault(&self, cause: impl fmt::Display) -> ConfigError {
        ConfigError::new(&self.path, cause)
    }
}

impl From<Target> for Endpoint {
    fn from(target: Target) -> Self {
        match target {
            Target::Process(process) => process.into(),
            Target::Http(http) => http.into(),
        }
    }
}

/// Leaves out the entries, which may hold secrets.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Config").field(&self.path).field(&self.names()).finish()
    }
}

fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|it| it.to_string())?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err("it is past the limit of 16 MiB".into());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into()),
        _ => Err("it is not text in UTF-8; save it as that".into()),
    }
}

fn parse_json(text: &str) -> Result<Value, String> {
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options);
    Ok(parsed.map_err(|cause| cause.to_string())?.value.map(Value::from).unwrap_or_default())
}

/// The parser's own error quotes the line, which may hold a secret.
fn parse_toml(text: &str) -> Result<Value, String> {
    toml::from_str(text).map_err(|cause| {
        let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("{} on line {}", cause.message(), before.split('\n').count())
    })
}
