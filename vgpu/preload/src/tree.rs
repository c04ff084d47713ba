//! The driver's part of `/dev` and `/sys`, as a folder of plain files.
//!
//! Real files can be listed, read and examined in every way that a program may try. The folder is
//! named after its contents, so processes with the same GPUs share it, and it is never changed.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::OnceLock;

use wavehost_device::{Device, PciCard};
use wavehost_kfd::{DeviceNode, Errno};

use self::Entry::{File, Folder, Link};
use crate::device::{device, is_shown};

pub const DRM_MAJOR: u32 = 226;
const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology";
/// Holds the GPUs' PCI devices, apart from the machine's own.
const BUS: &str = "/sys/devices/wavehost";
/// Where libdrm looks GPUs' names up, under whichever prefix it was built for.
const NAME_TABLE: &str = "/libdrm/amdgpu.ids";
const OUR_NAME_TABLE: &str = "/names";

/// Paths that lead into the tree, with all below them, and where to.
const FOLDERS: [(&str, &str); 8] = [
    ("/dev/kfd", "/dev/kfd"),
    ("/dev/dri", "/dev/dri"),
    ("/sys/class/kfd", "/sys/devices/virtual/kfd"),
    ("/sys/devices/virtual/kfd", "/sys/devices/virtual/kfd"),
    ("/sys/class/drm", "/sys/class/drm"),
    ("/sys/module/amdgpu", "/sys/module/amdgpu"),
    ("/sys/bus/pci/drivers/amdgpu", "/sys/bus/pci/drivers/amdgpu"),
    (BUS, BUS),
];

/// A path that belongs to the driver.
pub struct DriverPath(String);

impl DriverPath {
    /// # Safety
    /// `path` must be null or a C string.
    pub unsafe fn new(path: *const c_char) -> Option<Self> {
        // SAFETY: passed on to the caller.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_str().ok()?;
        Self::named(path).filter(|_| is_shown())
    }

    fn named(path: &str) -> Option<Self> {
        if path.ends_with(NAME_TABLE) {
            return Some(Self(OUR_NAME_TABLE.into()));
        } else if path.starts_with("/sys/dev/char/226:") {
            return Some(Self(path.into()));
        }
        FOLDERS.iter().find_map(|(from, to)| {
            let rest =
                path.strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some(Self(format!("{to}{rest}")))
        })
    }

    pub fn node(&self) -> Option<DeviceNode> {
        match self.0.strip_prefix("/dev/dri/renderD") {
            Some(minor) => Some(DeviceNode::Render { minor: minor.parse().ok()? }),
            None => (self.0 == "/dev/kfd").then_some(DeviceNode::Kfd),
        }
    }

    /// Where its stand-in is.
    pub fn in_tree(&self) -> Result<CString, Errno> {
        static ROOT: OnceLock<Option<PathBuf>> = OnceLock::new();
        let device = device()?;
        let root = ROOT.get_or_init(|| {
            let complain = |error: &io::Error| {
                drop(writeln!(
                    io::stderr(),
                    "wavehost: cannot write the virtual GPU's sysfs files under TMPDIR: {error}"
                ));
            };
            plant(&entries(device)).inspect_err(complain).ok()
        });
        let root = root.as_ref().ok_or(Errno(libc::ENOENT))?;
        CString::new([root.as_os_str().as_bytes(), self.0.as_bytes()].concat())
            .map_err(|_| Errno(libc::ENOENT))
    }
}

#[derive(Hash)]
enum Entry {
    File(String),
    Folder,
    /// To this path in the tree.
    Link(String),
}

/// By their paths.
type Entries = BTreeMap<String, Entry>;

fn entries(device: &Device) -> Entries {
    let mut entries = Entries::from([
        ("/dev/kfd".into(), File(String::new())),
        ("/sys/module/amdgpu/initstate".into(), File("live\n".into())),
        ("/sys/devices/virtual/kfd/kfd/proc".into(), Folder),
    ]);
    for (path, text) in device.topology() {
        entries.insert(format!("{TOPOLOGY}/{path}"), File(text.clone()));
        if let Some(node) = path.strip_suffix("gpu_id") {
            for folder in ["caches", "io_links", "p2p_links"] {
                entries.insert(format!("{TOPOLOGY}/{node}{folder}"), Folder);
            }
        }
    }
    let mut names = String::from("1.0.0\n");
    for (number, card) in (0..).zip(device.cards()) {
        names += &format!("{:X},\t00,\t{}\n", card.device_id, card.name);
        for (path, text) in device.ip_discovery(card.render_minor) {
            entries.insert(format!("{BUS}/{}/ip_discovery/{path}", card.address), File(text));
        }
        add_card(&mut entries, number, card);
    }
    entries.insert(OUR_NAME_TABLE.into(), File(names));
    entries
}

/// Clients go from one of a GPU's two DRM nodes to the other by `..`, so the links are as in Linux.
fn add_card(entries: &mut Entries, number: u32, card: PciCard) {
    let PciCard { address, render_minor, attributes, .. } = card;
    let (device, driver) = (format!("{BUS}/{address}"), "/sys/bus/pci/drivers/amdgpu");
    for (name, line) in attributes {
        entries.insert(format!("{device}/{name}"), File(line + "\n"));
    }
    entries.extend([
        (format!("{device}/subsystem"), Link("/sys/bus/pci".into())),
        (format!("{device}/driver"), Link(driver.into())),
        (format!("{driver}/{address}"), Link(device.clone())),
        (format!("/dev/dri/renderD{render_minor}"), File(String::new())),
    ]);
    for (kind, minor) in [("card", number), ("renderD", render_minor)] {
        let folder = format!("{device}/drm/{kind}{minor}");
        let event = format!("MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/{kind}{minor}\n");
        entries.extend([
            (format!("{folder}/uevent"), File(event)),
            (format!("{folder}/device"), Link(device.clone())),
            (format!("/sys/class/drm/{kind}{minor}"), Link(folder.clone())),
            (format!("/sys/dev/char/{DRM_MAJOR}:{minor}"), Link(folder)),
        ]);
    }
}

/// Finds or writes the folder that holds `entries`.
fn plant(entries: &Entries) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    entries.hash(&mut hasher);
    let root =
        wavehost_select::emulation::private_folder()?.join(format!("{:016x}", hasher.finish()));
    let place = |path: &str| root.join(path.trim_start_matches('/'));
    // Each entry appears whole, so racing processes agree, and a tree that a cleaner of temporary
    // files has thinned is mended.
    let draft = root.with_extension(std::process::id().to_string());
    for (path, entry) in entries.iter().filter(|(path, _)| place(path).symlink_metadata().is_err())
    {
        let target = place(path);
        fs::create_dir_all(target.parent().unwrap_or(&root))?;
        match entry {
            Folder => fs::create_dir_all(target)?,
            File(text) => {
                fs::write(&draft, text)?;
                fs::rename(&draft, target)?;
            }
            Link(to) => {
                let up = "../".repeat(path.matches('/').count() - 1);
                match symlink(up + to.trim_start_matches('/'), target) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    result => result?,
                }
            }
        }
    }
    Ok(root)
}
