//! An MCP server, on stdio or HTTP. Its tools are in `mail.rs`.

mod mail;
#[cfg(test)]
mod tests;

use std::{env, error::Error, process::ExitCode, sync::Arc};

use clap::Parser;
use mcp_server::{Server, ServerBuilder};
use mcp_transport_http::Http;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::mail::Mail;

/// An MCP server. With no option, it serves the host that starts it, on stdio.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// Serve HTTP on this address, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,

    /// Also answer to this host name, as a public ADDR requires
    #[arg(long, value_name = "HOST", requires = "http")]
    allow_host: Vec<String>,
}

/// The tests build the same server.
fn server(mail: Arc<Mail>) -> ServerBuilder {
    let (name, version) = (env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    Server::builder(name, version)
        // On stdio, a quick call then wakes no second thread, but starts outside any tokio task.
        .start_in_place(true)
        .mount(mail.shared_toolset())
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = serve(Options::parse()).await else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

async fn serve(options: Options) -> Result<(), Box<dyn Error>> {
    // On stdio, standard output carries the protocol, and a host may never read standard error.
    // So log with `tracing`, and not with `println!` or `eprintln!`. This writer never blocks.
    let default = concat!("warn,", env!("CARGO_CRATE_NAME"), "=info");
    let chosen = env::var("RUST_LOG").ok().and_then(|it| it.parse().ok());
    let filter: Targets = chosen.map_or_else(|| default.parse(), Ok)?;
    let log = fmt::layer().with_writer(mcp_server::stderr);
    tracing_subscriber::registry().with(log).with(filter).init();

    let server = server(Arc::default()).build()?;
    let Some(address) = options.http else {
        return Ok(mcp_transport_stdio::serve(server).await?);
    };
    let hosts = options.allow_host.into_iter();
    let http = hosts.fold(Http::new(server), Http::allow_host);
    let listener = http.bind(address).await?;
    eprintln!("Serving at {}", listener.url());
    listener.serve().await;
    Ok(())
}
