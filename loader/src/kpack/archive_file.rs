//! An archive on disk. No descriptor is kept, since the program may close any that it does not know.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::archive::{Archive, Member};
use crate::{Error, Result};

pub(crate) struct ArchiveFile {
    pub path: PathBuf,
    pub contents: Archive,
    version: Version,
}

/// It changes when a package manager replaces the file.
#[derive(PartialEq, Eq)]
struct Version {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.size(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl ArchiveFile {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a pipe would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(Error::Unreadable("not a regular file".into()));
        }
        let mut file = File::open(path)?;
        let version = Version::of(&file.metadata()?);
        Ok(Self { path: path.to_owned(), contents: Archive::read(&mut file)?, version })
    }

    pub fn is_current(&self) -> bool {
        self.path.metadata().is_ok_and(|file| Version::of(&file) == self.version)
    }

    pub fn code(&self, member: &Member) -> Result<Vec<u8>> {
        let read = || {
            let mut file = File::open(&self.path)?;
            if Version::of(&file.metadata()?) != self.version {
                return Err(Error::Unreadable("it has changed since it was opened".into()));
            }
            self.contents.code(&mut file, member)
        };
        read().map_err(|error| error.in_file(&self.path))
    }
}
