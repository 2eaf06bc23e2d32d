//! Text from nodes stays text, in the terminal and in the page.

use anyhow::Result;
use linuxaid_core::status::{NewAccess, Revocation};
use linuxaid_core::{outcome::Findings, view::overview::FullReport};
use xtask::showcase::{Browser, Sample};

use crate::{halt, plugin};

const MARKUP: &str = "\"'><img id=planted src=/icon.svg><script>window.ran=1</script>";
const ESCAPES: &str = "\x1b]0;title\x07\x1b[2J\u{9b}31m\r\u{202e}\nNo changes: forged.";

#[test]
fn markup_and_escapes_are_harmless() -> Result<()> {
    let (mut sample, text) = (Sample::small(), format!("{MARKUP}{ESCAPES}"));
    for FullReport { status, details } in sample.reports.values_mut() {
        let Findings { changes, unused_keys, warnings, .. } = &mut details.last_run;
        changes.iter_mut().for_each(|change| change.diff = Some(String::new()));
        unused_keys.push(String::new());
        warnings.push(String::new());
        details.access.iter_mut().for_each(|access| access.unknowns.push(String::new()));
        let access = details.access.iter_mut().flat_map(|access| access.texts_mut());
        let problem = status.last_run.iter_mut().flat_map(|run| &mut run.result.problem).map(|it| &mut it.message);
        status.revocation = Some(Revocation::OtherWay);
        status.new_access = Some(NewAccess { count: 1, found_at: Default::default() });
        details.new_access.push(text.clone());
        details.history.iter_mut().for_each(|entry| entry.message.clone_from(&text));
        let others = [&mut status.message, &mut status.zone, status.other_way.insert(String::new())];
        details.last_run.texts_mut().chain(access).chain(problem).chain(others).for_each(|part| part.clone_from(&text));
    }
    let plane = sample.stage()?;
    halt(&plane, &[&text])?;
    let plugin = plugin(plane.kubeconfig());

    for command in
        ["status", "status worker-1", "status worker-2", "plan", "access", "history worker-2", "logs worker-2"]
    {
        let formats: &[_] = if command.starts_with("logs") { &[""] } else { &["", " -o wide", " -o json", " -o yaml"] };
        for format in formats {
            let output = plugin.run(&format!("{command}{format}"))?.out;
            assert!(output.contains("id=planted"), "{command}{format}:\n{output}");
            assert!(!output.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{command}{format}:\n{output:?}");
            assert!(!output.contains("\nNo changes"), "{command}{format}:\n{output}");
        }
    }

    let (dashboard, mut browser) = (plugin.dashboard()?, Browser::start()?);
    let asked: String = MARKUP.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let reflected =
        [format!("/?search={asked}&zone={asked}"), format!("/access?user={asked}"), format!("/nodes/{asked}")];
    for path in ["/", "/plan", "/access", "/nodes/worker-1", "/nodes/worker-2"]
        .into_iter()
        .chain(reflected.iter().map(String::as_str))
    {
        browser.open(&dashboard.url(path))?;
        assert_eq!(
            browser.evaluate("[document.getElementById('planted'), window.ran, document.scripts.length].join()")?,
            ",,1"
        );
        let typed = browser.evaluate("[...document.querySelectorAll('input')].map(input => input.value).join()")?;
        let shown = browser.texts("main")?.concat();
        assert!(format!("{shown}{typed}").contains("<img id=planted"), "{path}: {shown}");
        assert!(!shown.contains(['\x1b', '\u{202e}']), "{path}: {shown:?}");
    }
    Ok(())
}
