//! Reading the user's files, and writing files that survive a crash.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Read, Write},
    path::{Component, Path},
};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use data::{Dataset, Labels, Schema};
use protocol::{Bundle, Study, study::STUDY_LIMIT, value::Table};

use crate::{console, npy};

/// The largest model in double precision, with room for a larger last layer and the header.
const MODEL_LIMIT: u64 = 16 * learn::MAX_PARAMETERS as u64;

/// Who may read a file.
#[derive(Clone, Copy)]
pub enum Readers {
    Owner,
    /// As the umask allows.
    Usual,
}

/// Reads a study, with overrides written as `KEY=VALUE`, and the files that it names, which lie beside it.
pub fn read_bundle(path: &Path, overrides: &[String]) -> Result<Bundle> {
    let bytes = read_limited(path, STUDY_LIMIT as u64, "a study")?;
    let text = study_text(&bytes)
        .with_context(|| format!("{} is not UTF-8 text; `tabswarm init` writes a study", path.display()))?;
    let read = |name: &str| {
        // Volunteers get these files, and the study may be somebody else's.
        let visible =
            |part| matches!(part, Component::Normal(part) if !part.to_string_lossy().starts_with('.'));
        if !Path::new(name).components().filter(|part| *part != Component::CurDir).all(visible) {
            return Err(format!("{name} must be in the study's folder or below it, and not hidden"));
        }
        read_data_file(&path.with_file_name(name)).map(Bytes::from).map_err(|error| format!("{error:#}"))
    };
    Bundle::load(text, overrides, read).with_context(|| path.display().to_string())
}

/// A study's text, without the mark that some editors put before it.
pub fn study_text(bytes: &[u8]) -> Option<&str> {
    Some(str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}'))
}

/// The schema by which a study's data files are read.
pub fn schema_of(study: &Study) -> Result<&Schema> {
    study.schema().context("this study reads no data file, since its volunteers bring their own numbers")
}

/// Reads a data file or a folder of photos as the study says, and warns of its problems.
pub fn read_rows(path: &Path, study: &Study, labels: Labels) -> Result<Dataset> {
    let (rows, reading) =
        schema_of(study)?.load_path(path, labels, &mut |_| ()).with_context(|| path.display().to_string())?;
    reading
        .warnings
        .iter()
        .for_each(|warning| console::note(format!("warning: {}: {warning}", path.display())));
    Ok(rows)
}

/// Checks labelled data, and gives it as one file that the study's schema reads. Photos are decoded here, once.
pub fn read_as_one_file(path: &Path, study: &Study) -> Result<Vec<u8>> {
    let schema = schema_of(study)?;
    if let Schema::Images(_) = schema {
        return Ok(read_rows(path, study, Labels::Required)?.to_npz(schema)?);
    }
    let file = read_data_file(path)?;
    schema.read(&file).with_context(|| path.display().to_string())?;
    Ok(file)
}

/// A table as `.npy`. One column makes an array of one dimension.
pub fn table_as_npy(table: &Table) -> Vec<u8> {
    let shape = [table.rows().len(), table.columns()];
    npy::write(&shape[..table.columns().min(2)], table.values())
}

/// Reads a data file's bytes.
pub fn read_data_file(path: &Path) -> Result<Vec<u8>> {
    read_limited(path, data::limits::FILE_BYTES, "a data file")
}

/// Reads a model file's bytes.
pub fn read_model_file(path: &Path) -> Result<Vec<u8>> {
    read_limited(path, MODEL_LIMIT, "a model")
}

fn read_limited(path: &Path, limit: u64, what: &str) -> Result<Vec<u8>> {
    ensure!(!path.is_dir(), "{} is a folder, and {what} is needed", path.display());
    let read = || -> io::Result<_> {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        // A pipe has no length, so the reading is limited too.
        let fits =
            file.metadata()?.len() <= limit && file.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
        Ok(fits.then_some(bytes))
    };
    match read().with_context(|| format!("cannot read {}", path.display()))? {
        Some(bytes) => Ok(bytes),
        None => bail!("{} is too large: {what} has at most {limit} bytes", path.display()),
    }
}

/// Reads a file that may not have been written yet.
pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// After a crash the file is either as it was or whole. Writers of one path must hold a lock.
pub fn write_durably(path: &Path, bytes: &[u8], readers: Readers) -> Result<()> {
    let draft = path.with_added_extension("new");
    let write = || {
        let mut file = options(readers).truncate(true).open(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&draft)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Makes a folder, and those above it, for the owner alone.
pub fn make_folder(path: &Path) -> Result<()> {
    let missing: Vec<_> =
        path.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder
        .recursive(true)
        .create(path)
        .and_then(|()| missing.into_iter().try_for_each(sync_parent))
        .with_context(|| format!("cannot make the folder {}; choose another with --state", path.display()))
}

/// A new name is durable only once its folder is.
fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if cfg!(unix) { File::open(parent)?.sync_all() } else { Ok(()) }
}

/// Waits for a lock, which lasts until the file is dropped or the process ends.
pub fn lock(path: &Path) -> Result<File> {
    let file = open_lock(path)?;
    file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// Takes a lock, unless somebody has it.
pub fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = open_lock(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(error) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
    }
}

fn open_lock(path: &Path) -> Result<File> {
    options(Readers::Owner).open(path).with_context(|| format!("cannot write {}", path.display()))
}

fn options(readers: Readers) -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true);
    if let Readers::Owner = readers {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_keeps_the_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model");
        write_durably(&path, b"old", Readers::Usual).unwrap();
        fs::create_dir(folder.path().join("model.new")).unwrap();
        let error = write_durably(&path, b"new", Readers::Usual).unwrap_err();
        assert!(error.to_string().starts_with("cannot write"), "{error}");
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }

    #[test]
    fn reading_stops_at_the_limit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, b"12345").unwrap();
        assert_eq!(read_limited(file.path(), 5, "it").unwrap(), b"12345");
        assert!(read_limited(file.path(), 4, "it").unwrap_err().to_string().contains("too large"));
    }

    #[test]
    fn a_study_reads_no_file_outside_its_folder_and_none_that_is_hidden() {
        let root = tempfile::tempdir().unwrap();
        let (study, outside) = (root.path().join("in/study.toml"), root.path().join("out"));
        make_folder(&root.path().join("in")).unwrap();
        for file in [&outside, &study.with_file_name(".key"), &study.with_file_name("open")] {
            std::fs::write(file, "x").unwrap();
        }
        let with = |name: &str| {
            let keys = "name = 'A'\ndata = { kind = 'vector', length = 1 }\naggregate.bound = 1";
            std::fs::write(&study, format!("{keys}\nglobals.x.file = '{name}'")).unwrap();
            read_bundle(&study, &[]).is_ok()
        };
        assert_eq!(
            ["./open", "../out", ".key", outside.to_str().unwrap()].map(with),
            [true, false, false, false]
        );
    }
}
