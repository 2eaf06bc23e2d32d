//! `approve`, `pause` and `resume`.

use jiff::Timestamp;
use linuxaid_core::hash::RevisionId;
use linuxaid_core::status::{ConditionKind, Stage};
use linuxaid_core::view::{overview::ReleaseState, steering};

use super::screen::{Screen, plain};
use super::{arguments::Target, error::Error, release::Release, wording::Phase};

/// Approves a pool's current revision.
pub async fn approve(release: &Release, revision: RevisionId, pool: Option<&str>) -> Result<(), Error> {
    let state = current_state(release, pool).await?;
    let (name, edit) = steering::approve(&state, revision, pool)?;
    release.edit_pool(name, edit).await?;
    let note = match &state.pools[name] {
        pool if pool.status.stage() == Some(Stage::AwaitingApproval) => {
            "Follow it with `kubectl linuxaid status --watch`.".to_owned()
        }
        pool => format!("The pool was not waiting for that: its rollout is {}.", Phase::of(pool).name),
    };
    say(format!("Approved revision {revision} for pool {name}. {note}"))
}

/// Pauses pools, or a node.
pub async fn pause(release: &Release, target: &Target) -> Result<(), Error> {
    if let Some(node) = &target.node {
        release.node(node).await?;
        release.pause_node(node, true).await?;
        return say(format!("Paused node {node}: no run starts there until `kubectl linuxaid resume --node {node}`."));
    }
    let state = current_state(release, target.pool.as_deref()).await?;
    for name in steering::pools(&state, target.pool.as_deref(), target.all)? {
        release.edit_pool(name, steering::pause()).await?;
        say(format!("Paused pool {name}: a new revision reaches no more nodes. Drift is still corrected."))?;
    }
    Ok(())
}

/// Resumes pools, or a node.
pub async fn resume(release: &Release, target: &Target) -> Result<(), Error> {
    if let Some(node) = &target.node {
        release.node(node).await?;
        release.pause_node(node, false).await?;
        return say(format!("Resumed node {node}."));
    }
    let state = current_state(release, target.pool.as_deref()).await?;
    for name in steering::pools(&state, target.pool.as_deref(), target.all)? {
        let pool = &state.pools[name];
        let Some(edit) = steering::resume(pool, Timestamp::now()) else {
            say(format!("Pool {name} is neither paused nor halted."))?;
            continue;
        };
        release.edit_pool(name, edit).await?;
        let retry = if pool.status.is(ConditionKind::Halted) { ": the halted revision is tried again" } else { "" };
        say(format!("Resumed pool {name}{retry}."))?;
    }
    Ok(())
}

/// Reads the release, and warns where an edit may not take effect as expected.
async fn current_state(release: &Release, pool: Option<&str>) -> Result<ReleaseState, Error> {
    let state = release.state().await?;
    Screen::default().doubts(&state.doubts(pool, Timestamp::now())).print_to_stderr();
    Ok(state)
}

fn say(sentence: String) -> Result<(), Error> {
    Screen::default().line([plain(sentence)]).print()
}
