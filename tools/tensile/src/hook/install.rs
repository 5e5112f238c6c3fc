//! `hipkiln install-hook`: lets the hook reach a Python even where a build replaces `PYTHONPATH`.

use std::ffi::OsStr;
use std::fs;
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

/// The file `hipkiln.pth` among a Python's packages, whether or not it is there.
pub struct Installation {
    folder: PathBuf,
    file: PathBuf,
}

impl Installation {
    /// Asks the Python for its folder of packages, or with `for_user` for the user's own.
    ///
    /// It fails if that has a file of our name with any other content.
    pub fn of(python: &Path, for_user: bool) -> anyhow::Result<Installation> {
        let folder = packages(python, for_user)?;
        let file = folder.join("hipkiln.pth");
        if let Ok(content) = fs::read(&file) {
            ensure!(
                content == format!("{LINE}\n").as_bytes(),
                "{} is not as `hipkiln install-hook` writes it; move it away or remove it yourself",
                file.display()
            );
        }
        Ok(Installation { folder, file })
    }

    /// Writes the file, and says so.
    pub fn install(&self) -> anyhow::Result<()> {
        self.write().with_context(|| {
            let folder = self.folder.display();
            format!("cannot install in {folder}; try --user, or a virtual environment")
        })?;
        let file = self.file.display();
        tell(format_args!(
            "hipkiln: wrote {file}, which acts only below `hipkiln run`"
        ));
        Ok(())
    }

    fn write(&self) -> anyhow::Result<()> {
        fs::create_dir_all(&self.folder)?;
        Destination::check(&self.file)?.write(|out: &mut dyn Write| writeln!(out, "{LINE}"))
    }

    /// Removes the file, and says whether it was there.
    pub fn remove(&self) -> anyhow::Result<()> {
        let file = self.file.display();
        match fs::remove_file(&self.file) {
            Ok(()) => tell(format_args!("hipkiln: removed {file}")),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                tell(format_args!("hipkiln: there is no {file}"));
            }
            Err(error) => return Err(error).context(format!("cannot remove {file}")),
        }
        Ok(())
    }
}

/// Asks the Python where it reads `.pth` files.
fn packages(python: &Path, for_user: bool) -> anyhow::Result<PathBuf> {
    let folder = if for_user {
        "site.getusersitepackages() if site.ENABLE_USER_SITE else ''"
    } else {
        "sysconfig.get_path('purelib')"
    };
    let script = format!("import os, site, sysconfig; os.write(1, os.fsencode({folder}))");
    let name = python.display();
    let answer = Command::new(python)
        .args(["-c", &script])
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {name}; name the build's Python"))?;
    let folder = Path::new(OsStr::from_bytes(&answer.stdout));
    ensure!(
        answer.status.success() && folder.is_absolute(),
        "{name} names no folder of packages; name a Python 3, and leave --user out for a virtual \
         environment"
    );
    Ok(folder.into())
}
