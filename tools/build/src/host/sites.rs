//! Prepares a checked module's assembly: it lists the source line of every call, and sends a few
//! calls to the checker. So neither the checker nor the runtime has to read debug information.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Calls that the compiler does not instrument, and the functions of `check/hooks.h` for them.
const REDIRECTED: [(&str, &str); 9] = [
    ("memcpy", "hipkiln_check_memmove"),
    ("memmove", "hipkiln_check_memmove"),
    ("memset", "hipkiln_check_memset"),
    ("__tsan_memcpy", "hipkiln_check_memmove"),
    ("__tsan_memmove", "hipkiln_check_memmove"),
    ("__tsan_memset", "hipkiln_check_memset"),
    ("__assert_fail", "hipkiln_check_assert"),
    ("hipkiln_meet", "hipkiln_check_meet"),
    ("hipkiln_stop", "hipkiln_check_stop"),
];

/// The assembly with the table that `check/sites.h` reads. It has only files that are `is_users`.
/// `waived` gives the lines of such a file whose mistakes are waived.
pub(super) fn add(
    assembly: &str,
    is_users: impl Fn(&str) -> bool,
    waived: impl Fn(&Path) -> BTreeSet<u32>,
) -> String {
    let mut out = String::new();
    let mut table = SiteTable::default();
    for (index, line) in assembly.lines().enumerate() {
        let mut words = line.split_whitespace();
        let operation = words.next().unwrap_or_default();
        let operand = words.next().unwrap_or_default();
        match operation {
            ".file" if !operand.starts_with('"') => table.add_file(operand, line),
            ".loc" if table.paths.get(operand).is_some_and(|path| is_users(path)) => {
                table.move_to(operand, words.next());
            }
            ".cfi_endproc" => table.location = None,
            "call" | "callq" | "bl" => {
                out += &redirect(line, operand);
                out.push('\n');
                out += &table.add_call(index);
                continue;
            }
            _ => {}
        }
        out += line;
        out.push('\n');
    }
    out + &table.into_assembly(waived)
}

/// A line of a source, with the number that `.file` has given to that source.
#[derive(Clone, Copy)]
struct Location<'a> {
    file: &'a str,
    line: u32,
}

#[derive(Default)]
struct SiteTable<'a> {
    /// The folder in which the compiler ran.
    working_folder: &'a str,
    /// By the number of the file.
    paths: HashMap<&'a str, String>,
    /// The user's last line in this function. Code that was inlined from a library counts as it.
    location: Option<Location<'a>>,
    /// Each call that has a location, after the number of its label.
    calls: Vec<(usize, Location<'a>)>,
}

impl<'a> SiteTable<'a> {
    /// Takes a `.file` directive.
    fn add_file(&mut self, number: &'a str, line: &'a str) {
        let path = match quoted(line)[..] {
            [dir, name] if number == "0" => {
                self.working_folder = dir;
                name.into()
            }
            [dir, name] if dir != self.working_folder && !name.starts_with('/') => {
                format!("{dir}/{name}")
            }
            [.., name] => name.into(),
            [] => String::new(),
        };
        let path = path.trim_start_matches("./");
        self.paths.insert(number, path.into());
    }

    /// Takes a `.loc` directive. Line 0 is code that belongs to no line.
    fn move_to(&mut self, file: &'a str, line: Option<&'a str>) {
        match line.and_then(|line| line.parse().ok()) {
            None | Some(0) => {}
            Some(line) => self.location = Some(Location { file, line }),
        }
    }

    /// Lists a call if it has a location, and returns the label that must then follow it.
    fn add_call(&mut self, id: usize) -> String {
        let Some(location) = self.location else {
            return String::new();
        };
        self.calls.push((id, location));
        format!(".Lsite{id}:\n")
    }

    fn into_assembly(self, waived: impl Fn(&Path) -> BTreeSet<u32>) -> String {
        let mut out = String::from(".section .rodata\n.Lpath: .string \"(unknown)\"\n");
        let mut rows = String::new();
        // A file may have several numbers, and the checker knows it by the address of its path.
        let mut files = BTreeMap::new();
        for (id, Location { file, line }) in self.calls {
            let path = &self.paths[file];
            let (file, waived) = files.entry(path).or_insert_with(|| {
                out += &format!(".Lpath{file}: .string \"{path}\"\n");
                (file, waived(&unescaped(path)))
            });
            let is_waived = u8::from(waived.contains(&line));
            rows += &format!(".quad .Lsite{id}, .Lpath{file}\n.long {line}, {is_waived}\n");
        }
        out += ".section .data.rel.ro, \"aw\"\n.balign 8\n";
        out += ".globl hipkiln_sites, hipkiln_sites_end\n";
        out += "hipkiln_sites:\n.quad 0, .Lpath, 0\n";
        out += &rows;
        out + "hipkiln_sites_end:\n"
    }
}

/// The line of a call, which goes to the checker if the callee is one of [`REDIRECTED`].
fn redirect(line: &str, operand: &str) -> String {
    let callee = operand.trim_start_matches('*').split('@').next();
    match REDIRECTED.iter().find(|(name, _)| Some(*name) == callee) {
        Some((name, hook)) => line.replacen(name, hook, 1),
        None => line.into(),
    }
}

/// The strings on a line, still escaped as the assembler wants them.
fn quoted(line: &str) -> Vec<&str> {
    let mut strings = Vec::new();
    let mut start = None;
    let mut is_escaped = false;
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

/// The path that the assembler makes of a string. Compilers write unusual bytes in octal.
fn unescaped(string: &str) -> PathBuf {
    let mut bytes = Vec::new();
    let mut rest = string.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return OsString::from_vec(bytes).into(),
            [b'\\', high @ b'0'..=b'3', middle, low, ..] => {
                ((high & 7) << 6 | (middle & 7) << 3 | low & 7, 4)
            }
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_call_gets_the_last_line_of_the_users_in_its_function() {
        let assembly = r#"
            .file 0 "/here" "m.cpp"
            .file 1 "./a \"b\"\303\251.hip"
            .file 2 "/usr/include" "lib.h" md5 0x1
            .loc 1 7 3
            .loc 2 90 1
            call memcpy@PLT
            .cfi_endproc
            .loc 2 91 1
            call memcpy_of_mine@PLT"#;
        let is_users = |path: &str| !path.starts_with("/usr/include/");
        let out = super::add(assembly, is_users, |path| {
            assert_eq!(path.to_str(), Some("a \"b\"é.hip"));
            [7].into()
        });
        assert!(
            out.contains("call hipkiln_check_memmove@PLT\n.Lsite6:\n"),
            "{out}"
        );
        assert!(out.contains("call memcpy_of_mine@PLT\n.section"), "{out}");
        assert!(
            out.contains(r#".Lpath1: .string "a \"b\"\303\251.hip""#),
            "{out}"
        );
        assert!(
            out.ends_with(", 0\n.quad .Lsite6, .Lpath1\n.long 7, 1\nhipkiln_sites_end:\n"),
            "{out}"
        );
    }
}
