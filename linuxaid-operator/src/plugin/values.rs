//! `validate` and `explain`, which read values files and need no cluster.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use linuxaid_core::settings::{Explanation, Settings};
use linuxaid_core::{hiera, limits};

use super::arguments::{Explain, Format, ValuesFiles};
use super::error::Error;
use super::screen::{BOLD, DIM, GOOD, Screen, WARNING, plain, styled};

pub fn validate(files: &ValuesFiles) -> Result<(), Error> {
    let settings = read(files)?;
    let pools = settings.pools.iter().map(|pool| {
        let reference = pool.reference.as_ref().map_or("newest release", |reference| reference.as_str());
        vec![plain(&pool.name), plain(mode(pool.enforce)), plain(format!("{:#}", pool.interval)), plain(reference)]
    });
    let mut screen = Screen::default();
    screen
        .line([styled(GOOD, "The values are valid.")])
        .gap()
        .table(&["POOL", "MODE", "INTERVAL", "REF"], pools)
        .print()
}

pub fn explain(Explain { files, node, labels, output }: &Explain) -> Result<(), Error> {
    let settings = read(files)?;
    let explanation = settings.explain(node, labels).ok_or_else(|| Error::NotSelected(node.clone()))?;
    let (mut screen, data) = (Screen::default(), explanation.data.data());
    match output.format {
        // The very file that Puppet reads. It is YAML too, in which every reader takes its strings for strings.
        Format::Json | Format::Yaml => drop(screen.item(plain(""), hiera::to_file(data))),
        format => draw(&mut screen, node, &explanation, format == Format::Wide),
    }
    screen.print()
}

fn draw(screen: &mut Screen, node: &str, Explanation { pool, also_matches, data }: &Explanation, wide: bool) {
    const VALUE_BYTES: usize = 60;
    let summary =
        format!(" is in pool {} ({}), with the environment {}.", pool.name, mode(pool.enforce), pool.environment);
    screen.line([styled(BOLD, node), plain(summary)]);
    if !also_matches.is_empty() {
        screen.line([plain(format!("It also matches {}, but the first pool wins.", also_matches.join(", ")))]);
    }
    let rows = data.leaves().into_iter().map(|leaf| {
        let mut value = leaf.value.to_string();
        if !wide {
            linuxaid_core::text::clip(&mut value, VALUE_BYTES);
        }
        vec![plain(leaf.path), styled(DIM, leaf.source), plain(value)]
    });
    screen.gap().table(&["KEY", "FROM", "VALUE"], rows);
    let note =
        "The control repo's own data is not shown. Where it merges a key, as LinuxAid does for users, nodes get both.";
    screen.gap().line([styled(DIM, note)]);
}

fn mode(enforce: bool) -> &'static str {
    if enforce { "enforce" } else { "report" }
}

/// Reads the files, and prints their warnings.
fn read(ValuesFiles { paths }: &ValuesFiles) -> Result<Settings, Error> {
    let files = paths.iter().map(|path| match content(path) {
        Ok(content) => Ok((path.to_string_lossy(), content)),
        Err(cause) => Err(Error::File { path: path.clone(), cause }),
    });
    let settings = Settings::from_files(files.collect::<Result<Vec<_>, _>>()?).map_err(Error::InvalidValues)?;
    let mut screen = Screen::default();
    for warning in &settings.warnings {
        screen.item(styled(WARNING, "warning: "), warning);
    }
    if !settings.hiera_secrets.is_empty() {
        let names = settings.hiera_secrets.join(", ");
        screen
            .item(styled(DIM, "note: "), format!("the data of hieraSecrets ({names}) is in the cluster, and left out"));
    }
    screen.print_to_stderr();
    Ok(settings)
}

/// A file's bytes, up to one more than the limit. `-` is standard input, as for Helm.
pub fn content(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut content = Vec::new();
    source.take(limits::VALUES_BYTES as u64 + 1).read_to_end(&mut content)?;
    Ok(content)
}
