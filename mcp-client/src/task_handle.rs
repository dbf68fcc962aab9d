//! What another process needs to take up a task.

use serde::{Deserialize, Serialize};

/// Names a task, for [`Client::follow_task`](crate::Client::follow_task) in this process or another.
/// Store it with serde. It holds no credentials, but on a server without authorization, whoever has
/// it can read and cancel the task.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskHandle {
    version: Version,
    id: String,
    /// The tool whose output schema the result must fit.
    pub(crate) tool: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Version {
    #[serde(rename = "1")]
    One,
}

impl TaskHandle {
    pub(crate) fn of_tool(id: String, tool: Option<String>) -> Self {
        Self { version: Version::One, id, tool }
    }

    /// The id that the server gave the task.
    pub fn id(&self) -> &str {
        &self.id
    }
}
