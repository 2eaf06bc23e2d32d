//! The second stage of a run: code and data in one directory. Nothing outside it is written.

use super::{NodePorts, Task, configuration, data, environment, paths::Layout};
use crate::model::{inputs::RunInputs, reason::Problem};
use crate::ports::{git::GitAccess, puppet::Agent};

/// What Puppet needs to find what was staged.
pub(super) struct Staged {
    /// The text of puppet.conf.
    pub configuration: String,
    /// The file or directory of the site manifest.
    pub manifest: String,
}

/// The git adapter must check out into the layout's environments.
pub(super) async fn into(
    layout: Layout<'_>,
    node: NodePorts<'_>,
    task: &Task,
    agent: Agent,
    access: &GitAccess,
) -> Result<Staged, Problem> {
    let RunInputs { program, overlay, .. } = &task.inputs;
    environment::prune(node.host, layout, &program.environment).await?;
    node.git.check_out(&program.code, &program.environment, &overlay.allowed_signers, access).await?;
    let entry = environment::inspect(node.host, layout, program, agent).await?;
    data::write(node.host, layout, task).await?;
    Ok(Staged {
        configuration: configuration::render(layout, &task.inputs, entry.classifier),
        manifest: entry.manifest,
    })
}
