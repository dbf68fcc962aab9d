//! The commands that send requests: `list`, `call`, `read`, `prompt` and `listen`.

use mcp_client::{
    Call, Change, Error, ErrorKind, Outcome,
    protocol::{JsonObject, SubscriptionFilter, keel_key, method},
};
use serde_json::{Value, json};

use crate::{
    arguments,
    content::Printer,
    failure::Failure,
    options::{self, ResultOptions},
    server::Connection,
    terminal::{self, one_line},
};

pub(crate) async fn list(server: &Connection, options: &options::List) -> Result<(), Failure> {
    let offers = server.client.server().await?.capabilities;
    let lists = [
        ("Tools", method::TOOLS_LIST, "tools", true),
        ("Prompts", method::PROMPTS_LIST, "prompts", offers.prompts.is_some()),
        ("Resources", method::RESOURCES_LIST, "resources", offers.resources.is_some()),
        (
            "Resource templates",
            method::RESOURCES_TEMPLATES_LIST,
            "resourceTemplates",
            offers.resources.is_some(),
        ),
    ];
    let (mut json, mut text) = (JsonObject::new(), String::new());
    for (heading, method, member, is_offered) in lists {
        let entries =
            if is_offered { server.client.list_usable(method, member).await? } else { Vec::new() };
        if !entries.is_empty() {
            text += &format!("{heading}:\n{}", entries.iter().map(describe).collect::<String>());
        }
        json.insert(member.into(), entries.into());
    }
    if options.json {
        terminal::print_json(&json.into())
    } else {
        terminal::print_bytes(text.as_bytes())
    }
}

/// An entry with what it takes, and below that the first line of its description.
fn describe(entry: &Value) -> String {
    let name = ["uri", "uriTemplate", "name"].into_iter().find_map(|key| entry[key].as_str());
    let mut line = name.unwrap_or_default().to_owned();
    let schema = entry.get("inputSchema").cloned().unwrap_or_else(|| prompt_schema(entry));
    let required: std::collections::HashSet<_> = arguments::required(&schema).collect();
    for (name, property) in arguments::properties(&schema) {
        let types = arguments::types(property, &schema).into_iter().filter(|it| *it != "null");
        let types = Some(Vec::from_iter(types).join("|")).filter(|it| !it.is_empty());
        let argument = format!("{name}=<{}>", types.as_deref().unwrap_or("any"));
        line += &if required.contains(name) {
            format!(" {argument}")
        } else {
            format!(" [{argument}]")
        };
    }
    let about = entry["description"].as_str().and_then(|text| text.trim().lines().next());
    format!(
        "  {}\n{}",
        one_line(&line),
        about.map(|it| format!("      {}\n", one_line(it))).unwrap_or_default()
    )
}

/// A prompt's arguments in the form of a tool's.
fn prompt_schema(prompt: &Value) -> Value {
    let all = prompt["arguments"].as_array().into_iter().flatten();
    let property = |argument: &Value| {
        Some((argument["name"].as_str()?.to_owned(), json!({ "type": "string" })))
    };
    let required: Value =
        all.clone().filter(|it| it["required"] == true).map(|it| it["name"].clone()).collect();
    let properties: JsonObject = all.filter_map(property).collect();
    json!({ "properties": properties, "required": required, "additionalProperties": false })
}

pub(crate) async fn call(server: &Connection, options: &options::Call) -> Result<(), Failure> {
    let tools = Listed::new(server, method::TOOLS_LIST, "tools").await?;
    let schema = tools.get(&options.tool).map_or(&Value::Null, |tool| &tool["inputSchema"]);
    let given = options.args.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
    let call =
        server.client.call_tool(&options.tool, arguments::build(schema, given, &options.values)?);
    let call =
        options.call_key.iter().fold(call, |call, key| call.meta(keel_key::CALL_KEY, &**key));
    let result = match finish(server, call).await {
        // The call has run, so its result is printed even though it misses its schema.
        Err(error) if error.kind() == ErrorKind::Output => {
            _ = error.result().map(|result| print_tool_result(result, &options.result));
            return Err(error.into());
        }
        result => result.map_err(|error| tools.explain("tool", &options.tool, error))?,
    };
    let printed = print_tool_result(&result, &options.result);
    if result["_meta"][keel_key::OUTCOME] == "unknown" {
        return Err(Failure::ToolWithUnknownOutcome);
    }
    if matches!(result["isError"], Value::Null | Value::Bool(false)) {
        return printed;
    }
    // Many servers report an unknown tool as that tool's own error.
    tools
        .advice("tool", &options.tool)
        .inspect(|advice| terminal::note(format_args!("error: {advice}")));
    Err(Failure::Tool)
}

fn print_tool_result(result: &Value, options: &ResultOptions) -> Result<(), Failure> {
    let blocks = entries(result, "content");
    match result.get("structuredContent") {
        _ if options.json => terminal::print_json(result),
        Some(value) if blocks.is_empty() => terminal::print_json(value),
        _ => {
            let mut printer = Printer::new(options.save_files.as_deref());
            print_each(blocks, |block| printer.block(block))
        }
    }
}

pub(crate) async fn read(server: &Connection, options: &options::Read) -> Result<(), Failure> {
    let result = finish(server, server.client.read_resource(&options.uri)).await?;
    if options.result.json {
        return terminal::print_json(&result);
    }
    let (contents, mut printer) =
        (entries(&result, "contents"), Printer::new(options.result.save_files.as_deref()));
    print_each(contents, |it| printer.contents(it, contents.len() == 1))
}

pub(crate) async fn prompt(server: &Connection, options: &options::Prompt) -> Result<(), Failure> {
    let prompts = Listed::new(server, method::PROMPTS_LIST, "prompts").await?;
    let schema = prompts
        .get(&options.name)
        .map_or(json!({ "additionalProperties": { "type": "string" } }), prompt_schema);
    let call = server
        .client
        .get_prompt(&options.name, arguments::build(&schema, JsonObject::new(), &options.values)?);
    let result = finish(server, call)
        .await
        .map_err(|error| prompts.explain("prompt", &options.name, error))?;
    if options.result.json {
        return terminal::print_json(&result);
    }
    let mut printer = Printer::new(options.result.save_files.as_deref());
    print_each(entries(&result, "messages"), |message| {
        terminal::print(&format!("{}:", message["role"].as_str().unwrap_or("user")))?;
        printer.block(&message["content"])
    })
}

pub(crate) async fn listen(server: &Connection, options: &options::Listen) -> Result<(), Failure> {
    let mut filter = SubscriptionFilter::new()
        .tools_list_changed(true)
        .prompts_list_changed(true)
        .resources_list_changed(true);
    filter.resource_subscriptions = Some(options.uris.clone()).filter(|uris| !uris.is_empty());
    let mut changes = server.client.listen(filter).await?;
    let accepted = changes.accepted();
    let lists = [
        ("tools", accepted.tools_list_changed),
        ("prompts", accepted.prompts_list_changed),
        ("resources", accepted.resources_list_changed),
    ];
    let mut watched: Vec<_> =
        lists.iter().filter(|(_, is_on)| *is_on == Some(true)).map(|(name, _)| *name).collect();
    watched.extend(accepted.resource_subscriptions.iter().flatten().map(String::as_str));
    if watched.is_empty() {
        return Err(Failure::Refused("the server announces none of these changes".into()));
    }
    terminal::note(format_args!("Listening for changes to: {}", watched.join(", ")));
    while let Some(change) = changes.next().await {
        let (kind, uri) = match change? {
            Change::Tools => ("tools", None),
            Change::Prompts => ("prompts", None),
            Change::Resources => ("resources", None),
            Change::Resource(uri) => ("resource", Some(uri)),
            _ => ("missed", None),
        };
        match (options.json, uri) {
            (true, Some(uri)) => terminal::print_json(&json!({ "change": kind, "uri": uri }))?,
            (true, None) => terminal::print_json(&json!({ "change": kind }))?,
            (false, Some(uri)) => terminal::print(&format!("{kind} {}", one_line(&uri)))?,
            (false, None) => terminal::print(kind)?,
        }
    }
    Ok(())
}

async fn finish<T>(server: &Connection, call: Call<T>) -> Result<Value, Error> {
    let result = server.progress.follow(call.raw()).await;
    server.progress.clear();
    result
}

/// One part that fails does not lose the later ones.
fn print_each(
    parts: &[Value],
    print: impl FnMut(&Value) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let outcomes: Vec<_> = parts.iter().map(print).collect();
    outcomes.into_iter().collect()
}

fn entries<'a>(result: &'a Value, member: &str) -> &'a [Value] {
    result[member].as_array().map_or(&[], Vec::as_slice)
}

/// A server's tools or prompts. A name that is not among them is still sent, since a server may have
/// more than it lists.
struct Listed(Vec<Value>);

impl Listed {
    async fn new(server: &Connection, method: &str, member: &str) -> Result<Self, Failure> {
        server.client.server().await?;
        // Whatever became of the list, the call has not been sent.
        let unlisted = |error: Error| match error.outcome() {
            Outcome::Unknown => Failure::Refused(format!(
                "the {member} could not be listed: {} [never sent]",
                error.message()
            )),
            _ => error.into(),
        };
        Ok(Self(server.client.list_usable(method, member).await.map_err(unlisted)?))
    }

    fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|entry| entry["name"] == name)
    }

    fn advice(&self, kind: &str, name: &str) -> Option<String> {
        let names = self.0.iter().filter_map(|entry| entry["name"].as_str());
        self.get(name).is_none().then(|| {
            format!("the server lists no {kind} `{name}`{}", arguments::nearest(name, names))
        })
    }

    fn explain(&self, kind: &str, name: &str, error: Error) -> Failure {
        let is_refusal = error.outcome() == Outcome::Refused
            && error.server_error().is_some()
            && error.challenge().is_none();
        match self.advice(kind, name) {
            Some(advice) if is_refusal => Failure::Usage(advice),
            _ => error.into(),
        }
    }
}
