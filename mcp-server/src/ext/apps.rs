//! MCP Apps: a page that the host shows with a tool's result, and that can call tools itself.
//!
//! ```
//! use mcp_server::{Server, Tool};
//! use mcp_server::apps::{App, AppTool, Apps};
//!
//! let chart = App::new("ui://sales/chart", "chart", "<!doctype html><title>Sales</title>")
//!     .resource_domains(["https://cdn.example.com"]);
//! let server = Server::builder("sales", "1.0.0")
//!     .extension(Apps::new().app(chart))
//!     .tool(Tool::new("sales", || async { "Up by 3%." }).app("ui://sales/chart"))
//!     .tool(Tool::new("zoom", || async { "[1, 2, 3]" }).app_only())
//!     .build()?;
//! # Ok::<(), mcp_server::BuildError>(())
//! ```

use std::{borrow::Cow, collections::HashSet, future::ready};

use serde_json::{Value, json};

use crate::{
    Ctx, DefinitionRef, Entry, Extension, Fault, Resource, Tool,
    protocol::{JsonObject, ResourceContents, TextResourceContents},
};

/// The name under which clients and servers declare the extension.
pub const EXTENSION: &str = "io.modelcontextprotocol/ui";
/// The MIME type of an app.
pub const MIME_TYPE: &str = "text/html;profile=mcp-app";

/// The extension, for [`ServerBuilder::extension`](crate::ServerBuilder::extension).
#[derive(Debug, Default)]
#[must_use]
pub struct Apps(Vec<Resource>);

impl Apps {
    /// The extension with no apps, which is enough if a catalog has them.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an [`App`], or the [`Resource`] that was made of one.
    pub fn app(mut self, app: impl Into<Resource>) -> Self {
        self.0.push(app.into());
        self
    }
}

impl From<Apps> for Extension {
    fn from(Apps(apps): Apps) -> Self {
        Self::new(EXTENSION)
            .check(faults)
            .setup(|builder| apps.into_iter().fold(builder, |builder, app| builder.resource(app)))
    }
}

/// An HTML document under a `ui://` URI. It converts into a [`Resource`], which a catalog can hold
/// and which has the remaining settings, such as scopes.
///
/// The host gives the page no network access beyond the origins named here. An origin is written as
/// `https://api.example.com` or `https://*.example.com`.
#[derive(Clone, Debug)]
#[must_use]
pub struct App {
    uri: String,
    name: String,
    title: Option<String>,
    description: Option<String>,
    html: Cow<'static, str>,
    /// `_meta.ui`.
    ui: Value,
}

/// A browser feature that an [`App`] can ask for. The host may still refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Permission {
    /// The camera.
    Camera,
    /// The microphone.
    Microphone,
    /// The device's position.
    Geolocation,
    /// Writing to the clipboard.
    ClipboardWrite,
}

impl App {
    /// An app that loads nothing from elsewhere.
    pub fn new(
        uri: impl Into<String>,
        name: impl Into<String>,
        html: impl Into<Cow<'static, str>>,
    ) -> Self {
        let (uri, name, html) = (uri.into(), name.into(), html.into());
        Self { uri, name, title: None, description: None, html, ui: json!({ "csp": {} }) }
    }

    /// Sets the name that people see.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Says what it is for.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Sets the origins that it may reach by `fetch` or WebSocket.
    pub fn connect_domains(self, origins: impl IntoIterator<Item: Into<String>>) -> Self {
        self.allow("connectDomains", origins)
    }

    /// Sets the origins of its scripts, styles, images, fonts and media.
    pub fn resource_domains(self, origins: impl IntoIterator<Item: Into<String>>) -> Self {
        self.allow("resourceDomains", origins)
    }

    /// Sets the origins that it may show in frames.
    pub fn frame_domains(self, origins: impl IntoIterator<Item: Into<String>>) -> Self {
        self.allow("frameDomains", origins)
    }

    /// Sets the origins that its `<base>` may name.
    pub fn base_uri_domains(self, origins: impl IntoIterator<Item: Into<String>>) -> Self {
        self.allow("baseUriDomains", origins)
    }

    fn allow(mut self, purpose: &str, origins: impl IntoIterator<Item: Into<String>>) -> Self {
        self.ui["csp"][purpose] = origins.into_iter().map(Into::<String>::into).collect();
        self
    }

    /// Asks for a browser feature.
    pub fn permission(mut self, permission: Permission) -> Self {
        let key = match permission {
            Permission::Camera => "camera",
            Permission::Microphone => "microphone",
            Permission::Geolocation => "geolocation",
            Permission::ClipboardWrite => "clipboardWrite",
        };
        self.ui["permissions"][key] = json!({});
        self
    }

    /// Asks for an origin of its own. Each host has its own form for this.
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.ui["domain"] = domain.into().into();
        self
    }

    /// Asks the host to draw a border and background around it, or not to.
    pub fn prefers_border(mut self, border: bool) -> Self {
        self.ui["prefersBorder"] = border.into();
        self
    }
}

impl From<App> for Resource {
    fn from(App { uri, name, title, description, html, ui }: App) -> Self {
        // Some hosts look for the settings in the list, and others in the contents.
        let contents = TextResourceContents::new(&uri, html.trim_start_matches('\u{feff}'))
            .mime_type(MIME_TYPE)
            .meta(JsonObject::from_iter([("ui".to_owned(), ui.clone())]));
        let app = Self::new(uri, name, move |_| ready(ResourceContents::from(contents.clone())));
        let app = title.into_iter().fold(app, Self::title);
        let app = description.into_iter().fold(app, Self::description);
        app.mime_type(MIME_TYPE).meta("ui", ui).requires_extension(EXTENSION)
    }
}

/// Ties a [`Tool`] to apps. `#[tool]` has an option for each method.
pub trait AppTool: sealed::Sealed {
    /// Has the host show the tool's calls in the app with this URI. Registration fails unless the
    /// server has that app.
    #[must_use]
    fn app(self, uri: impl Into<String>) -> Self;

    /// Keeps the tool from the model, and leaves it out for clients that cannot render apps. Any
    /// client can claim to, so this is no replacement for scopes.
    #[must_use]
    fn app_only(self) -> Self;

    /// Has the host refuse calls of the tool that come from an app.
    #[must_use]
    fn model_only(self) -> Self;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Tool {}
}

impl AppTool for Tool {
    fn app(self, uri: impl Into<String>) -> Self {
        with_setting(self, "resourceUri", uri.into().into())
    }

    fn app_only(self) -> Self {
        with_setting(self, "visibility", json!(["app"])).visible(Ctx::client_supports_apps)
    }

    fn model_only(self) -> Self {
        with_setting(self, "visibility", json!(["model"]))
    }
}

fn with_setting(tool: Tool, key: &str, value: Value) -> Tool {
    let mut ui = settings(&tool.info().meta).as_object().cloned().unwrap_or_default();
    ui.insert(key.to_owned(), value);
    tool.meta("ui", ui).requires_extension(EXTENSION).always_listed()
}

fn settings(meta: &Option<JsonObject>) -> &Value {
    meta.as_ref().and_then(|meta| meta.get("ui")).unwrap_or(&Value::Null)
}

fn faults(entries: &[Entry<'_>]) -> Vec<Fault> {
    let (mut apps, mut faults) = (HashSet::new(), Vec::new());
    for entry in entries {
        let DefinitionRef::Resource(resource) = entry.definition() else { continue };
        let info = resource.info();
        if info.mime_type.as_deref() != Some(MIME_TYPE) {
            continue;
        }
        apps.insert(entry.name());
        if !info.uri.starts_with("ui://") {
            faults.push(entry.fault("an app's URI begins with `ui://`"));
        }
        let lists = settings(&info.meta)["csp"].as_object().into_iter().flat_map(|it| it.values());
        let origins = lists.filter_map(Value::as_array).flatten();
        faults.extend(origins.filter(|it| !it.as_str().is_some_and(is_origin)).map(|origin| {
            entry.fault(format!("{origin} is not one origin, such as \"https://example.com\""))
        }));
    }
    for entry in entries {
        if let DefinitionRef::Tool(tool) = entry.definition()
            && let Some(uri) = settings(&tool.info().meta)["resourceUri"].as_str()
            && !apps.contains(uri)
        {
            faults
                .push(entry.fault(format!("it links to `{uri}`, but the server has no such app")));
        }
    }
    faults
}

/// The host joins these into a header, where a space, quote or semicolon would add a rule.
fn is_origin(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~:/*[]%+@".contains(c);
    (text.split_once("://").is_some_and(|(_, host)| !host.is_empty())
        || ["data:", "blob:"].contains(&text))
        && text.chars().all(is_plain)
}
