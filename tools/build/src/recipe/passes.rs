//! Takes apart the steps of an ordinary compile for several targets.

use super::driver::{self, OUTPUT, Told, UNIT};
use super::{EMBED, Pass, Script};
use crate::paths::file_name;

/// Each device's steps, then the bundler's and the host's if there are any; or else `None`.
pub(super) fn split(commands: &[Vec<String>], told: Told) -> Option<Vec<(Pass, Script)>> {
    if driver::output(commands.last()?)? != OUTPUT {
        return None;
    }
    let mut commands = commands.to_vec();
    commands.iter_mut().for_each(|command| command.retain(|word| word != UNIT));
    if commands.last()?.get(1)? == "-cc1as" {
        let script = driver::script(&commands, told)?;
        return script.target().map(|_| vec![(Pass::Device, script)]);
    }

    let runs = |command: &[String], tool: &str| file_name(&command[0]).contains(tool);
    let (mut passes, mut outputs, mut rest) = (Vec::new(), Vec::new(), &commands[..]);
    while rest.get(1).is_some_and(|second| runs(second, "lld")) {
        let script = driver::script(&rest[..2], told)?;
        script.target()?;
        passes.push((Pass::Device, script));
        outputs.push(driver::output(&rest[1])?);
        rest = &rest[2..];
    }
    let (bundler, host) = match rest {
        [] if passes.len() == 1 => return Some(passes),
        [bundler, host @ ..] if !passes.is_empty() && runs(bundler, "offload-bundler") => {
            (bundler, host)
        }
        _ => return None,
    };
    let bundle = driver::output(bundler)?;
    outputs.push(bundle);
    passes.push((
        Pass::Bundle,
        Script { steps: vec![driver::step(bundler, &outputs, told)?], ..Script::default() },
    ));
    match host {
        [] => {}
        [host] => {
            let at = host.windows(2).position(|pair| pair == [EMBED, bundle])?;
            passes.push((
                Pass::Host,
                driver::script(&[[&host[..at], &host[at + 2..]].concat()], told)?,
            ));
        }
        _ => return None,
    }
    Some(passes)
}
