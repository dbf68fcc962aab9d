//! Calls the server with real messages, and no process or socket.

use std::{error::Error, sync::Arc};

use mcp_server::testing::{TestClient, with_faults};
use serde_json::{Value, json};

use crate::{mail::Mail, server};

fn message() -> Value {
    json!({ "to": "Ada", "text": "Hello" })
}

#[tokio::test]
async fn a_message_is_sent_only_if_the_user_agrees() -> Result<(), Box<dyn Error>> {
    let mail = Arc::<Mail>::default();
    let client = TestClient::new(&server(mail.clone()).build()?);

    let call = client.tool("send_message", message());
    assert!(call.decline("confirm").await?.failed());
    assert!(mail.list_messages().await.0.is_empty());

    let call = client.tool("send_message", message());
    let result = call.confirm("confirm").await?;
    assert_eq!(result.first_text(), Some("Sent to Ada."));
    Ok(())
}

/// `with_faults` resends, races and cancels each round of the call.
#[tokio::test]
async fn a_message_is_sent_once_whatever_the_client_does() -> Result<(), Box<dyn Error>> {
    let mail = Arc::<Mail>::default();
    with_faults(
        || server(mail.clone()),
        |client| client.tool("send_message", message()).confirm("confirm"),
    )
    .await?;
    assert_eq!(mail.list_messages().await.0, ["To Ada: Hello"]);
    Ok(())
}
