//! `hipkiln install-hook`: lets the hook reach a Python even where a build replaces `PYTHONPATH`.

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

use hipkiln_io::destination::Destination;
use hipkiln_io::output::tell;

/// Python runs a line of a `.pth` file that starts with `import`. Outside a run it does nothing.
const LINE: &str = "import os, sys; folder = os.environ.get('HIPKILN_HOOK', ''); \
                    sys.hexversion >= 0x03080000 and os.path.isdir(folder) \
                    and (sys.path.append(folder), __import__('hipkiln_hook').install())";

#[derive(clap::Args)]
pub struct Args {
    /// The Python that the build runs, such as that of a virtual environment
    #[arg(default_value = "python3")]
    python: OsString,
    /// Use your own folder of packages, and not that Python's
    #[arg(long)]
    user: bool,
    /// Remove the file instead
    #[arg(long)]
    remove: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let folder = packages(&args)?;
    let file = folder.join("hipkiln.pth");
    if let Ok(content) = std::fs::read(&file) {
        ensure!(
            content == format!("{LINE}\n").as_bytes(),
            "{} is not as `hipkiln install-hook` writes it; move it away or remove it yourself",
            file.display()
        );
    }
    if args.remove {
        match std::fs::remove_file(&file) {
            Ok(()) => tell(format_args!("hipkiln: removed {}", file.display())),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                tell(format_args!("hipkiln: there is no {}", file.display()))
            }
            Err(error) => return Err(error).context(format!("cannot remove {}", file.display())),
        }
        return Ok(());
    }
    let write = || {
        std::fs::create_dir_all(&folder)?;
        Destination::check(&file)?.write(|out: &mut dyn Write| writeln!(out, "{LINE}"))
    };
    write().with_context(|| {
        format!(
            "cannot install in {}; try --user, or a virtual environment",
            folder.display()
        )
    })?;
    tell(format_args!(
        "hipkiln: wrote {}, which acts only below `hipkiln run`",
        file.display()
    ));
    Ok(())
}

/// Asks the Python where it reads `.pth` files.
fn packages(args: &Args) -> anyhow::Result<PathBuf> {
    let folder = match args.user {
        true => "site.getusersitepackages() if site.ENABLE_USER_SITE else ''",
        false => "sysconfig.get_path('purelib')",
    };
    let script = format!("import os, site, sysconfig; os.write(1, os.fsencode({folder}))");
    let name = Path::new(&args.python).display();
    let answer = Command::new(&args.python)
        .args(["-c", &script])
        .stderr(Stdio::inherit())
        .output();
    let answer = answer.with_context(|| format!("cannot run {name}; name the build's Python"))?;
    let folder = Path::new(OsStr::from_bytes(&answer.stdout));
    ensure!(
        answer.status.success() && folder.is_absolute(),
        "{name} names no folder of packages; name a Python 3, and leave --user out for a virtual environment"
    );
    Ok(folder.into())
}
