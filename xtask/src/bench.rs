//! The benchmarks.

mod commands;
mod contained;
mod drift;
mod fleet;
mod run;
mod table;

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

use crate::workspace;

/// What to measure.
#[derive(Subcommand)]
pub enum Bench {
    /// A run on a kind node, beside a fresh clone and stock `puppet apply`
    Run {
        /// Use the files of this git checkout instead of the fixture
        #[arg(long, value_name = "DIR", requires = "reference")]
        control_repo: Option<PathBuf>,
        /// The tag, branch or commit of that checkout
        #[arg(long = "ref", value_name = "REF", requires = "control_repo")]
        reference: Option<String>,
        /// How often to measure each kind of run
        #[arg(long, default_value_t = 5)]
        rounds: usize,
    },
    /// The operator under its memory limit, and the plugin, on a real API server with made-up Nodes
    Fleet(fleet::Fleet),
    /// The core's merge and planner as a library
    Library,
}

impl Bench {
    /// Measures, and prints the figures.
    pub fn run(self) -> Result<()> {
        match self {
            Self::Run { control_repo, reference, rounds } => {
                run::run(control_repo.as_deref().zip(reference.as_deref()), rounds)
            }
            Self::Fleet(fleet) => fleet.run(),
            Self::Library => {
                let sh = workspace::shell()?;
                Ok(workspace::cargo(&sh).args(["bench", "--package=linuxaid-core", "--bench=library"]).run()?)
            }
        }
    }
}

/// The middle figure, or the higher of the middle two.
fn median<T: Copy + Default + Ord>(figures: impl IntoIterator<Item = T>) -> T {
    let mut figures = Vec::from_iter(figures);
    figures.sort_unstable();
    figures.get(figures.len() / 2).copied().unwrap_or_default()
}
