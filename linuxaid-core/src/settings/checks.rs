//! The commands of `rollout.checks`.

use super::{period, values::form::CheckValues};
use crate::model::{assignment::Check, invalid::Invalid};

/// Checks travel in every Job of their pool.
const MAX_CHECKS: usize = 20;
const NAME_BYTES: usize = 63;
const COMMAND_BYTES: usize = 2_000;

pub(super) fn read(path: &str, values: &[CheckValues], invalid: &mut Invalid) -> Vec<Check> {
    if values.len() > MAX_CHECKS {
        invalid.add(path, format!("lists more than {MAX_CHECKS} checks: put them into one script"));
    }
    let mut checks: Vec<Check> = Vec::new();
    for (index, CheckValues { name, command, timeout }) in values.iter().enumerate() {
        let (path, name, command) = (format!("{path}[{index}]"), name.trim(), command.trim().replace("\r\n", "\n"));
        if !(1..=NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            invalid.add(
                &format!("{path}.name"),
                format!("must be one line of 1 to {NAME_BYTES} bytes, such as containerd"),
            );
        } else if checks.iter().any(|check| check.name == name) {
            invalid.add(&format!("{path}.name"), format!("an earlier check is named {name} too"));
        }
        if !(1..=COMMAND_BYTES).contains(&command.len()) || command.contains('\0') {
            let message =
                format!("must be a command of up to {COMMAND_BYTES} bytes, such as systemctl is-active containerd");
            invalid.add(&format!("{path}.command"), message);
        }
        let timeout_seconds = period(&format!("{path}.timeout"), &timeout.0, 1, invalid).as_secs().unsigned_abs();
        checks.push(Check { name: name.to_owned(), command, timeout_seconds });
    }
    checks
}
