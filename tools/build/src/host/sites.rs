//! Prepares a checked module's assembly: it lists the source line of every call, and sends a few
//! calls to the checker. So neither the checker nor the runtime has to read debug information.

use std::collections::{BTreeSet, HashMap};

/// Calls that the compiler does not instrument, and the functions of `check/hooks.h` for them.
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

/// The assembly with the table that `check/sites.h` reads. It has only files that are `is_users`.
pub(super) fn add(assembly: &str, is_users: impl Fn(&str) -> bool) -> String {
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
    out + &table.into_assembly()
}

/// A line of a source, with the number that `.file` has given to that source.
#[derive(Clone, Copy)]
struct Location<'a> {
    file: &'a str,
    line: &'a str,
}

#[derive(Default)]
struct SiteTable<'a> {
    /// The folder in which the compiler ran.
    working_folder: &'a str,
    /// By the number of the file.
    paths: HashMap<&'a str, String>,
    /// The user's last line in this function. Code that was inlined from a library counts as it.
    location: Option<Location<'a>>,
    rows: String,
    /// The numbers of the files that the rows name.
    files_used: BTreeSet<&'a str>,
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
        match line {
            None | Some("0") => {}
            Some(line) => self.location = Some(Location { file, line }),
        }
    }

    /// Lists a call if it has a location, and returns the label that must then follow it.
    fn add_call(&mut self, id: usize) -> String {
        let Some(Location { file, line }) = self.location else {
            return String::new();
        };
        self.files_used.insert(file);
        self.rows += &format!(".quad .Lsite{id}, .Lpath{file}, {line}\n");
        format!(".Lsite{id}:\n")
    }

    fn into_assembly(self) -> String {
        let mut out = String::from(".section .rodata\n.Lpath: .string \"(unknown)\"\n");
        for file in self.files_used {
            out += &format!(".Lpath{file}: .string \"{}\"\n", self.paths[file]);
        }
        out += ".section .data.rel.ro, \"aw\"\n.balign 8\n";
        out += ".globl hipkiln_sites, hipkiln_sites_end\n";
        out += "hipkiln_sites:\n.quad 0, .Lpath, 0\n";
        out += &self.rows;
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
