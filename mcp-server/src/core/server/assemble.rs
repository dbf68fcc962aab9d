//! Turns a builder's toolsets into what the server publishes and advertises.

use std::sync::Arc;

use super::Offers;
use crate::{
    core::{
        catalog::{Published, Update},
        definition::{Fault, Tool},
        extension::{Extension, Extensions},
        result_budget::read_more_tool,
        toolset::{Contents, Mount, ROOT},
    },
    durable::Listeners,
};

/// A catalog or a source can have any kind of definition later, so a server with one offers every
/// kind.
pub(super) fn offers(toolsets: &[(Arc<Mount>, Contents)]) -> Offers {
    let can_change =
        toolsets.iter().any(|(mount, it)| !it.catalogs.is_empty() || !mount.sources.is_empty());
    let any = |has: fn(&Contents) -> bool| can_change || toolsets.iter().any(|(_, it)| has(it));
    Offers {
        tools: any(|it| !it.tools.is_empty()),
        prompts: any(|it| !it.prompts.is_empty()),
        resources: any(|it| !it.resources.is_empty() || !it.templates.is_empty()),
        completions: any(|it| !it.prompts.is_empty() || !it.templates.is_empty()),
        list_changes: can_change,
        tasks: any(|it| it.tools.iter().any(|tool| tool.task_options().is_some())),
    }
}

pub(super) fn publish(
    mut toolsets: Vec<(Arc<Mount>, Contents)>,
    extensions: Vec<Extension>,
    listeners: &Arc<Listeners>,
    faults: &mut Vec<Fault>,
) -> Arc<Published> {
    let can_read_more = toolsets.iter().any(|(mount, contents)| {
        mount.result_budget.is_some() || contents.tools.iter().any(Tool::may_cut_results)
    });
    toolsets[ROOT].1.tools.extend(can_read_more.then(read_more_tool));
    let mounts: Vec<_> = toolsets.iter().map(|(mount, _)| mount.clone()).collect();
    let extensions = Extensions::new(extensions, &mounts[ROOT], faults);
    let published = Published::new(mounts, can_read_more, extensions, listeners);
    for (mount, Contents { tools, prompts, resources, templates, catalogs }) in toolsets {
        let update = Update::new().replace_all(tools).replace_all(prompts);
        let (own, found) = update.replace_all(resources).replace_all(templates).into_definitions();
        faults.extend(found);
        published.add(&mount, &own, faults);
        catalogs.iter().for_each(|catalog| catalog.mount(&published, &mount, faults));
    }
    faults.extend(published.extensions.check(&published.load()));
    published
}
