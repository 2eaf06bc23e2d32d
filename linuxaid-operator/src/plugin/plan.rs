//! `plan`: pending changes, grouped across the fleet.

use std::collections::{BTreeMap, BTreeSet};

use linuxaid_core::hash::RevisionId;
use linuxaid_core::view::change_plan::{Group, Plan, Verdict};
use linuxaid_core::view::overview::Overview;
use serde::Serialize;

use super::arguments::{self, Format};
use super::screen::{BAD, BOLD, DIM, Screen, WARNING, plain, styled, toned};
use super::wording::{self, Alarm, GROUPS_LISTED, count, some_of};
use super::{error::Error, node, progress::Progress, release::Release};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    #[serde(flatten)]
    plan: &'a Plan,
    revisions: BTreeMap<&'a str, Option<RevisionId>>,
    abandoned_accounts: BTreeMap<String, BTreeSet<String>>,
}

/// Prints the plan.
pub async fn show(release: &Release, arguments: &arguments::Plan) -> Result<Verdict, Error> {
    let (format, filter) = (arguments.output.format, release.filter(&arguments.nodes).await?);
    let mut overview = release.overview(&filter).await?;
    if arguments.wait.enabled {
        let progress = Progress::new(arguments.wait.timeout);
        loop {
            let plan = Plan::new(&overview, &BTreeMap::new());
            progress.set(overview.nodes.len() - plan.waiting.len(), overview.nodes.len(), plan.doubts.first());
            if plan.is_settled {
                break;
            }
            let Some(newer) = progress.poll(|| release.overview(&filter)).await? else { break };
            overview = newer;
        }
    }
    let (groups, names) = if format == Format::Text { (GROUPS_LISTED, 3) } else { (usize::MAX, usize::MAX) };
    let plan = release.plan(&overview, groups).await?;

    let data = Data {
        plan: &plan,
        revisions: overview.pools.iter().map(|(name, pool)| (name.as_str(), pool.status.revision)).collect(),
        abandoned_accounts: release.abandoned(&overview).await?,
    };
    Screen::of(format, &data, |screen| {
        screen.doubts(&plan.doubts);
        draw_access(screen, &plan);
        draw_groups(screen, &plan.groups, groups, names);
        draw_gaps(screen, &plan, names);
        draw_ending(screen, &data, &overview, names);
    })
    .print()?;
    Ok(plan.verdict)
}

fn draw_access(screen: &mut Screen, plan: &Plan) {
    if !plan.access.is_empty() {
        screen.gap().line([styled(BOLD, "Access")]);
        for line in &plan.access {
            screen.item(plain("  "), line);
        }
        if plan.access_unknown > 0 {
            let nodes = count(plan.access_unknown, "node");
            screen.line([styled(WARNING, format!("  More may change on {nodes}, whose changes are not all listed."))]);
        }
    }
}

fn draw_groups(screen: &mut Screen, groups: &[Group], most: usize, names: usize) {
    let (listed, unlisted) = groups.split_at(most.min(groups.len()));
    for group in listed {
        let pools = some_of(&group.pools, group.pools.len(), names);
        let place = format!(" in {pools}: {}", some_of(&group.nodes, group.nodes.len(), names));
        screen.gap().line([styled(BOLD, count(group.nodes.len(), "node")), plain(place)]);
        if let Some(difference) = group.against(&groups[0]) {
            let shared = count(group.changes.len() - difference.extra.len(), "change");
            screen.line([styled(DIM, format!("  {shared} as in the first group"))]);
            node::changes(screen, difference.extra);
            if !difference.missing.is_empty() {
                screen.line([styled(DIM, "  but not")]);
                node::changes(screen, difference.missing);
            }
        } else {
            node::changes(screen, &group.changes);
        }
        if let Some(note) = wording::unlisted_changes(group) {
            screen.line([styled(WARNING, format!("  {note}"))]);
        }
    }
    if !unlisted.is_empty() {
        let nodes = count(unlisted.iter().map(|group| group.nodes.len()).sum(), "more node");
        let rest = format!(" with {}; -o wide lists them", count(unlisted.len(), "other change set"));
        screen.gap().line([styled(BOLD, nodes), plain(rest)]);
    }
}

fn draw_gaps(screen: &mut Screen, plan: &Plan, names: usize) {
    let heading = |screen: &mut Screen, style, what: &str, nodes: &[String]| {
        if !nodes.is_empty() {
            let heading = format!("{} {what}: ", count(nodes.len(), "node"));
            screen.gap().line([styled(style, heading), plain(some_of(nodes, nodes.len(), names))]);
        }
    };
    heading(screen, BAD, "failed", &plan.failed);
    for failure in &plan.failures {
        let mark = styled(BAD, format!("  {} on {}: ", failure.problem.reason, failure.nodes[0]));
        screen.item(mark, &failure.problem);
    }
    heading(screen, WARNING, "unreachable", &plan.unreachable);
    heading(screen, WARNING, "still to answer", &plan.waiting);
}

fn draw_ending(screen: &mut Screen, data: &Data, overview: &Overview, names: usize) {
    screen.gap();
    for (key, node) in &data.plan.unused_keys {
        screen.item(styled(WARNING, "! "), format!("On {node}, {}", wording::unused_key(key)));
    }
    for (account, nodes) in &data.abandoned_accounts {
        screen.item(styled(WARNING, "! "), wording::abandoned(account, nodes, names));
    }
    if !data.abandoned_accounts.is_empty() {
        screen.line([styled(DIM, format!("  {}", wording::LOCKED_BY_ROLLOUT))]);
    }
    let others = overview.pools.iter().filter(|(name, pool)| wording::approval(name, pool).is_none());
    screen.alarms(others.filter_map(|(name, pool)| Alarm::hold(name, pool)));
    let (tone, summary) = wording::plan_summary(data.plan);
    screen.line([toned(tone, summary)]);
    if !data.plan.is_settled {
        screen.line([styled(DIM, "With --wait, this command waits for the rest.")]);
    }
    for command in overview.pools.iter().filter_map(|(name, pool)| wording::approval(name, pool)) {
        screen.line([plain("To enforce it: "), styled(BOLD, command)]);
    }
}
