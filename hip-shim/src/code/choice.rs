//! Choosing a device's code from an image, and explaining it when there is none.

use std::borrow::Cow;
use std::path::Path;
use std::sync::LazyLock;

use wavehost_loader::kpack::{Problem, Reference, Search};
use wavehost_loader::{self as loader, EntryTarget, Fit, Format, Image, TargetId, Unit};

use crate::device::{Device, started_devices};
use crate::error::Error;
use crate::settings::settings;

const NO_SPIRV_COMPILER: &str = "Wavehost cannot compile SPIR-V";

/// Why an image gives a device no code.
#[derive(Clone)]
pub enum Refusal {
    Damaged(loader::Error),
    /// It holds only these targets.
    OtherTargets(Vec<EntryTarget>),
    /// Its kpack archives have nothing for the device.
    NotInArchives {
        problems: Vec<Problem>,
        installed: Vec<EntryTarget>,
    },
    /// `HIP_FORCE_SPIRV_CODEOBJECT` rules out its machine code.
    SpirvForced {
        has_spirv: bool,
    },
    /// Whatever failed has already said why.
    Failed(Error),
}

impl From<loader::Error> for Refusal {
    fn from(error: loader::Error) -> Self {
        Self::Damaged(error)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// The best code object in `image` for `device`: its own, else its family's, else a sibling's.
pub fn code_for<'a>(image: &'a [u8], device: &Device) -> Result<Cow<'a, [u8]>, Refusal> {
    let image = Image::parse(image)?;
    // A bare code object, such as the run-time compiler makes, offers no choice to force.
    if settings().force_spirv && image.format() != Format::Elf {
        return Err(Refusal::SpirvForced { has_spirv: image.spirv().is_some() });
    }
    machine_code_for(&image, device)
}

/// The same, whatever the user has asked for the program's code.
pub fn machine_code_for<'a>(image: &Image<'a>, device: &Device) -> Result<Cow<'a, [u8]>, Refusal> {
    let target = &device.hardware.target;
    let Some((entry, fit)) = image.choose(target) else {
        return Err(Refusal::OtherTargets(
            image.entries().iter().map(|entry| entry.target.clone()).collect(),
        ));
    };
    log_choice(&entry.target, fit, device);
    Ok(image.code(entry)?)
}

/// The same for wrapper number `index` of the file `binary`, whose code is in kpack archives.
pub fn packed_code_for(
    reference: &Reference,
    index: u32,
    binary: &Path,
    device: &Device,
) -> Result<Cow<'static, [u8]>, Refusal> {
    static SEARCH: LazyLock<Search> = LazyLock::new(Search::from_environment);
    let (target, key) = (&device.hardware.target, reference.key(index));
    let mut archives = SEARCH.find(reference, binary, Some(target));
    if let Some((variant, fit)) = Unit::in_archives(&archives, &key).choose(target) {
        log_choice(&variant.target, fit, device);
        return Ok(variant.code()?);
    }
    archives.note_lack_of(&key);
    let installed = Unit::in_archives(&SEARCH.find(reference, binary, None), &key);
    let installed = installed.targets().cloned().collect();
    Err(Refusal::NotInArchives { problems: archives.problems, installed })
}

fn log_choice(chosen: &EntryTarget, fit: Fit, device: &Device) {
    let (id, target) = (device.ordinal, &device.hardware.target);
    match fit {
        Fit::Exact => log::debug!("device {id} ({target}) runs its own code, built for {chosen}"),
        Fit::Generic => log::info!("device {id} ({target}) runs generic code, built for {chosen}"),
        Fit::Sibling => device.sibling_notice.call_once(|| {
            log::warn!("device {id} ({target}) runs a sibling's code, built for {chosen}");
        }),
    }
}

impl Refusal {
    pub fn error(&self) -> Error {
        match self {
            Self::Damaged(loader::Error::OutOfMemory(_)) => Error::OutOfMemory,
            Self::Damaged(_) | Self::NotInArchives { .. } => Error::InvalidImage,
            Self::OtherTargets(_) | Self::SpirvForced { .. } => Error::NoBinaryForGpu,
            Self::Failed(error) => *error,
        }
    }

    /// Tells the user that `subject` cannot run on `device`, and what to do about it.
    pub fn report(&self, subject: &str, device: &Device) -> Error {
        match self {
            Self::Damaged(error) => log::error!("cannot load {subject}: {error}"),
            Self::Failed(error) => log::error!("cannot load {subject}: {error:?}"),
            Self::OtherTargets(targets) => log::error!("{}", no_code(subject, targets, device)),
            Self::NotInArchives { problems, installed } => {
                log::error!("{}", not_in_archives(subject, problems, installed, device));
            }
            Self::SpirvForced { has_spirv } => log::error!(
                "cannot load {subject}: HIP_FORCE_SPIRV_CODEOBJECT is set, and {}. Unset it, and \
                 build with --offload-arch={}.",
                if *has_spirv { NO_SPIRV_COMPILER } else { "it holds no SPIR-V" },
                device.hardware.target.processor
            ),
        }
        self.error()
    }
}

fn no_code(subject: &str, targets: &[EntryTarget], device: &Device) -> String {
    let (id, target) = (device.ordinal, device.hardware.target);
    let spirv = match targets.contains(&EntryTarget::Spirv) {
        true => format!(", and {NO_SPIRV_COMPILER}"),
        false => String::new(),
    };
    let otherwise = other_gpu(targets).map(|advice| format!(", or {advice}")).unwrap_or_default();
    format!(
        "{subject} has no code for device {id} ({target}): it was built for {}{spirv}. \
         Rebuild it with --offload-arch={}{otherwise}.",
        list(targets),
        target.processor
    )
}

fn not_in_archives(
    subject: &str,
    problems: &[Problem],
    installed: &[EntryTarget],
    device: &Device,
) -> String {
    let (id, target) = (device.ordinal, device.hardware.target);
    let why = String::from_iter(problems.iter().map(|problem| format!("; {problem}")));
    let otherwise = other_gpu(installed).map(|advice| format!(", so you can {advice}"));
    format!(
        "{subject} has no code for device {id} ({target}){why}. Its kpack archives have code for {}{}.",
        list(installed),
        otherwise.unwrap_or_default()
    )
}

fn list(targets: &[EntryTarget]) -> String {
    let names: Vec<_> = targets.iter().map(EntryTarget::to_string).collect();
    if names.is_empty() { "no GPU".to_owned() } else { names.join(", ") }
}

/// How to get a GPU that runs the code for one of `targets`.
fn other_gpu(targets: &[EntryTarget]) -> Option<String> {
    let gpus = || targets.iter().filter_map(EntryTarget::gpu);
    let runs_on = |device: &TargetId| gpus().any(|code| code.fit(device).is_some());
    if let Some(other) = started_devices().iter().find(|other| runs_on(&other.hardware.target)) {
        let (id, target) = (other.ordinal, other.hardware.target);
        return Some(format!(
            "use device {id} ({target}) through hipSetDevice or HIP_VISIBLE_DEVICES"
        ));
    }
    let code = gpus().find(|code| !code.processor.is_generic())?;
    Some(format!("run it on a virtual GPU with WAVEHOST_DEVICE=cpu WAVEHOST_GPUS={code}"))
}
