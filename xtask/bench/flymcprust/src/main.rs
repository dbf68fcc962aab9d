//! The benchmark's server on flymcprust: `serve_stdio`, or its own HTTP server.

mod extras;

use bench_common::{Add, Item, Launch, Lookup, Order, Outcome, Receipt, Tools, http, lookups};
use flymcprust::{
    IntoToolResult, Json, Server, ToolDef, ToolError, tool,
    transport::http::{StreamableHttpService, serve},
};
use serde_json::json;

/// Adds two numbers.
#[tool]
async fn add(a: i64, b: i64) -> String {
    Add { a, b }.run()
}

/// Returns the text.
#[tool]
async fn echo(text: String) -> String {
    text
}

/// Prices an order.
#[tool]
async fn order(customer: String, items: Vec<Item>) -> Json<Receipt> {
    Json(Order { customer, items }.run())
}

/// The macro cannot name a tool at run time.
fn lookup(name: &str, description: &str) -> Outcome<ToolDef> {
    let schema = flymcprust::__private::input_schema_for::<Lookup>();
    let tool = json!({ "name": name, "description": description, "inputSchema": schema });
    Ok(ToolDef::new(serde_json::from_value(tool)?, |arguments, _| {
        let lookup: Lookup = serde_json::from_str(arguments.map_or("{}", |it| it.get()))
            .map_err(|error| ToolError::invalid_arguments(&error))?;
        Ok(Box::pin(async move { lookup.run().into_tool_result() }))
    }))
}

#[tokio::main]
async fn main() -> Outcome {
    let launch = Launch::from_arguments()?;
    let mut builder =
        Server::builder("bench", "1.0.0").tool::<add>().tool::<echo>().tool::<order>();
    if launch.tools == Tools::Many {
        for (name, description) in lookups() {
            builder = builder.tool_def(lookup(&name, &description)?);
        }
    }
    if launch.tools == Tools::Extras {
        builder = extras::register(builder)?;
    }
    let server = builder.build()?;

    let Some(address) = launch.address else { return Ok(server.serve_stdio().await?) };
    let terminated = http::terminated()?;
    Ok(serve(http::listen(address)?, StreamableHttpService::new(server), "/mcp", terminated)
        .await?)
}
