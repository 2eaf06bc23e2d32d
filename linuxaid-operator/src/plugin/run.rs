//! `run`: asks for runs now, and waits for their results.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use linuxaid_core::status::{NodeRow, RunRequest, State};
use linuxaid_core::view::overview::{Doubt, FullReport, Overview};
use linuxaid_core::view::{change_plan::Verdict, steering};

use super::screen::{BAD, Screen, optional, plain, state, styled};
use super::wording::{self, Alarm, count};
use super::{arguments::Run, error::Error, node, progress::Progress, release::Release};

const NO_RESULT: &str = "NoResult";

/// Adds a request to each pool of the chosen nodes.
pub async fn request(release: &Release, arguments: &Run) -> Result<Verdict, Error> {
    let mut filter = release.filter(&arguments.nodes).await?;
    let were_named = !arguments.names.is_empty();
    if were_named {
        filter.names = Some(arguments.names.iter().cloned().collect());
    }
    let overview = release.overview(&filter).await?;
    let options = RunRequest { nodes: Vec::new(), report_only: arguments.report_only, debug: arguments.debug };
    let requests = steering::requests(&overview.nodes, &arguments.names, filter.names.is_some(), &options)?;
    let pools = overview.pools.iter().filter(|(name, _)| requests.contains_key(name.as_str()));
    let holds = pools.filter_map(|(name, pool)| Alarm::hold(name, pool));
    Screen::default().doubts(&overview.doubts).alarms(holds).print_to_stderr();

    let now = Timestamp::now();
    let name = format!("kubectl-{}-{}", now.as_microsecond(), std::process::id());
    for (pool, request) in &requests {
        let known = overview.pools.get(*pool).cloned().unwrap_or_default();
        release.edit_pool(pool, steering::request_run(&known, &name, request, now)).await?;
    }
    if !arguments.wait.enabled {
        let nodes = count(overview.nodes.len(), "node");
        let sentence = format!("Asked {nodes} to run. Follow with `kubectl linuxaid status --watch`.");
        return Screen::default().line([plain(sentence)]).print().map(|()| Verdict::NoChanges);
    }
    let (answers, doubts) = wait(release, &overview, &name, Progress::new(arguments.wait.timeout)).await?;
    let mut screen = Screen::default();
    draw(screen.doubts(&doubts), &answers);
    screen.print()?;
    Ok(steering::verdict(answers.iter().map(|answer| answer.state), were_named, &doubts))
}

struct Answer<'a> {
    node: &'a str,
    /// None where the node did not run for this request.
    state: Option<State>,
    report: FullReport,
}

async fn wait<'a>(
    release: &Release,
    overview: &'a Overview,
    request: &str,
    progress: Progress,
) -> Result<(Vec<Answer<'a>>, Vec<Doubt>), Error> {
    let (nodes, mut doubts) = (&overview.nodes, overview.doubts.clone());
    let only_pool = nodes.first().map(|node| node.pool.as_str()).filter(|pool| nodes.iter().all(|it| it.pool == *pool));
    let mut accepted = BTreeMap::new();
    progress.set(0, nodes.len(), doubts.first());
    while let Some(state) = progress.poll(|| release.state()).await? {
        doubts = state.doubts(only_pool, Timestamp::now());
        let remaining = steering::unserved(&state, request, nodes, &mut accepted);
        progress.set(nodes.len().saturating_sub(remaining), nodes.len(), doubts.first());
        if remaining == 0 {
            break;
        }
    }
    Ok((answers(release, nodes, &accepted).await?, doubts))
}

/// The nodes' answers, worst first.
async fn answers<'a>(
    release: &Release,
    nodes: &'a [NodeRow],
    accepted: &BTreeMap<String, Timestamp>,
) -> Result<Vec<Answer<'a>>, Error> {
    let mut reports = release.reports(&nodes.iter().map(|node| node.name.as_str()).collect::<BTreeSet<_>>()).await?;
    let answer = |node: &'a NodeRow| {
        let report = reports.remove(&node.name).unwrap_or_default();
        let state = accepted.get(&node.pool).and_then(|accepted_at| steering::served(&report.status, *accepted_at));
        Answer { node: &node.name, state, report }
    };
    let mut answers: Vec<_> = nodes.iter().map(answer).collect();
    answers.sort_by_key(|answer| (answer.state, answer.node));
    Ok(answers)
}

fn draw(screen: &mut Screen, answers: &[Answer]) {
    if let [Answer { node, state: Some(_), report }] = answers {
        return node::draw(screen, node, report, Timestamp::now());
    }
    let rows = answers.iter().map(|answer| {
        let status = &answer.report.status;
        vec![
            plain(answer.node),
            answer.state.map_or_else(|| styled(BAD, NO_RESULT), state),
            optional(answer.state.and(status.mode).map(wording::mode)),
            optional(answer.state.and(status.changes)),
            plain(wording::explanation(status.reason, &status.message)),
        ]
    });
    screen.table(&["NODE", "RESULT", "MODE", "CHANGES", "MESSAGE"], rows);
    let alike = answers.chunk_by(|one, next| one.state == next.state);
    let totals = alike.map(|alike| {
        format!("{} {}", alike.len(), alike[0].state.map_or(NO_RESULT.to_owned(), |state| state.to_string()))
    });
    screen.gap().line([plain(format!("{}: {}.", count(answers.len(), "node"), Vec::from_iter(totals).join(", ")))]);
}
