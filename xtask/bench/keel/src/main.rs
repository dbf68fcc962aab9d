//! The benchmark's server on Keel, with its default features and limits. Like the server that
//! `keel new` makes, it has `start_in_place`.

mod extras;

use bench_common::{
    Add, Item, Launch, Lookup, Order, Outcome, Receipt, Tools, count_call, lookups,
};
use mcp_macros::tool;
use mcp_server::{Json, Server, Tool};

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

#[tokio::main]
async fn main() -> Outcome {
    let launch = Launch::from_arguments()?;
    let few =
        Server::builder("bench", "1.0.0").tool(add::tool()).tool(echo::tool()).tool(order::tool());
    let builder = match launch.tools {
        Tools::Few => few,
        Tools::Many => lookups().fold(few, |builder, (name, description)| {
            let tool = Tool::new(name, |lookup: Lookup| async move { Ok(lookup.run()) });
            builder.tool(tool.description(description))
        }),
        Tools::Extras => extras::register(few)?,
        Tools::Wrapped => few.around(|_, next| {
            count_call();
            next.run()
        }),
    };
    let server = builder.start_in_place(true).build()?;
    match launch.address {
        Some(address) => mcp_transport_http::serve(server, address).await?,
        None => mcp_transport_stdio::serve(server).await?,
    }
    Ok(())
}
