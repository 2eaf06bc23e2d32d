//! When a run only confirms the last full one, and when it hands over.

use super::*;
use crate::ports::puppet::{Reduction, Trace, catalog::Resource, report::LogEntry};

const HOUR: Duration = Duration::from_secs(3600);

type Edit = fn(&mut Bench);

impl Bench {
    /// A node whose slots come every four hours, and whose code reads the fact `os`.
    fn routine(mode: Mode) -> Self {
        let mut bench = Self::new();
        (bench.task.briefing.mode, bench.task.briefing.confirm_within_seconds) = (mode, 20 * 3600);
        let trace = Trace { catalog: ["1".into()].into(), read: ["os".into()].into(), ..Trace::default() };
        bench.puppet.state().trace = Some(trace);
        bench
    }

    fn edit_trace(&self, edit: impl FnOnce(&mut Trace)) {
        edit(self.puppet.state().trace.as_mut().unwrap());
    }

    fn drift(&self, resource: &str) {
        self.puppet.state().drift.push(Change { resource: resource.into(), ..Change::default() });
    }

    /// Runs four hours later, and spells Puppet's runs: `F` for a full one, `c` for a confirming one.
    fn slot(&self) -> (String, Outcome) {
        self.host.state().now += 4 * HOUR;
        let outcome = self.run();
        let spell = |run: Apply| match run.reduction {
            Some(_) if run.mode == Mode::Report => 'c',
            None if run.mode == self.task.briefing.mode => 'F',
            _ => panic!("{run:?}"),
        };
        (self.puppet.state().runs.drain(..).map(spell).collect(), outcome)
    }

    fn slots(&self, count: usize) -> String {
        Vec::from_iter((0..count).map(|_| self.slot().0)).join(" ")
    }
}

#[test]
fn slots_confirm_a_full_run_until_the_daily_one_is_due() {
    assert_eq!(Bench::routine(Mode::Enforce).slots(8), "F c c c c F c c");
}

#[test]
fn drift_that_is_only_reported_is_confirmed_with_the_same_result() {
    let bench = Bench::routine(Mode::Report);
    bench.drift("User[alice]");
    let ((_, full), (runs, confirmed)) = (bench.slot(), bench.slot());
    assert_eq!((runs.as_str(), confirmed.summary.changes, &confirmed), ("c", 1, &full));
}

#[test]
fn drift_is_corrected_at_once_by_a_full_run_and_the_shortcut_rests_for_a_day() {
    let bench = Bench::routine(Mode::Enforce);
    assert_eq!(bench.slots(2), "F c");
    bench.drift("User[alice]");
    let (runs, outcome) = bench.slot();
    assert_eq!((runs.as_str(), outcome.summary.changes, outcome.summary.touched), ("cF", 1, true));
    assert_eq!(bench.slots(7), "F F F F F F c");
}

#[test]
fn any_difference_hands_over() {
    let cases: [Edit; 8] = [
        |bench| bench.drift("File[/etc/motd]"),
        |bench| bench.edit_trace(|trace| trace.catalog = ["2".into()].into()),
        |bench| bench.edit_trace(|trace| trace.read.extend(["disks".into()])),
        |bench| bench.edit_trace(|trace| trace.read.clear()),
        |bench| bench.edit_trace(|trace| trace.asked.extend(["disks".into()])),
        |bench| bench.puppet.state().trace = None,
        |bench| bench.puppet.state().errors.push(LogEntry::default()),
        |bench| bench.puppet.state().compile_error = Some("no".into()),
    ];
    for (number, edit) in cases.iter().enumerate() {
        let mut bench = Bench::routine(Mode::Report);
        bench.drift("User[alice]");
        bench.slot();
        edit(&mut bench);
        assert_eq!(bench.slot().0, "cF", "case {number}");
    }
}

#[test]
fn a_change_that_a_confirming_run_made_is_not_lost() {
    for (mode, reason, touched) in [(Mode::Report, Some(Reason::GuardInactive), false), (Mode::Enforce, None, true)] {
        let bench = Bench::routine(mode);
        bench.slot();
        bench.drift("Wilful[one]");
        bench.puppet.state().breaks_the_guard = true;
        let (runs, Outcome { summary, .. }) = bench.slot();
        assert_eq!((runs.as_str(), summary.problem.map(|it| it.reason), summary.touched), ("cF", reason, touched));
    }
}

#[test]
fn only_a_slot_with_the_same_inputs_confirms() {
    let cases: [Edit; 7] = [
        |bench| bench.task.briefing.confirm_within_seconds = 0,
        |bench| bench.task.briefing.revision = Default::default(),
        |bench| bench.task.briefing.mode = Mode::Enforce,
        |bench| bench.task.inputs.overlay.show_diff = true,
        |bench| drop(bench.task.inputs.data.insert("motd".into(), "new".into())),
        |bench| bench.host.state().now -= 5 * HOUR,
        |bench| block_on(bench.host.remove(paths::RUNTIME)).unwrap(),
    ];
    for (number, edit) in cases.iter().enumerate() {
        let mut bench = Bench::routine(Mode::Report);
        bench.slot();
        edit(&mut bench);
        assert_eq!(bench.slot().0, "F", "case {number}");
    }
}

#[test]
fn a_run_that_changed_something_failed_or_leaves_a_doubt_is_not_confirmed() {
    let cases: [Edit; 6] = [
        |bench| bench.drift("User[alice]"),
        |bench| bench.puppet.state().compile_error = Some("no".into()),
        |bench| bench.edit_trace(|trace| trace.read.extend([Trace::ALL.into()])),
        |bench| bench.edit_trace(|trace| trace.read.extend(["clientnoop".into()])),
        |bench| bench.edit_trace(|trace| trace.catalog.clear()),
        |bench| bench.host.state().busy_until += 4 * HOUR + Duration::from_secs(500),
    ];
    for (number, edit) in cases.iter().enumerate() {
        let mut bench = Bench::routine(Mode::Enforce);
        edit(&mut bench);
        assert_eq!(bench.slots(2), "F F", "case {number}");
    }
}

#[test]
fn a_failed_full_run_voids_the_one_before() {
    let mut bench = Bench::routine(Mode::Enforce);
    bench.slot();
    (bench.task.briefing.confirm_within_seconds, bench.puppet.state().compile_error) = (0, Some("no".into()));
    bench.slot();
    (bench.task.briefing.confirm_within_seconds, bench.puppet.state().compile_error) = (20 * 3600, None);
    assert_eq!(bench.slots(2), "F c");
}

#[test]
fn only_the_repos_plain_files_of_unread_facts_are_left_out() {
    let in_repo = |name| format!("{}/main/modules/a/lib/facter/{name}.rb", paths::ENVIRONMENTS);
    let files = [
        (in_repo("unread"), ":unread"),
        (in_repo("read"), ":OS"),
        (in_repo("asked"), ":lvm"),
        (in_repo("computed"), "name"),
        ("/usr/lib/ruby/facter/gem.rb".to_owned(), ":gem"),
    ];
    for (asked, skipped) in [("lvm.groups", vec![in_repo("unread")]), (Trace::ALL, Vec::new())] {
        let mut bench = Bench::routine(Mode::Report);
        for (path, name) in &files {
            bench = bench.with_file(path, &format!("Facter.add({name}) do\nend\n"));
            bench.edit_trace(|trace| trace.fact_files.extend([path.clone()]));
        }
        bench.edit_trace(|trace| trace.asked.extend([asked.into()]));
        bench.slot();
        let expected = Reduction { facts: ["os".into()].into(), skipped_files: skipped.into_iter().collect() };
        assert_eq!(bench.applies().reduction, Some(expected));
    }
}

#[test]
fn what_left_the_data_is_a_change_that_no_confirming_run_hides() {
    let package = Resource { kind: "Package".into(), name: "hunter2-hunter2".into(), ..Resource::default() };
    let mut bench = Bench::routine(Mode::Enforce);
    bench.puppet.state().catalog.resources.push(package);
    assert_eq!(bench.slots(2), "F c");

    bench.puppet.state().catalog.resources.clear();
    bench.puppet.state().decrypted.push("hunter2-hunter2".into());
    bench.task.briefing.mode = Mode::Report;
    let ((_, full), (runs, confirmed)) = (bench.slot(), bench.slot());
    assert_eq!((runs.as_str(), confirmed.summary.changes, &confirmed), ("c", 1, &full));
    assert_eq!(full.findings.changes[0].resource, "Package[[secret]]", "eyaml decrypted its name");

    bench.task.briefing.mode = Mode::Enforce;
    let changes = [bench.slot(), bench.slot()].map(|(_, it)| (it.summary.change_set, it.summary.touched));
    assert_eq!(changes, [(full.summary.change_set, true), (None, false)]);
}
