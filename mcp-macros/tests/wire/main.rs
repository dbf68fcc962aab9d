//! What clients see of annotated functions.

mod descriptions;
mod hygiene;
mod local;
mod prompts;
mod resources;
mod tools;
mod toolsets;

use mcp_server::{Server, ServerBuilder, testing::TestClient};
use serde_json::{Value, json};

fn server() -> ServerBuilder {
    Server::builder("test", "1.0.0")
}

fn connect(server: ServerBuilder) -> TestClient {
    TestClient::new(&server.build().unwrap())
}

/// The one entry of a list.
async fn listed(client: &TestClient, method: &str, member: &str) -> Value {
    let result = client.request(method, json!({})).await.unwrap();
    assert_eq!(result[member].as_array().unwrap().len(), 1);
    result[member][0].clone()
}

async fn listed_tool(tool: mcp_server::Tool) -> Value {
    listed(&connect(server().tool(tool)), "tools/list", "tools").await
}

/// The text of a tool's result, which is an `Err` if it is marked as one.
async fn call(client: &TestClient, name: &str, arguments: Value) -> Result<String, String> {
    let result = client.tool(name, arguments).await.unwrap();
    let text = result.first_text().unwrap_or_default().to_owned();
    if result.is_error == Some(true) { Err(text) } else { Ok(text) }
}

async fn read(client: &TestClient, uri: &str) -> Value {
    json!(client.resource(uri).await.unwrap())["contents"][0].take()
}

async fn prompt_text(client: &TestClient, name: &str, arguments: Value) -> Value {
    json!(client.prompt(name, arguments).await.unwrap())["messages"][0]["content"]["text"].take()
}
