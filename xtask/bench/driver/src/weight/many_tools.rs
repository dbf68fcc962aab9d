//! The source of 100 tools, each with arguments of its own, to take the place of `mail.rs`.

use crate::server::Server;

const TOOLS: usize = 100;
const EDITED: usize = TOOLS / 2;

/// Two values of `edit` give sources that differ in one number, in one tool's body.
pub(super) fn source(sdk: Server, edit: usize) -> String {
    let offsets = (0..TOOLS).map(|n| (n, if n == EDITED { edit + 1 } else { 1 }));
    match sdk {
        Server::Keel => {
            let tools: String = offsets.map(|(n, offset)| keel_tool(n, offset)).collect();
            format!(
                "#[derive(Default)]
                pub(crate) struct Mail;

                #[mcp_macros::toolset]
                impl Mail {{ {tools} }}"
            )
        }
        _ => {
            let (types, tools): (String, String) =
                offsets.map(|(n, offset)| rmcp_tool(n, offset)).unzip();
            format!(
                "use rmcp::{{handler::server::wrapper::Parameters, tool}};

                #[derive(Default)]
                pub(crate) struct Mail;
                {types}

                #[rmcp::tool_router]
                impl Mail {{ {tools} }}

                #[rmcp::tool_handler]
                impl rmcp::ServerHandler for Mail {{}}"
            )
        }
    }
}

fn keel_tool(n: usize, offset: usize) -> String {
    let (fields, body) = (fields(n), body(n, offset));
    format!(
        "
        /// Finds a record in table {n}.
        #[tool]
        async fn find_{n}(&self, {fields}) -> String {{ {body} }}"
    )
}

fn rmcp_tool(n: usize, offset: usize) -> (String, String) {
    let (fields, body) = (fields(n), body(n, offset));
    let arguments = format!(
        "
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        struct Find{n} {{ {fields} }}"
    );
    let tool = format!(
        "
        /// Finds a record in table {n}.
        #[tool]
        async fn find_{n}(&self, Parameters(arguments): Parameters<Find{n}>) -> String {{
            let Find{n} {{ key_{n}, limit, archived }} = arguments;
            {body}
        }}"
    );
    (arguments, tool)
}

fn fields(n: usize) -> String {
    format!(
        "
        /// The record's key.
        key_{n}: String,
        /// How many to give.
        limit: u32,
        /// Whether to look in the archive too.
        archived: Option<bool>,"
    )
}

fn body(n: usize, offset: usize) -> String {
    format!(r#"format!("{{key_{n}}} {{}} {{archived:?}}", limit + {offset})"#)
}
