//! Following the nodes' answers to a revocation.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use linuxaid_core::status::NodeRow;
use linuxaid_core::view::revocation::{Keys, Nodes, Standing};

use super::{NAMED, revoked_keys};
use crate::plugin::screen::{BAD, GOOD, Screen, WARNING, plain, styled};
use crate::plugin::wording::{count, some_of};
use crate::plugin::{error::Error, progress::Progress, release::Release};

/// Waits for every node that can answer, and draws the answers; true if all say that the keys are gone.
pub async fn follow(
    release: &Release,
    keys: &Keys,
    mut rows: Vec<NodeRow>,
    progress: Progress,
    screen: &mut Screen,
) -> Result<bool, Error> {
    let awaited = Nodes { count: rows.len(), ..Nodes::default() };
    let mut standing = Standing { nodes: rows.len(), awaited, ..Standing::default() };
    let (mut doubts, mut has_stalled) = (Vec::new(), false);
    // The rows tell which nodes cannot answer. They are many, so they are read again only when no answer came.
    let read = |with_rows| async move {
        let (revoked, state) = (revoked_keys(release).await?, release.state().await?);
        Ok((revoked, state, if with_rows { Some(release.rows().await?) } else { None }))
    };
    while !standing.is_final()
        && let Some((revoked, state, newer_rows)) = progress.poll(|| read(has_stalled)).await?
    {
        if let Some(lost) = keys.fingerprints().into_iter().find(|key| !revoked.contains(key)) {
            return Err(Error::Unrevoked(lost));
        }
        rows = newer_rows.unwrap_or(rows);
        let newer = Standing::new(&state, &revoked.fingerprints(), &rows);
        has_stalled = newer.is_seen && newer == standing;
        (standing, doubts) = (newer, state.doubts(None, Timestamp::now()));
        progress.set(standing.nodes.saturating_sub(standing.awaited.count), standing.nodes, doubts.first());
    }
    drop(progress);
    if !standing.not_asked.is_empty() {
        let nodes = some_of(&standing.not_asked, standing.not_asked.len(), NAMED);
        screen.item(styled(WARNING, "? "), format!("Not asked, as nothing of ours runs on their system: {nodes}."));
    }
    if standing.is_gone() {
        screen.line([styled(GOOD, "Gone: "), plain(format!("confirmed by {}.", count(standing.nodes, "node")))]);
    } else {
        draw(screen.doubts(&doubts), &standing, &other_ways(release, &standing.other_way).await?);
    }
    Ok(standing.is_gone())
}

/// The ways that these nodes' reports name, each with its nodes.
async fn other_ways(release: &Release, nodes: &Nodes) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
    let mut ways = BTreeMap::<_, BTreeSet<_>>::new();
    for (node, report) in release.reports(&nodes.names.iter().map(String::as_str).collect()).await? {
        if let Some(way) = report.status.other_way {
            ways.entry(way).or_default().insert(node);
        }
    }
    Ok(ways)
}

fn draw(screen: &mut Screen, standing: &Standing, other_ways: &BTreeMap<String, BTreeSet<String>>) {
    for (nodes, style, what, why) in [
        (&standing.only_reporting, BAD, "A revoked key still works on", "A pool that only reports changes nothing."),
        (&standing.not_removed, BAD, "A revoked key could not be removed from", "See `kubectl linuxaid status NODE`."),
        (&standing.out_of_reach, WARNING, "No answer from", "A node that is paused or not Ready cannot give one."),
        (&standing.awaited, WARNING, "No answer yet from", "`kubectl linuxaid status` shows when it comes."),
        (&standing.other_way, WARNING, "The key may get in another way on", "It is in no key file there."),
    ] {
        let Nodes { count: total, names } = nodes;
        if *total > 0 {
            let place = if names.is_empty() { count(*total, "node") } else { some_of(names, *total, NAMED) };
            screen.item(styled(style, "! "), format!("{what} {place}. {why}"));
        }
    }
    for (way, nodes) in other_ways {
        screen.item(plain("    "), format!("{}: {way}", some_of(nodes, nodes.len(), NAMED)));
    }
    let confirmed = format!("confirmed by {} of {}.", standing.gone(), count(standing.nodes, "node"));
    screen.line([styled(BAD, "Not gone everywhere: "), plain(confirmed)]);
}
