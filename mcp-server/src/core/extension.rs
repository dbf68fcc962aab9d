//! Additions to the protocol: a capability, and the methods, definitions and rules behind it.

use std::{collections::BTreeMap, fmt, sync::Arc};

use mcp_protocol::{JsonObject, TASKS_EXTENSION, method};
use serde_json::Value;

use super::{
    access::{Entry, scope_fault},
    catalog::Snapshot,
    definition::{Fault, Method, sealed::Common},
    server::ServerBuilder,
    state::sealed::Needs,
    toolset::{Mount, Mounted},
};
use crate::base::warn;

/// The methods that the server itself has.
pub(crate) const BUILT_IN_METHODS: [&str; 18] = [
    method::TOOLS_CALL,
    method::TOOLS_LIST,
    method::PROMPTS_GET,
    method::PROMPTS_LIST,
    method::RESOURCES_READ,
    method::RESOURCES_LIST,
    method::RESOURCES_TEMPLATES_LIST,
    method::RESOURCES_SUBSCRIBE,
    method::RESOURCES_UNSUBSCRIBE,
    method::COMPLETE,
    method::DISCOVER,
    method::SUBSCRIPTIONS_LISTEN,
    method::TASKS_GET,
    method::TASKS_UPDATE,
    method::TASKS_CANCEL,
    method::INITIALIZE,
    method::PING,
    method::SET_LEVEL,
];

type Check = dyn Fn(&[Entry<'_>]) -> Vec<Fault> + Send + Sync;
pub(crate) type Setup = Box<dyn FnOnce(ServerBuilder) -> ServerBuilder + Send + Sync>;

/// An extension of the protocol, for [`ServerBuilder::extension`]. [Apps](crate::apps) and skills
/// are made of nothing else.
///
/// Both eras declare it and serve its methods. To learn whether a client declared it too, ask
/// [`Ctx::client_supports_extension`](crate::Ctx::client_supports_extension).
///
/// ```
/// use mcp_server::{Ctx, Extension, Method, Server};
/// use serde_json::json;
///
/// #[derive(serde::Deserialize)]
/// struct Convert {
///     metres: f64,
/// }
///
/// let convert = Method::new("units/convert", |_: Ctx, params: Convert| async move {
///     Ok(json!({ "feet": params.metres / 0.3048 }))
/// });
/// let units = Extension::new("com.example/units").setting("imperial", true).method(convert);
/// let server = Server::builder("ruler", "1.0.0").extension(units).build()?;
/// # Ok::<(), mcp_server::BuildError>(())
/// ```
#[must_use]
pub struct Extension {
    name: String,
    settings: JsonObject,
    methods: Vec<Method>,
    checks: Vec<Box<Check>>,
    warnings: Vec<String>,
    pub(crate) setup: Vec<Setup>,
}

impl Extension {
    /// An extension whose name has a vendor's prefix, as in `com.example/units`.
    pub fn new(name: impl Into<String>) -> Self {
        let (name, settings) = (name.into(), JsonObject::new());
        let (methods, checks, warnings, setup) = Default::default();
        Self { name, settings, methods, checks, warnings, setup }
    }

    /// Sets a member of the settings that the server declares with it.
    pub fn setting(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Adds a method.
    pub fn method(mut self, method: Method) -> Self {
        self.methods.push(method);
        self
    }

    /// Brings along whatever a builder takes: definitions, state, filters and middleware. It is
    /// applied where the extension is added, so its middleware runs inside any added before.
    pub fn setup(
        mut self,
        setup: impl FnOnce(ServerBuilder) -> ServerBuilder + Send + Sync + 'static,
    ) -> Self {
        self.setup.push(Box::new(setup));
        self
    }

    /// Adds a rule for registration. It gets all the tools, prompts, resources and templates that
    /// the server would have, and any [fault](Entry::fault) that it gives fails the build or the
    /// catalog's update. It must not use a catalog itself.
    pub fn check(
        mut self,
        check: impl Fn(&[Entry<'_>]) -> Vec<Fault> + Send + Sync + 'static,
    ) -> Self {
        self.checks.push(Box::new(check));
        self
    }

    /// Tells the server's author of a mistake that does not fail the build. It is logged at the
    /// build, or written to standard error if nothing collects the log.
    pub fn warning(mut self, message: impl Into<String>) -> Self {
        self.warnings.push(message.into());
        self
    }
}

impl fmt::Debug for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extension").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A server's extensions.
#[derive(Default)]
pub(crate) struct Extensions {
    /// The settings of each, by its name.
    pub(crate) declared: JsonObject,
    pub(crate) methods: BTreeMap<String, Mounted<Method>>,
    checks: Vec<Box<Check>>,
}

impl Extensions {
    pub(crate) fn new(all: Vec<Extension>, root: &Arc<Mount>, faults: &mut Vec<Fault>) -> Self {
        let mut this = Self::default();
        for Extension { name, settings, methods, checks, warnings, .. } in all {
            warnings.iter().for_each(|message| warn(format_args!("extension `{name}`: {message}")));
            let fault = |message| Fault::new("extension", &name, message);
            let is_new = this.declared.insert(name.clone(), settings.into()).is_none();
            if !is_new || name == TASKS_EXTENSION {
                faults.push(fault("the server has it already; add each extension once"));
            } else if !has_vendor_prefix(&name) {
                faults.push(fault("a name has a vendor's prefix, as in `com.example/units`"));
            }
            for method in methods {
                let name = method.name().to_owned();
                let is_free =
                    this.methods.insert(name.clone(), Mounted::new(method, root)).is_none();
                if !is_free || is_reserved(&name) {
                    let message = "the protocol or an extension has this name; choose another";
                    faults.push(Fault::new("method", &name, message));
                }
            }
            this.checks.extend(checks);
        }
        for (name, method) in &this.methods {
            let scopes = method.needs().scopes.iter().filter_map(|scope| scope_fault(scope));
            let found = scopes.chain(root.states.lacking(method.needs()));
            faults.extend(found.map(|message| Fault::new("method", name, message)));
        }
        this
    }

    /// A fault for each extension that is needed and was not added.
    pub(crate) fn lacking(&self, needs: &Needs) -> impl Iterator<Item = String> {
        needs.extensions.iter().filter(|name| !self.declared.contains_key(*name)).map(|name| {
            format!("needs the extension `{name}`; add it with `ServerBuilder::extension`")
        })
    }

    pub(crate) fn check(&self, snapshot: &Snapshot) -> Vec<Fault> {
        if self.checks.is_empty() {
            return Vec::new();
        }
        let entries: Vec<_> = snapshot.entries().collect();
        self.checks.iter().flat_map(|check| check(&entries)).collect()
    }
}

/// The rule for keys of `_meta`, with the prefix required.
fn has_vendor_prefix(name: &str) -> bool {
    let is_word = |word: &str, inner: &[char]| {
        let is_edge = |c: char| c.is_ascii_alphanumeric();
        word.starts_with(is_edge)
            && word.ends_with(is_edge)
            && word.chars().all(|c| is_edge(c) || inner.contains(&c))
    };
    let is_label = |it: &str| it.starts_with(char::is_alphabetic) && is_word(it, &['-']);
    name.split_once('/').is_some_and(|(prefix, name)| {
        prefix.split('.').all(is_label) && is_word(name, &['-', '_', '.'])
    })
}

fn is_reserved(name: &str) -> bool {
    let of_clients = [method::ELICIT, method::CREATE_MESSAGE, method::ROOTS_LIST];
    BUILT_IN_METHODS.iter().chain(&of_clients).any(|own| *own == name)
        || ["notifications/", "rpc."].iter().any(|prefix| name.starts_with(prefix))
}
