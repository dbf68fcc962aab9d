//! One replica of a server whose users sign in with a provider. It logs at every level.

use std::{env, fs, io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use mcp_server::{Ctx, Principal, Server, State, Tool, ToolError, store::PostgresStore};
use mcp_sign_in::{Admit, GitHub, KnownClient, OpenId, ProviderToken, SignIn};
use mcp_transport_http::Http;
use serde::Deserialize;

const READ: &str = "notes:read";
const WRITE: &str = "notes:write";

/// The secrets are in the variables `PROVIDER_SECRET` and `SIGN_IN_KEY`.
#[derive(clap::Args)]
pub(crate) struct Options {
    #[arg(long)]
    public_url: String,
    #[arg(long)]
    store: String,
    #[arg(long)]
    provider: Provider,
    #[arg(long)]
    provider_url: String,
    #[arg(long)]
    client_id: String,
    /// Where the provider's API describes the owner of a token
    #[arg(long)]
    profile_url: String,
    /// Who signs the certificate of the metadata documents at `localhost`
    #[arg(long)]
    authority: PathBuf,
    #[arg(long)]
    access_seconds: u64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Provider {
    Github,
    Openid,
}

#[derive(Clone)]
struct Api {
    http: reqwest::Client,
    profile_url: String,
}

#[derive(Deserialize)]
struct Claims {
    grant: String,
}

async fn profile(token: ProviderToken, api: Api) -> Result<String, ToolError> {
    let response = api.http.get(&api.profile_url).bearer_auth(token.get().await?).send().await?;
    Ok(response.error_for_status()?.text().await?)
}

async fn revoke_grant(ctx: Ctx) -> Result<String, ToolError> {
    let Claims { grant } = caller(&ctx).claims()?;
    Ok(sign_in_of(&ctx).revoke_grant(&grant).await?.to_string())
}

async fn revoke_account(ctx: Ctx) -> Result<String, ToolError> {
    let caller = caller(&ctx);
    let (issuer, subject) = (caller.issuer().unwrap_or_default(), caller.subject());
    Ok(sign_in_of(&ctx).revoke_account(issuer, subject).await?.to_string())
}

fn sign_in_of(ctx: &Ctx) -> State<SignIn> {
    ctx.state().expect("it is provided")
}

fn caller(ctx: &Ctx) -> Arc<Principal> {
    ctx.principal().expect("the server has a verifier")
}

async fn sign_in(options: &Options, store: PostgresStore) -> Result<SignIn> {
    let Options { public_url, provider_url, client_id, .. } = options;
    let secret = env::var("PROVIDER_SECRET")?;
    let builder = match options.provider {
        Provider::Github => {
            let github = GitHub::enterprise(provider_url, client_id, secret)?;
            SignIn::builder(public_url, github.scopes(["read:user", "repo"]))
        }
        Provider::Openid => {
            SignIn::builder(public_url, OpenId::discover(provider_url, client_id, secret).await?)
        }
    };
    let members = Admit::when(|it| async move { Ok(it.account().name() != Some("outsider")) });
    let builder = (builder.title("Team Notes").admit(members.scopes([READ, WRITE])).scopes([READ]))
        .describe_scope(READ, "Read your notes")
        .describe_scope(WRITE, "Add and change your notes")
        .store(store)
        .keys([env::var("SIGN_IN_KEY")?])
        .client(KnownClient::new("listed", ["http://127.0.0.1/callback"]))
        .document_hosts(["localhost"])
        .private_document_host("localhost")
        .document_certificate_authority(fs::read(&options.authority)?)
        .access_life(Duration::from_secs(options.access_seconds));
    Ok(builder.build()?)
}

#[tokio::main]
pub(crate) async fn serve(options: Options) -> Result<()> {
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(io::stderr).init();
    let store = PostgresStore::connect(&options.store).await?;
    let sign_in = sign_in(&options, store.clone()).await?;
    // The API has no TLS, and loading the system's authorities would slow every restart.
    let http = reqwest::Client::builder().no_proxy().user_agent("fixture").tls_certs_only([]);
    let api = Api { http: http.build()?, profile_url: options.profile_url };
    let profile = move |token: ProviderToken| profile(token, api.clone());
    let server = (Server::builder("fixture", "1.0.0").store(store).state(sign_in.clone()))
        .tool(Tool::new("profile", profile).scopes([READ]))
        .tool(Tool::new("write", || async { "written" }).scopes([WRITE]))
        .tool(Tool::new("revoke_grant", revoke_grant))
        .tool(Tool::new("revoke_account", revoke_account));
    let http = Http::new(server.build()?).verifier(sign_in);
    let listener = http.bind("127.0.0.1:0").await?;
    println!("{}", listener.url());
    listener.serve().await;
    Ok(())
}
