//! The command line of `keel install`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::host::Host;
use crate::options::{ServerOptions, name_and_value};

#[derive(Args)]
#[command(mut_group("which", |group| group.required(false)))]
#[command(group = ArgGroup::new("what").args(["url", "config", "command", "dev", "remove"]).multiple(true).required(true))]
#[command(mut_arg("timeout", |it| it.help("How long the server may take to answer [default: 60]")))]
pub(crate) struct Install {
    /// The host whose file is changed
    pub(super) host: Host,
    /// The entry's name [default: the server's own]
    #[arg(long)]
    pub(super) name: Option<String>,
    /// Change the host's file in the current folder, and not the user's
    #[arg(long, conflicts_with = "file")]
    pub(super) project: bool,
    /// Change this file, which has the host's format
    #[arg(long, value_name = "FILE")]
    pub(super) file: Option<PathBuf>,
    /// An environment variable for the server's command
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value, conflicts_with = "url")]
    pub(super) env: Vec<(String, String)>,
    /// Write arguments and variables as they are, even those that look like relative paths
    #[arg(long)]
    pub(super) verbatim: bool,
    /// Show the change as a diff, and write nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Remove the entry, without starting its server
    #[arg(long)]
    pub(super) remove: bool,
    /// Have the host run `keel dev` in this folder, or in the current one, on its crate or on COMMAND
    #[arg(long, value_name = "FOLDER", num_args = 0..=1, default_missing_value = ".", help_heading = "Server")]
    #[arg(conflicts_with_all = ["url", "config", "headers", "ca_file", "variables"])]
    pub(super) dev: Option<PathBuf>,
    #[command(flatten)]
    pub(super) server: ServerOptions,
}
