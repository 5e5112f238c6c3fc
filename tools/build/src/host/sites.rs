//! Prepares a checked module's assembly: it lists the source line of every call, and sends a few
//! calls to the checker. So neither the checker nor the runtime has to read debug information.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;

/// Calls that the compiler does not instrument, and the functions of `check/hooks.h` that take them.
const REDIRECTED: [(&str, &str); 8] = [
    ("memcpy", "hipkiln_check_memmove"),
    ("memmove", "hipkiln_check_memmove"),
    ("memset", "hipkiln_check_memset"),
    ("__tsan_memcpy", "hipkiln_check_memmove"),
    ("__tsan_memmove", "hipkiln_check_memmove"),
    ("__tsan_memset", "hipkiln_check_memset"),
    ("__assert_fail", "hipkiln_check_assert"),
    ("hipkiln_meet", "hipkiln_check_meet"),
];

/// The assembly with the table that `check/sites.h` reads. Only files that are `is_users` appear in it.
pub(super) fn add(assembly: &str, is_users: impl Fn(&str) -> bool) -> String {
    let (mut out, mut table) = (String::new(), String::new());
    let (mut paths, mut numbers) = (HashMap::<&str, String>::new(), BTreeSet::new());
    let mut folder = "";
    // The last line of the user's in this function. Code that was inlined from a library counts as it.
    let mut place: Option<(&str, &str)> = None;
    for (count, line) in assembly.lines().enumerate() {
        let mut words = line.split_whitespace();
        match (words.next().unwrap_or(""), words.next().unwrap_or("")) {
            (".file", number) if !number.starts_with('"') => {
                let path = match quoted(line)[..] {
                    [dir, name] if number == "0" => {
                        folder = dir;
                        name.into()
                    }
                    [dir, name] if dir != folder && !name.starts_with('/') => {
                        format!("{dir}/{name}")
                    }
                    [.., name] => name.into(),
                    [] => String::new(),
                };
                paths.insert(number, path.trim_start_matches("./").into());
            }
            (".loc", number) if paths.get(number).is_some_and(|path| is_users(path)) => {
                place = words
                    .next()
                    .filter(|&line| line != "0")
                    .map(|it| (number, it))
                    .or(place);
            }
            (".cfi_endproc", _) => place = None,
            ("call" | "callq" | "bl", callee) => {
                let callee = callee
                    .trim_start_matches('*')
                    .split('@')
                    .next()
                    .unwrap_or(callee);
                match REDIRECTED.iter().find(|(name, _)| *name == callee) {
                    Some((name, hook)) => out += &line.replacen(name, hook, 1),
                    None => out += line,
                }
                out.push('\n');
                if let Some((number, source_line)) = place {
                    numbers.insert(number);
                    let _ = writeln!(out, ".Lsite{count}:");
                    let _ = writeln!(table, ".quad .Lsite{count}, .Lpath{number}, {source_line}");
                }
                continue;
            }
            _ => {}
        }
        out += line;
        out.push('\n');
    }
    out += ".section .rodata\n.Lpath: .string \"(unknown)\"\n";
    for number in numbers {
        let _ = writeln!(out, ".Lpath{number}: .string \"{}\"", paths[number]);
    }
    let _ = write!(
        out,
        ".section .data.rel.ro, \"aw\"\n.balign 8\n.globl hipkiln_sites, hipkiln_sites_end\n\
         hipkiln_sites:\n.quad 0, .Lpath, 0\n{table}hipkiln_sites_end:\n"
    );
    out
}

/// The strings on a line, still escaped as the assembler wants them.
fn quoted(line: &str) -> Vec<&str> {
    let (mut strings, mut start, mut is_escaped) = (Vec::new(), None, false);
    for (at, byte) in line.bytes().enumerate() {
        if byte == b'"' && !is_escaped {
            match start.take() {
                Some(start) => strings.push(&line[start..at]),
                None => start = Some(at + 1),
            }
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    strings
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_call_gets_the_last_line_of_the_users_in_its_function() {
        let assembly = r#"
            .file 0 "/here" "m.cpp"
            .file 1 "./a \"b\".hip"
            .file 2 "/usr/include" "lib.h" md5 0x1
            .loc 1 7 3
            .loc 2 90 1
            call memcpy@PLT
            .cfi_endproc
            .loc 2 91 1
            call memcpy_of_mine@PLT"#;
        let out = super::add(assembly, |path| !path.starts_with("/usr/include/"));
        assert!(
            out.contains("call hipkiln_check_memmove@PLT\n.Lsite6:\n"),
            "{out}"
        );
        assert!(out.contains("call memcpy_of_mine@PLT\n.section"), "{out}");
        assert!(out.contains(r#".Lpath1: .string "a \"b\".hip""#), "{out}");
        assert!(
            out.ends_with(", 0\n.quad .Lsite6, .Lpath1, 7\nhipkiln_sites_end:\n"),
            "{out}"
        );
    }
}
