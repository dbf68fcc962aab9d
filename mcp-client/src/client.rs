//! The client, and the calls that it can make.

use std::{fmt, sync::Arc};

use mcp_protocol::{
    CallToolResult, CompleteRequestParams, Completion, GetPromptResult, Implementation,
    ReadResourceResult, method,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Call, ClientBuilder, Endpoint, Error, ServerInfo, TaskHandle,
    call::{Plan, Run, Until},
    rules::decode,
    session::{Session, Sessions},
    settings::Settings,
};

/// A client of one server. It is cheap to clone, and connects again whenever it must.
///
/// Dropping the last clone closes it in the background. At the end of a program, await
/// [`close`](Self::close), or a server's processes are killed with no time to finish.
///
/// # Errors
///
/// A call or a list fails if the server cannot be reached, gives an error, breaks the protocol or
/// goes past a limit. The [`Error`] has the [kind](Error::kind), and says whether the call
/// [can have run](Error::outcome). A tool's own failure is a result, and not an error.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Sessions>);

impl Client {
    /// Begins a client that calls itself this.
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(Implementation::new(name, version))
    }

    pub(crate) fn new(settings: Settings, endpoint: Endpoint) -> Self {
        Self(Arc::new(Sessions::new(settings, endpoint)))
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.shared.settings
    }

    /// The session in use. It connects if there is none.
    pub(crate) async fn session(&self) -> Result<Arc<Session>, Error> {
        Run::new(self.clone(), Plan::new(method::DISCOVER, json!({}), Until::Reply)).connect().await
    }

    /// What the server says of itself. It connects if it must.
    pub async fn server(&self) -> Result<ServerInfo, Error> {
        Ok(self.session().await?.server.clone())
    }

    /// Calls a tool, with arguments that serialize as an object, or `()` for none. A tool's own
    /// failure is a result that has [`failed`](CallToolResult::failed), and not an error.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Call<CallToolResult> {
        let plan = Plan::with_arguments(method::TOOLS_CALL, name, arguments);
        Call::new(self, plan, decode::tool_result)
    }

    /// Fills in a prompt. The arguments' values are strings.
    pub fn get_prompt(&self, name: &str, arguments: impl Serialize) -> Call<GetPromptResult> {
        let plan = Plan::with_arguments(method::PROMPTS_GET, name, arguments);
        Call::new(self, plan, decode::prompt_result)
    }

    /// Reads a resource.
    pub fn read_resource(&self, uri: &str) -> Call<ReadResourceResult> {
        let plan = Plan::new(method::RESOURCES_READ, json!({ "uri": uri }), Until::End);
        Call::new(self, plan, decode::resource_result)
    }

    /// Gets suggestions for an argument of a prompt or a resource template.
    pub fn complete(&self, params: CompleteRequestParams) -> Call<Completion> {
        Call::new(self, Plan::new(method::COMPLETE, params, Until::End), decode::completion)
    }

    /// Calls any method, through its questions and any task, and gives the result as it was sent.
    pub fn call(&self, method: &str, params: impl Serialize) -> Call<Value> {
        Call::new(self, Plan::new(method, params, Until::End), Ok)
    }

    /// Sends one request, and gives its result as it was sent, even if that asks for input or is a
    /// task. It is never cached. An older server's own requests still go to the handlers.
    pub fn request(&self, method: &str, params: impl Serialize) -> Call<Value> {
        Call::new(self, Plan::new(method, params, Until::Reply), Ok)
    }

    /// Follows a task to its end, and answers its questions. Dropping this call, or its time limit,
    /// leaves the task running.
    pub fn follow_task(&self, task: &TaskHandle) -> Call<CallToolResult> {
        Call::new(self, Plan::following(task), decode::tool_result)
    }

    /// Asks the server to stop a task.
    pub async fn cancel_task(&self, task: &TaskHandle) -> Result<(), Error> {
        self.request(method::TASKS_CANCEL, json!({ "taskId": task.id() })).await.map(drop)
    }

    /// Waits until the connection in use ends, as when a server's process exits, and gives why. It
    /// connects if it must. A server over HTTP ends one only by forgetting its session.
    pub async fn disconnected(&self) -> Error {
        match self.session().await {
            Ok(session) => session.link.ended().await.without(&self.0.shared.endpoint.secrets()),
            Err(error) => error,
        }
    }

    /// Ends the connection in use, and waits until the server's processes have ended. Calls under
    /// way fail, and the next one connects again.
    pub async fn disconnect(&self) {
        self.0.disconnect().await;
    }

    /// Closes the client and its clones, and waits until the server's processes have ended. Calls
    /// under way fail, and their tasks go on.
    pub async fn close(&self) {
        self.0.close().await;
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.settings().implementation.name).finish()
    }
}
