//! The host's processes, which a pod with `hostPID` sees in its own `/proc`.

use std::{fs, io, time::Duration};

use linuxaid_core::ports::host::{AuditSession, FileError, FileFault, Process, ROOT};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

/// The kernel counts in hundredths of a second towards programs, whatever its own rate.
const TICK_MILLISECONDS: u64 = 10;
/// An audit session or login user that was never set.
const UNSET: u32 = u32::MAX;

pub(super) fn list() -> Result<Vec<Process>, FileError> {
    let fault = |error: io::Error| FileError { path: "/proc".to_owned(), fault: FileFault::System(error.to_string()) };
    let ids = fs::read_dir("/proc").map_err(fault)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(ids.filter_map(read).collect())
}

pub(super) fn kill(process: &Process) -> Result<(), Errno> {
    let pid = i32::try_from(process.id).ok().and_then(Pid::from_raw).ok_or(Errno::INVAL)?;
    // Opened first, the handle can only mean the process whose start is then compared.
    let handle = pidfd_open(pid, PidfdFlags::empty());
    if read(process.id).is_none_or(|now| now.started != process.started) {
        return Ok(());
    }
    // Kernels before 5.3 have no such handles.
    let killed = handle.map_or_else(|_| kill_process(pid, Signal::KILL), |it| pidfd_send_signal(it, Signal::KILL));
    killed.or_else(|error| if error == Errno::SRCH { Ok(()) } else { Err(error) })
}

/// None for a process that has ended.
fn read(id: u32) -> Option<Process> {
    let text = |name: &str| Some(String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{name}")).ok()?).into_owned());
    let (stat, status) = (text("stat")?, text("status")?);
    // The fields follow the program's name, which may hold anything.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (state, parent, threads, ticks) = (*fields.first()?, fields.get(1)?, *fields.get(17)?, fields.get(19)?);
    if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
        return None;
    }
    let row = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("").split_ascii_whitespace();
    let number = |name| text(name)?.trim().parse().ok().filter(|number| *number != UNSET);
    let user = row("Uid:").next()?.parse().ok()?;
    let program = fs::read_link(format!("/proc/{id}/exe")).unwrap_or_default().to_string_lossy().into_owned();
    let program = program.trim_end_matches(" (deleted)").to_owned();
    // Reading a command line waits for the process's memory, which a dead file system can hold for ever.
    let title = if user == ROOT && program.contains("/sshd") { text("cmdline")? } else { String::new() };
    Some(Process {
        id,
        parent: parent.parse().ok()?,
        started: Duration::from_millis(ticks.parse::<u64>().ok()? * TICK_MILLISECONDS),
        user,
        program,
        title: title.replace('\0', " ").trim_end().to_owned(),
        cgroup: systemd_cgroup(&text("cgroup").unwrap_or_default()).to_owned(),
        is_contained: row("NSpid:").count() > 1,
        audit: number("sessionid").zip(number("loginuid")).map(|(id, user)| AuditSession { id, user }),
    })
}

fn systemd_cgroup(table: &str) -> &str {
    let path_of = |controller| table.lines().find_map(|row| row.split_once(':')?.1.strip_prefix(controller));
    path_of("name=systemd:").or_else(|| path_of(":")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kills_the_very_process_that_was_listed() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let process = list().unwrap().into_iter().find(|process| process.id == child.id()).unwrap();
        assert_eq!((process.parent, process.is_contained), (std::process::id(), false));

        kill(&Process { started: process.started - Duration::from_secs(1), ..process.clone() }).unwrap();
        std::thread::sleep(Duration::from_millis(50));
        assert!(child.try_wait().unwrap().is_none());

        kill(&process).unwrap();
        assert_eq!(child.wait().unwrap().code(), None);
        assert_eq!((read(process.id), kill(&process)), (None, Ok(())));
    }

    #[test]
    fn finds_systemds_group_in_either_kind_of_hierarchy() {
        assert_eq!(systemd_cgroup("0::/user.slice/a:b.scope\n"), "/user.slice/a:b.scope");
        assert_eq!(
            systemd_cgroup("2:cpu:/\n1:name=systemd:/system.slice/a.service\n0::/\n"),
            "/system.slice/a.service"
        );
    }
}
