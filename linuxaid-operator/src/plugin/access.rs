//! `access`: who can log in where.

use std::collections::BTreeSet;

use linuxaid_core::view::access::{FleetAccess, Login, Query};

use super::arguments::{Access, Format};
use super::screen::{BAD, DIM, Screen, Span, WARNING, plain, styled, toned};
use super::wording::{self, count, some_of};
use super::{error::Error, release::Release};

/// Prints the logins that match.
pub async fn show(release: &Release, arguments: &Access) -> Result<(), Error> {
    let overview = release.overview(&release.filter(&arguments.nodes).await?).await?;
    let query = Query { user: arguments.user.clone(), key: arguments.key.clone() };
    let (access, format) = (release.access(&overview, &query).await?, arguments.output.format);
    Screen::of(format, &access, |screen| draw(screen, &access, format == Format::Wide)).print()
}

fn draw(screen: &mut Screen, access: &FleetAccess, wide: bool) {
    let place = |nodes: &BTreeSet<String>| match nodes.len() {
        total if wide => some_of(nodes, total, total),
        total if total == access.nodes && total > 1 => format!("all {total} nodes"),
        total => some_of(nodes, total, 2),
    };
    screen.doubts(&access.doubts);
    if access.logins.is_empty() {
        let unanswered: usize = access.gaps.values().map(BTreeSet::len).sum();
        let answered = count(access.nodes - unanswered, "node");
        screen.line([plain(format!("No login matches on the {answered} with a fresh and whole answer."))]);
    } else {
        let rows = access.logins.iter().map(|login| row(login, place(&login.nodes)));
        screen.table(&["ACCOUNT", "STATUS", "SUDO", "LOGIN", "COMMENT", "LIMITS", "NODES"], rows);
    }
    screen.gap();
    if !access.abandoned().is_empty() {
        screen.item(
            styled(BAD, "! "),
            format!("An account left the data but can still log in.\n{}", wording::LOCKED_BY_ROLLOUT),
        );
    }
    for (gap, nodes) in &access.gaps {
        screen.item(styled(WARNING, "? "), format!("{} from {}.", wording::gap(*gap), place(nodes)));
    }
    for (unknown, nodes) in &access.unknowns {
        screen.item(styled(WARNING, "? "), format!("On {}: {unknown}", place(nodes)));
    }
}

fn row(login: &Login, nodes: String) -> Vec<Span> {
    let (tone, status) = wording::management(login.status());
    let status = login.source().unwrap_or(status);
    let (way, comment) = match &login.key {
        None if login.password => (plain("password"), ""),
        None => (styled(DIM, "none"), ""),
        Some(key) if key.revoked => (styled(BAD, format!("{} REVOKED", key.fingerprint)), key.comment.as_str()),
        Some(key) => (plain(&key.fingerprint), key.comment.as_str()),
    };
    let sudo = match (login.sudo, login.unmanaged_sudo) {
        (_, true) => styled(WARNING, "unmanaged"),
        (true, _) => plain("yes"),
        (false, _) => styled(DIM, "no"),
    };
    let or_dash = |text: &str| if text.is_empty() { styled(DIM, "-") } else { plain(text) };
    vec![plain(&login.account), toned(tone, status), sudo, way, or_dash(comment), or_dash(&login.note()), plain(nodes)]
}
