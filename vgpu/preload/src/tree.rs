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
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use wavehost_device::Device;
use wavehost_kfd::{DeviceNode, Errno};

use crate::device::device;

pub const DRM_MAJOR: u32 = 226;
const TOPOLOGY: &str = "/sys/devices/virtual/kfd/kfd/topology";
/// Where libdrm looks GPUs' names up, under whichever prefix it was built for.
const NAME_TABLE: &str = "/libdrm/amdgpu.ids";
const OUR_NAME_TABLE: &str = "/names";

/// Paths that lead into the tree, with all below them, and where to.
const FOLDERS: [(&str, &str); 6] = [
    ("/dev/kfd", "/dev/kfd"),
    ("/dev/dri", "/dev/dri"),
    ("/sys/class/kfd", "/sys/devices/virtual/kfd"),
    ("/sys/devices/virtual/kfd", "/sys/devices/virtual/kfd"),
    ("/sys/class/drm", "/sys/class/drm"),
    ("/sys/module/amdgpu", "/sys/module/amdgpu"),
];

/// A path that belongs to the driver.
pub struct DriverPath(String);

impl DriverPath {
    /// # Safety
    /// `path` must be null or a C string.
    pub unsafe fn new(path: *const c_char) -> Option<Self> {
        // SAFETY: passed on to the caller.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?.to_str().ok()?;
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
            plant(&files(device)).inspect_err(complain).ok()
        });
        let root = root.as_ref().ok_or(Errno(libc::ENOENT))?;
        CString::new([root.as_os_str().as_bytes(), self.0.as_bytes()].concat())
            .map_err(|_| Errno(libc::ENOENT))
    }
}

/// Each file's text, by its path. A path that ends in a slash is a folder.
fn files(device: &Device) -> BTreeMap<String, String> {
    let mut files = BTreeMap::from([
        ("/dev/kfd".into(), String::new()),
        ("/sys/module/amdgpu/initstate".into(), "live\n".into()),
    ]);
    for (path, text) in device.topology() {
        files.insert(format!("{TOPOLOGY}/{path}"), text.clone());
        if let Some(node) = path.strip_suffix("gpu_id") {
            for folder in ["caches", "io_links", "p2p_links"] {
                files.insert(format!("{TOPOLOGY}/{node}{folder}/"), String::new());
            }
        }
    }
    let mut names = String::from("1.0.0\n");
    for (card, (minor, device_id, name)) in device.cards().enumerate() {
        names += &format!("{device_id:X},\t00,\t{name}\n");
        files.insert(format!("/dev/dri/renderD{minor}"), String::new());
        for (path, text) in device.ip_discovery(minor) {
            files.insert(format!("/sys/class/drm/renderD{minor}/device/ip_discovery/{path}"), text);
        }
        for folder in
            [format!("/sys/dev/char/{DRM_MAJOR}:{minor}"), format!("/sys/class/drm/renderD{minor}")]
        {
            // libdrm tells GPUs apart by the names of their cards.
            files.insert(format!("{folder}/device/drm/card{card}/"), String::new());
            files.insert(format!("{folder}/device/drm/renderD{minor}/"), String::new());
            files.insert(format!("{folder}/device/vendor"), "0x1002\n".into());
            files.insert(format!("{folder}/device/device"), format!("{device_id:#06x}\n"));
            let event = format!("MAJOR={DRM_MAJOR}\nMINOR={minor}\nDEVNAME=dri/renderD{minor}\n");
            files.insert(format!("{folder}/uevent"), event);
        }
    }
    files.insert(OUR_NAME_TABLE.into(), names);
    files
}

/// Finds or writes the folder that holds `files`.
fn plant(files: &BTreeMap<String, String>) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let root =
        wavehost_select::emulation::private_folder()?.join(format!("{:016x}", hasher.finish()));
    let place = |root: &Path, path: &str| root.join(path.trim_start_matches('/'));
    let is_whole = || files.keys().all(|path| place(&root, path).exists());
    if is_whole() {
        return Ok(root);
    }
    // Each file appears whole, so racing processes agree, and a tree that a cleaner of temporary
    // files has thinned is mended.
    let draft = root.with_extension(std::process::id().to_string());
    for (path, text) in files {
        let target = place(&root, path);
        if path.ends_with('/') {
            fs::create_dir_all(target)?;
        } else {
            fs::create_dir_all(target.parent().unwrap_or(&root))?;
            fs::write(&draft, text)?;
            fs::rename(&draft, target)?;
        }
    }
    Ok(root)
}
