//! A user's own transport, which reports statuses.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use mcp_client::{
    Endpoint, Error, Limits, Outcome,
    transport::{BoxFuture, Connection, Frames, Outgoing, Transport},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    builder,
    script::{Script, method, text, tool},
};

type Refusals = Arc<Mutex<Vec<Error>>>;

/// Fails a tool's call with each of `refusals`, and then passes it to the script.
struct Refusing {
    script: Script,
    refusals: Refusals,
    /// What `authorize` was called with.
    authorized: Refusals,
}

struct RefusingConnection(Box<dyn Connection>, Refusals);

impl Transport for Refusing {
    fn connect<'a>(
        &'a self,
        limits: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Connection>, Error>> {
        Box::pin(async {
            let inner = self.script.connect(limits).await?;
            Ok(Box::new(RefusingConnection(inner, self.refusals.clone())) as Box<dyn Connection>)
        })
    }

    fn authorize<'a>(&'a self, refusal: &'a Error) -> BoxFuture<'a, Result<(), Error>> {
        self.authorized.lock().unwrap().push(refusal.clone());
        Box::pin(async { Ok(()) })
    }
}

impl Connection for RefusingConnection {
    fn is_duplex(&self) -> bool {
        true
    }

    fn send(&self, message: Outgoing) -> BoxFuture<'_, Result<Option<Frames>, Error>> {
        let json: Value = serde_json::from_slice(message.bytes()).unwrap();
        let mut refusals = self.1.lock().unwrap();
        if method(&json) != "tools/call" || refusals.is_empty() {
            return self.0.send(message);
        }
        Box::pin(std::future::ready(Err(refusals.remove(0))))
    }

    fn listen(&self) -> BoxFuture<'_, Result<Option<Frames>, Error>> {
        self.0.listen()
    }
}

#[tokio::test(start_paused = true)]
async fn its_statuses_lead_to_new_credentials_and_to_waits() {
    let script = Script::with_tools(json!([tool("a")]), |peer, call| peer.reply(call, text("ran")));
    let (refusals, authorized) = (Refusals::default(), Refusals::default());
    let transport = Refusing {
        script: script.clone(),
        refusals: refusals.clone(),
        authorized: authorized.clone(),
    };
    let client = builder().connect(Endpoint::new(transport)).await.unwrap();

    let (challenge, wait) = (r#"Bearer error="insufficient_scope""#, Duration::from_secs(20));
    refusals.lock().unwrap().extend([
        Error::from_status(401),
        Error::from_status(403).with_challenge(challenge),
        Error::from_status(429).with_retry_after(wait),
    ]);
    let began = Instant::now();
    assert_eq!(client.call_tool("a", ()).await.unwrap().first_text(), Some("ran"));
    assert!(began.elapsed() >= wait);

    for (status, outcome) in [(403, Outcome::Refused), (502, Outcome::Unknown)] {
        refusals.lock().unwrap().push(Error::from_status(status));
        let error = client.call_tool("a", ()).await.unwrap_err();
        assert_eq!((error.status(), error.outcome()), (Some(status), outcome));
    }
    let authorized = authorized.lock().unwrap();
    let seen: Vec<_> = authorized.iter().map(|it| (it.status(), it.challenge())).collect();
    assert_eq!(seen, [(Some(401), None), (Some(403), Some(challenge))]);
    assert_eq!(script.heard("tools/call").len(), 1);
}
