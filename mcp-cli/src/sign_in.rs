//! `keel login` and `keel logout`, and signing in during another command.

use std::{env, time::Duration};

use mcp_client::{Error, config::Target, oauth::OAuth, transport::Http};

use crate::{
    failure::Failure,
    options::{Login, ServerOptions},
    server, terminal,
    token_store::Store,
};

const CLIENT_NAME: &str = "Keel command";
/// The secret has no flag, which would show in the list of processes.
const SECRET_VARIABLE: &str = "KEEL_CLIENT_SECRET";

/// A person at a terminal signs in when the server asks. A script gets an error.
pub(crate) fn during_calls() -> Result<OAuth, Failure> {
    let store = Store::new().map_err(Failure::usage)?;
    Ok(match terminal::is_interactive() {
        true => with_browser(true).store(store),
        false => OAuth::stored(store),
    })
}

/// Uses and refreshes the tokens of `keel login`, and never starts a sign-in.
pub(crate) fn stored() -> Result<OAuth, &'static str> {
    Store::new().map(OAuth::stored)
}

pub(crate) async fn login(options: &Login) -> Result<(), Failure> {
    let mut oauth = with_browser(!options.no_browser).store(Store::new().map_err(Failure::usage)?);
    oauth = oauth.scopes(options.scopes.iter().flat_map(|scopes| scopes.split_whitespace()));
    oauth = options.client_id.iter().fold(oauth, OAuth::client_id);
    oauth = client_secret()?.into_iter().fold(oauth, OAuth::client_secret);
    oauth = options.issuer.iter().fold(oauth, OAuth::issuer);
    oauth = options.callback_port.into_iter().fold(oauth, OAuth::callback_port);
    let http = at_url(&options.server)?.oauth(oauth);
    let signed_in = within_limit(&options.server, http.sign_in()).await?;
    terminal::note("Signed in.");
    if !signed_in.scopes().is_empty() {
        let scopes = terminal::one_line(&signed_in.scopes().join(" ")).to_string();
        terminal::note(format_args!("The scopes that you were granted: {scopes}"));
    }
    Ok(())
}

fn client_secret() -> Result<Option<String>, Failure> {
    let secret = env::var_os(SECRET_VARIABLE).filter(|it| !it.is_empty());
    let not_text = |_| Failure::usage(format_args!("{SECRET_VARIABLE} is not text in UTF-8"));
    secret.map(|it| it.into_string().map_err(not_text)).transpose()
}

pub(crate) async fn logout(options: &ServerOptions) -> Result<(), Failure> {
    let http = at_url(options)?.oauth(stored().map_err(Failure::usage)?);
    let had_tokens = within_limit(options, http.sign_out()).await?;
    terminal::note(if had_tokens {
        "Signed out."
    } else {
        "There were no tokens for this server."
    });
    Ok(())
}

async fn within_limit<T>(
    options: &ServerOptions,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Failure> {
    let limit = options.timeout.unwrap_or(Duration::MAX);
    let late = |_| Failure::Refused(format!("timed out after {limit:?}"));
    Ok(tokio::time::timeout(limit, work).await.map_err(late)??)
}

fn at_url(options: &ServerOptions) -> Result<Http, Failure> {
    match server::find(options)? {
        Target::Http(http) => Ok(http),
        _ => Err(Failure::usage("only a server at a URL has a sign-in")),
    }
}

fn with_browser(opens_browser: bool) -> OAuth {
    let oauth = OAuth::browser(move |address| {
        terminal::note(format_args!("Sign in at this address:\n{address}"));
        if opens_browser {
            open_page(address);
        }
    });
    oauth.client_name(CLIENT_NAME)
}

/// Opens an address that the client has found to be `http` or `https`. It is one argument of a
/// program, and no shell reads it.
pub(crate) fn open_page(address: &str) {
    let opened = match env::var("BROWSER").ok().filter(|_| cfg!(target_os = "linux")) {
        Some(browser) => std::process::Command::new(browser)
            .arg(address)
            .stdin(std::process::Stdio::null())
            .stdout(std::process::Stdio::null())
            .spawn()
            .map(drop),
        None => open::that_detached(address),
    };
    if let Err(cause) = opened {
        terminal::note(format_args!(
            "No browser could be started ({cause}), so open the address yourself."
        ));
    }
}
