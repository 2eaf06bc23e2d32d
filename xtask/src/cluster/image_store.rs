//! Our images as archives in the cache, tagged by their programs, and their way onto the nodes.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use xshell::{Shell, cmd};

use super::node_image::SYSTEM_REPOSITORY;
use crate::image::{Image, Images, Part};
use crate::process::{Capture, step};
use crate::workspace;

/// Several checkouts can take turns at the cluster without building again.
const KEPT_ARCHIVES: usize = 20;

/// Makes sure that there are archives with the programs in `binaries`.
pub fn prepare(sh: &Shell, binaries: &Path) -> Result<Images> {
    let images =
        Images { operator: prepare_one(sh, Part::Operator, binaries)?, agent: prepare_one(sh, Part::Agent, binaries)? };
    let mut archives = sh.read_dir(directory()?)?;
    archives.sort_by_cached_key(|archive| archive.metadata().and_then(|metadata| metadata.modified()).ok());
    archives.iter().rev().skip(KEPT_ARCHIVES).try_for_each(|archive| sh.remove_path(archive))?;
    Ok(images)
}

/// Gives each node the images that it lacks, and takes away those whose archive is gone.
pub fn load(sh: &Shell, images: &Images) -> Result<()> {
    super::for_each_node(sh, |sh, node| {
        let ctr = ctr_images(node);
        let table = cmd!(sh, "env {ctr...} list").text()?;
        for name in images.names().iter().filter(|name| !table.contains(*name)) {
            import(sh, node, &archive(name)?)?;
        }
        // An image is listed under its name and under its id, and stays until both are removed.
        let rows: Vec<_> = table.lines().filter_map(name_and_digest).collect();
        for (_, digest) in rows.iter().filter(|(name, _)| is_outdated(name)) {
            let names = rows.iter().filter(|(_, other)| other == digest).map(|(name, _)| name);
            cmd!(sh, "env {ctr...} remove {names...}").text()?;
        }
        Ok(())
    })
}

/// Gives a node the images in an archive from `docker save`.
pub fn import(sh: &Shell, node: &str, archive: &Path) -> Result<()> {
    let (from_archive, ctr) = (r#"exec "$@" <"$0""#, ctr_images(node));
    cmd!(sh, "sh -c {from_archive} {archive} {ctr...} import -").text().map(drop)
}

fn ctr_images(node: &str) -> [&str; 7] {
    ["docker", "exec", "--interactive", node, "ctr", "--namespace=k8s.io", "images"]
}

fn prepare_one(sh: &Shell, part: Part, binaries: &Path) -> Result<Image> {
    let programs = part.programs(binaries);
    let sums = cmd!(sh, "sha256sum Dockerfile {programs...}").text()?;
    let sums: Vec<&str> = sums.lines().filter_map(|line| line.split(' ').next()).collect();
    let image = Image { repository: repository(part), tag: workspace::fingerprint(&sums) };
    let name = image.to_string();
    let archive = archive(&name)?;
    let _turn = workspace::lock("images")?;
    if !archive.exists() {
        step(&format!("Building {name}"), || {
            image.build(sh, part, binaries)?;
            cmd!(sh, "docker save --output {archive} {name}").text()?;
            cmd!(sh, "docker rmi {name}").text()
        })?;
    }
    File::open(archive)?.set_modified(SystemTime::now())?;
    Ok(image)
}

fn name_and_digest(row: &str) -> Option<(&str, &str)> {
    let mut columns = row.split_whitespace();
    Some((columns.next()?, columns.nth(1)?))
}

fn is_outdated(name: &str) -> bool {
    let is_ours = [Part::Operator, Part::Agent].iter().any(|part| name.starts_with(&repository(*part)));
    is_ours && archive(name).is_ok_and(|archive| !archive.exists())
}

fn repository(part: Part) -> String {
    format!("{SYSTEM_REPOSITORY}/{}", part.name())
}

fn archive(name: &str) -> Result<PathBuf> {
    Ok(directory()?.join(name.replace(['/', ':'], "-") + ".tar"))
}

fn directory() -> Result<PathBuf> {
    let directory = workspace::cache()?.join("images");
    std::fs::create_dir_all(&directory)?;
    Ok(directory)
}
