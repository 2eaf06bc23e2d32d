//! The first page: counts, each pool's rollout and map, and the worst nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use askama::Template;
use axum::{extract, response::Response};
use jiff::Timestamp;
use linuxaid_core::status::{NodeRow, State};
use linuxaid_core::view::overview::{Filter, Overview};
use serde::Deserialize;

use super::Site;
use super::pages::{Frame, filled, render, respond};
use crate::plugin::wording::{self, Alarm, Phase};

/// How many nodes the table lists; the map has all.
const LISTED: usize = 50;
/// How many kinds of trouble are named above the map.
const TROUBLES: usize = 5;

/// The filters.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Form {
    search: String,
    pool: String,
    zone: String,
    state: String,
}

#[derive(Template)]
#[template(path = "fleet.html")]
struct FleetPage<'a> {
    frame: Frame<'a>,
    form: &'a Form,
    filter: &'a Filter,
    overview: &'a Overview,
    now: Timestamp,
}

pub async fn page(
    extract::State(site): extract::State<Arc<Site>>,
    extract::Query(form): extract::Query<Form>,
) -> Response {
    respond(&site, async {
        let overview = site.release.overview(&Filter { pool: filled(&form.pool), ..Filter::default() }).await?;
        let filter = Filter {
            pool: None,
            zone: filled(&form.zone),
            state: wording::parse_state(&form.state).ok(),
            search: filled(&form.search),
            names: None,
        };

        let frame = Frame { site: &site, title: "Fleet", doubts: &overview.doubts };
        Ok(render(&FleetPage { frame, form: &form, filter: &filter, overview: &overview, now: Timestamp::now() }))
    })
    .await
}

impl FleetPage<'_> {
    /// How many nodes each state would leave, with the other filters as they are.
    fn counts(&self) -> [(State, usize); 6] {
        State::ALL.map(|state| {
            let filter = Filter { state: Some(state), ..self.filter.clone() };
            (state, self.overview.nodes.iter().filter(|node| filter.admits(node)).count())
        })
    }

    fn zones(&self) -> BTreeSet<&str> {
        self.overview.nodes.iter().map(|node| node.zone.as_str()).filter(|zone| !zone.is_empty()).collect()
    }

    /// A pool's nodes by zone, worst first, so that trouble gathers where the eye starts.
    fn map(&self, pool: &str) -> BTreeMap<&str, Vec<&NodeRow>> {
        let mut zones = BTreeMap::<_, Vec<_>>::new();
        for node in self.overview.nodes.iter().filter(|node| node.pool == pool) {
            zones.entry(node.zone.as_str()).or_default().push(node);
        }
        zones
            .values_mut()
            .for_each(|nodes| nodes.sort_by_key(|node| (node.state, !node.running && node.is_behind(), node.running)));
        zones
    }

    /// The style of the map's cells.
    fn density(&self) -> &'static str {
        match self.overview.nodes.len() {
            ..=40 => "named",
            41..=500 => "roomy",
            _ => "dense",
        }
    }

    fn chosen(&self) -> Vec<&NodeRow> {
        self.overview.nodes.iter().filter(|node| self.filter.admits(node)).collect()
    }
}
