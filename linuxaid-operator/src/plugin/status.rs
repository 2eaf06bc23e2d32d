//! `status`: the pools, then the nodes, worst first.

use std::time::Duration;

use console::Term;
use jiff::Timestamp;
use linuxaid_core::view::overview::{Filter, Overview};
use linuxaid_core::{observed::Pool, status::NodeRow, text::clip};
use serde_json::{Value, json};

use super::arguments::{Format, Status};
use super::screen::{BAD, DIM, Screen, Span, optional, plain, state, styled, toned};
use super::wording::{self, Alarm, Phase};
use super::{error::Error, node, release::Release};

const WATCH_INTERVAL: Duration = Duration::from_secs(2);
/// How many nodes a terminal shows without `-o wide`, so that the worst do not scroll away.
const NODES_ON_TERMINAL: usize = 25;
pub const MESSAGE_BYTES: usize = 70;

/// Prints the status once, or whenever it changes.
pub async fn show(release: &Release, arguments: &Status) -> Result<(), Error> {
    let terminal = Term::stdout();
    let (mut data, screen) = view(release, arguments, terminal.is_term()).await?;
    if !arguments.watch {
        return screen.print();
    }
    let redraws = terminal.is_term() && matches!(arguments.output.format, Format::Text | Format::Wide);
    let (mut screen, mut has_changed) = (screen, true);
    loop {
        if redraws {
            screen.redraw(&terminal)?;
        } else if has_changed {
            if arguments.output.format == Format::Yaml {
                screen.line([plain("---")]);
            }
            screen.gap().print()?;
        }
        tokio::time::sleep(WATCH_INTERVAL).await;
        (screen, has_changed) = match view(release, arguments, terminal.is_term()).await {
            Ok((newer, screen)) => (screen, std::mem::replace(&mut data, newer) != data),
            Err(error) if error.is_transient() => {
                let failure =
                    Screen::of(arguments.output.format, &json!({ "doubts": [error.to_string()] }), |screen| {
                        screen.line([styled(BAD, "Not current: "), plain(&error)]);
                    });
                (failure, !data.take().is_null())
            }
            Err(error) => return Err(error),
        };
    }
}

/// The data, where it is printed or watched, and the screen.
async fn view(release: &Release, arguments: &Status, is_terminal: bool) -> Result<(Value, Screen), Error> {
    let format = arguments.output.format;
    if let Some(name) = &arguments.node {
        return node::view(release, name, format).await;
    }
    let filter = Filter { state: arguments.state, ..release.filter(&arguments.nodes).await? };
    let overview = release.overview(&filter).await?;
    let data =
        if arguments.watch || matches!(format, Format::Json | Format::Yaml) { data(&overview) } else { Value::Null };
    let screen = Screen::of(format, &data, |screen| {
        let most = if is_terminal && format == Format::Text { NODES_ON_TERMINAL } else { usize::MAX };
        draw(screen, &overview, format == Format::Wide, most);
    });
    Ok((data, screen))
}

fn data(overview: &Overview) -> Value {
    let pools =
        overview.pools.iter().map(|(name, pool)| json!({ "name": name, "spec": pool.spec, "status": pool.status }));
    json!({ "doubts": overview.doubts, "pools": Vec::from_iter(pools), "nodes": overview.nodes })
}

fn draw(screen: &mut Screen, overview: &Overview, wide: bool, most: usize) {
    let now = Timestamp::now();
    screen.doubts(&overview.doubts);
    screen.table(&["POOL", "MODE", "REVISION", "ROLLOUT", "UPDATED", "NODES"], overview.pools.iter().map(pool_row));
    screen.alarms(overview.pools.iter().flat_map(|(name, pool)| Alarm::all(name, pool, &overview.nodes)));
    if overview.nodes.is_empty() {
        screen.line([plain("No node matches.")]);
        return;
    }
    let headings: &[_] = if wide {
        &["NODE", "STATE", "POOL", "CHANGES", "LAST RUN", "NEXT RUN", "ZONE", "MODE", "REVISION", "MESSAGE"]
    } else {
        &["NODE", "STATE", "POOL", "CHANGES", "LAST RUN", "NEXT RUN", "MESSAGE"]
    };
    screen.table(headings, overview.nodes.iter().take(most).map(|node| node_row(node, wide, now)));
    if let Some(hidden @ [first, ..]) = overview.nodes.get(most..) {
        let more = format!("and {} more, none worse than {}; -o wide lists all", hidden.len(), first.state);
        screen.line([styled(DIM, more)]);
    }
}

fn pool_row((name, pool): (&String, &Pool)) -> Vec<Span> {
    const WIDTH: u32 = 10;
    let (phase, counts) = (Phase::of(pool), pool.status.counts);
    let filled = (counts.updated * WIDTH).checked_div(counts.nodes).unwrap_or(WIDTH).min(WIDTH);
    let bar: String = (0..WIDTH).map(|cell| if cell < filled { '█' } else { '░' }).collect();
    vec![
        plain(name),
        optional(pool.status.mode.map(wording::mode)),
        optional(pool.status.revision),
        toned(phase.tone, phase.name),
        plain(format!("{bar} {}/{}", counts.updated, counts.nodes)),
        plain(wording::states(counts)),
    ]
}

fn node_row(node: &NodeRow, wide: bool, now: Timestamp) -> Vec<Span> {
    let mut row = vec![
        plain(&node.name),
        state(node.state),
        plain(&node.pool),
        optional(node.changes),
        optional(node.last_run.map(|time| wording::when(time, now))),
        optional(wording::next_run(node.running, node.next_run, now)),
    ];
    let mut message = wording::explanation(node.reason, &node.message);
    if wide {
        row.push(optional(Some(&node.zone).filter(|zone| !zone.is_empty())));
        row.extend([optional(node.mode.map(wording::mode)), optional(node.revision)]);
    } else {
        clip(&mut message, MESSAGE_BYTES);
    }
    row.push(plain(message));
    row
}
