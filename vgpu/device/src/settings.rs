//! What kind of machine the device pretends to be, and how hard it checks its client.

use std::ffi::c_int;
use std::time::Duration;

use wavehost_host::settings::{Result, Setting, parse_size, parse_switch};

use crate::Model;

const GPUS: &str = "WAVEHOST_GPUS";
/// Render minors 128 to 191 belong to GPUs.
const MAX_GPUS: usize = 64;

/// Everything that is chosen when a device is made.
#[derive(Clone, Debug)]
pub struct Settings {
    pub gpus: Vec<Model>,
    /// Bytes of VRAM on each GPU. Without it, the card's size or half of the host's memory.
    pub vram_size: Option<u64>,
    pub profile: Profile,
    pub strictness: Strictness,
    pub doorbells: Doorbells,
    /// The longest sleep between two looks at memory that may change without notice.
    pub poll_limit: Duration,
    /// How long a suspicious state may last before the strict device warns of it.
    pub patience: Duration,
    pub failure: Option<Failure>,
    /// Whether to show how far long kernels have got. Without it, only on a terminal.
    pub progress: Option<bool>,
}

bitflags::bitflags! {
    /// Ways in which the machine differs from a recent one with everything enabled.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Profile: u16 {
        /// The CPU cannot reach VRAM, and nor can another GPU.
        const SMALL_BAR = 1;
        /// No GPU can reach another's VRAM.
        const NO_PEER = 2;
        /// The links to the host do not carry atomic operations.
        const NO_ATOMICS = 4;
        /// The kernel was built without shared virtual memory.
        const NO_SVM = 1 << 3;
        /// XGMI links join every GPU to every other.
        const XGMI = 1 << 4;
        /// A Ryzen 6000's GPU follows the others.
        const IGPU = 1 << 5;
        /// A GPU sleeps until the process binds itself to it.
        const SLEEP = 1 << 6;
        /// A kernel that runs for long is taken for a hang.
        const RESET = 1 << 7;
        const LINUX_5_15 = 1 << 8;
        const LINUX_6_1 = 1 << 9;
        const LINUX_6_8 = 1 << 10;
        const LINUX_6_12 = 1 << 11;
        const OLD_KERNEL = Self::LINUX_6_12.bits();
    }

    /// Checks that cost speed, and behaviour that hardware shows only now and then.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Strictness: u8 {
        const CHECKS = 1;
        /// Packets run as soon as their headers are valid, without waiting for the doorbell.
        const EAGER = 2;
        /// The read index trails by a packet until the queue falls idle.
        const LAG = 4;
    }
}

/// The kernel whose driver is modelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Linux {
    V5_15,
    V6_1,
    V6_8,
    /// Up to 6.12.58.
    V6_12,
    Recent,
}

impl Linux {
    /// The minor version of its KFD. Nothing that came after 1.17 is modelled.
    pub fn kfd(self) -> u32 {
        match self {
            Self::V5_15 => 6,
            Self::V6_1 => 11,
            Self::V6_8 => 14,
            Self::V6_12 | Self::Recent => 17,
        }
    }
}

impl Profile {
    /// What `WAVEHOST_PROFILE` calls each one: `LINUX_6_1` is `linux-6.1`.
    pub fn names() -> Vec<String> {
        let spell = |name: &str| name.to_lowercase().replacen('_', "-", 1).replace('_', ".");
        Self::all().iter_names().map(|(name, _)| spell(name)).collect()
    }

    fn kernels(self) -> impl Iterator<Item = Linux> {
        let all = [
            (Self::LINUX_5_15, Linux::V5_15),
            (Self::LINUX_6_1, Linux::V6_1),
            (Self::LINUX_6_8, Linux::V6_8),
            (Self::LINUX_6_12, Linux::V6_12),
        ];
        all.into_iter().filter_map(move |(profile, linux)| self.contains(profile).then_some(linux))
    }
}

/// How the device learns that a doorbell was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doorbells {
    /// The client calls [`wavehost_kfd::Driver::ring`].
    Rung,
    /// The client only stores to memory, which the device polls.
    Polled,
}

/// An ioctl that is to fail, once, without taking effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// Count only the requests with this name.
    pub request: Option<String>,
    /// Which of the counted calls fails, from 1.
    pub ordinal: u64,
    pub errno: c_int,
}

impl Settings {
    /// These GPUs, with every other setting at its default.
    pub fn new(gpus: Vec<Model>) -> Self {
        Self {
            gpus,
            vram_size: None,
            profile: Profile::empty(),
            strictness: Strictness::empty(),
            doorbells: Doorbells::Rung,
            poll_limit: Duration::from_millis(4),
            patience: Duration::from_secs(2),
            failure: None,
            progress: None,
        }
    }

    /// Reads the `WAVEHOST_*` variables. `default_gpu` is asked if `WAVEHOST_GPUS` names none.
    pub fn from_environment(default_gpu: impl FnOnce() -> Model) -> Result<Self> {
        Self::from_variables(Setting::read, default_gpu)
    }

    /// Reads a value of `WAVEHOST_GPUS`.
    pub fn parse_gpus(list: &str) -> Result<Vec<Model>> {
        let variable = Setting::new(GPUS, Some(list));
        let names: Vec<_> = Model::all().map(|model| model.target.to_string()).collect();
        let expected = format!(
            "one of {}, and after it perhaps a feature that it has, as in gfx90a:sramecc-:xnack+",
            names.join(", ")
        );
        let gpus = variable.items(&expected, Model::named)?;
        // A process has one mode for all its GPUs.
        if gpus.iter().any(|gpu| gpu.xnack == Some(true)) && !gpus.iter().all(Model::can_retry) {
            return Err(variable.error(list, "xnack+ only beside GPUs that can have it too"));
        }
        if gpus.len() > MAX_GPUS {
            return Err(variable.error(list, &format!("at most {MAX_GPUS} GPUs")));
        }
        Ok(gpus)
    }

    fn from_variables(
        read: impl Fn(&str) -> Setting,
        default_gpu: impl FnOnce() -> Model,
    ) -> Result<Self> {
        let mut gpus = Self::parse_gpus(read(GPUS).verbatim())?;
        if gpus.is_empty() {
            gpus.push(default_gpu());
        }
        let words = read("WAVEHOST_PROFILE");
        let named = |word: &str| Profile::from_name(&word.to_uppercase().replace(['-', '.'], "_"));
        let profile = Profile::from_iter(
            words.items(&format!("any of {}", Profile::names().join(", ")), named)?,
        );
        if profile.kernels().count() > 1 {
            return Err(words.error(words.verbatim(), "only one version of Linux"));
        }
        gpus.extend(Model::named("gfx1035").filter(|_| profile.contains(Profile::IGPU)));
        gpus.truncate(MAX_GPUS);
        let defaults = Self::new(gpus);
        Ok(Self {
            vram_size: read("WAVEHOST_VRAM")
                .parse("a size of 1M or more, such as 512M or 1.5G", |text| {
                    parse_size(text).filter(|&size| size >= 1 << 20)
                })?,
            profile,
            strictness: Strictness::from_iter(
                read("WAVEHOST_STRICT").items("0, 1, eager or lag", parse_strictness)?,
            ),
            poll_limit: read("WAVEHOST_POLL_US")
                .parse("a number of microseconds", |text| text.parse().ok())?
                .map_or(defaults.poll_limit, Duration::from_micros),
            failure: read("WAVEHOST_FAIL_IOCTL").parse(
                "[REQUEST:]N:ERRNO, such as 7:ENOMEM or CREATE_QUEUE:1:EIO",
                parse_failure,
            )?,
            progress: read("WAVEHOST_PROGRESS").switch()?,
            ..defaults
        })
    }

    pub(crate) fn linux(&self) -> Linux {
        self.profile.kernels().next().unwrap_or(Linux::Recent)
    }

    pub(crate) fn is_strict(&self) -> bool {
        self.strictness.contains(Strictness::CHECKS)
    }
}

fn parse_strictness(word: &str) -> Option<Strictness> {
    match word {
        "eager" => Some(Strictness::CHECKS | Strictness::EAGER),
        "lag" => Some(Strictness::CHECKS | Strictness::LAG),
        _ => Some(if parse_switch(word)? { Strictness::CHECKS } else { Strictness::empty() }),
    }
}

fn parse_failure(text: &str) -> Option<Failure> {
    let (rest, errno) = text.rsplit_once(':')?;
    let (request, ordinal) = match rest.split_once(':') {
        Some((request, ordinal)) => (Some(request.to_uppercase()), ordinal),
        None => (None, rest),
    };
    if request.as_deref().is_some_and(|name| !crate::driver::is_request(name)) {
        return None;
    }
    let errno = crate::driver::errno_named(&errno.to_uppercase())?;
    Some(Failure { request, ordinal: ordinal.parse().ok().filter(|&n| n > 0)?, errno })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings> {
        Settings::from_variables(
            |asked| Setting::new(asked, (asked == name).then_some(value)),
            Model::default,
        )
    }

    fn gpus(list: &str) -> Vec<String> {
        let settings = with("WAVEHOST_GPUS", list).unwrap();
        settings.gpus.iter().map(Model::to_string).collect()
    }

    #[test]
    fn gpu_lists_are_read_forgivingly() {
        assert_eq!(gpus(" GFX90A:sramecc+:xnack- , gfx942,"), ["gfx90a:sramecc+:xnack-", "gfx942"]);
        assert_eq!(
            gpus("gfx1100:xnack-,gfx942:xnack-:sramecc-"),
            ["gfx1100", "gfx942:sramecc-:xnack-"]
        );
        assert_eq!(gpus("gfx1030;gfx1201"), ["gfx1030", "gfx1201"]);
        assert_eq!(gpus("  "), ["gfx1100"]);
    }

    #[test]
    fn an_error_names_the_variable_the_value_and_the_choices() {
        let error = with("WAVEHOST_GPUS", "gfx1100,sm_80").unwrap_err().to_string();
        assert!(
            error.starts_with("WAVEHOST_GPUS holds `sm_80`; expected one of gfx900"),
            "{error}"
        );
        for (name, value) in [
            ("WAVEHOST_VRAM", "lots"),
            ("WAVEHOST_VRAM", "16"),
            ("WAVEHOST_VRAM", "99999999999T"),
            ("WAVEHOST_PROFILE", "tiny-bar"),
            ("WAVEHOST_PROFILE", "linux-6.1,linux-6.8"),
            ("WAVEHOST_GPUS", "gfx1100:xnack+"),
            ("WAVEHOST_GPUS", "gfx90a:xnack"),
            ("WAVEHOST_GPUS", "gfx90a:xnack+,gfx90a:xnack-"),
            ("WAVEHOST_GPUS", "gfx90a:xnack+,gfx1100"),
            ("WAVEHOST_STRICT", "2"),
            ("WAVEHOST_FAIL_IOCTL", "0:EIO"),
            ("WAVEHOST_FAIL_IOCTL", "MAKE_QUEUE:1:EIO"),
        ] {
            assert_eq!(with(name, value).unwrap_err().variable, name);
        }
    }

    #[test]
    fn sizes_profiles_and_failures_parse() {
        assert_eq!(with("WAVEHOST_VRAM", "3 GiB").unwrap().vram_size, Some(3 << 30));
        let profile = with("WAVEHOST_PROFILE", "Small-BAR,no_atomics").unwrap().profile;
        assert_eq!(profile, Profile::SMALL_BAR | Profile::NO_ATOMICS);
        let failure =
            Failure { request: Some("CREATE_QUEUE".into()), ordinal: 2, errno: libc::EIO };
        assert_eq!(
            with("WAVEHOST_FAIL_IOCTL", "create_queue:2:eio").unwrap().failure,
            Some(failure)
        );
    }
}
