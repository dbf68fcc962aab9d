//! The `main.rs` of `keel new`, on rmcp.

mod mail;

use std::{env, error::Error, process::ExitCode, sync::Arc};

use clap::Parser;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rmcp::{
    ServiceExt,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, io::stdio_pipes,
        streamable_http_server::session::local::LocalSessionManager,
    },
};
use tokio::net::TcpListener;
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

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = serve(Options::parse()).await else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

async fn serve(options: Options) -> Result<(), Box<dyn Error>> {
    let chosen = env::var("RUST_LOG").ok().and_then(|it| it.parse().ok());
    let filter: Targets = chosen.map_or_else(|| "warn,outbox=info".parse(), Ok)?;
    let log = fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(log).with(filter).init();

    let mail = Arc::<Mail>::default();
    let Some(address) = options.http else {
        mail.serve(stdio_pipes()).await?.waiting().await?;
        return Ok(());
    };
    let mut config = StreamableHttpServerConfig::default();
    config.allowed_hosts.extend(options.allow_host);
    // Older clients need sessions.
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(mail.clone()), sessions, config);
    let listener = TcpListener::bind(address).await?;
    eprintln!("Serving at http://{}/mcp", listener.local_addr()?);
    loop {
        let (stream, _) = tokio::select! {
            stopped = tokio::signal::ctrl_c() => return Ok(stopped?),
            accepted = listener.accept() => accepted?,
        };
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}
