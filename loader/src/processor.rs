//! The processors that a code object can be built for.

use std::fmt;

/// A chip such as gfx1100, or a generic target such as gfx11-generic that stands for several.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Processor(usize);

struct Row {
    name: &'static str,
    /// The low byte of a code object's `e_flags`.
    machine: u8,
    /// The generic target whose code the chip runs.
    generic: Option<&'static str>,
    features: Features,
}

/// The target features that a processor can have on or off.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Features {
    Neither,
    Xnack,
    Both,
}

const GFX9: &str = "gfx9-generic";
const GFX9_4: &str = "gfx9-4-generic";
const GFX10_1: &str = "gfx10-1-generic";
const GFX10_3: &str = "gfx10-3-generic";
const GFX11: &str = "gfx11-generic";
const GFX12: &str = "gfx12-generic";
const GFX12_5: &str = "gfx12-5-generic";

const ROWS: &[Row] = {
    use Features::{Both, Neither, Xnack};
    const fn row(
        name: &'static str,
        machine: u8,
        generic: Option<&'static str>,
        features: Features,
    ) -> Row {
        Row { name, machine, generic, features }
    }
    &[
        row("gfx700", 0x22, None, Neither),
        row("gfx701", 0x23, None, Neither),
        row("gfx702", 0x24, None, Neither),
        row("gfx801", 0x28, None, Xnack),
        row("gfx802", 0x29, None, Neither),
        row("gfx803", 0x2a, None, Neither),
        row("gfx805", 0x3c, None, Neither),
        row("gfx810", 0x2b, None, Xnack),
        row("gfx900", 0x2c, Some(GFX9), Xnack),
        row("gfx902", 0x2d, Some(GFX9), Xnack),
        row("gfx904", 0x2e, Some(GFX9), Xnack),
        row("gfx906", 0x2f, Some(GFX9), Both),
        row("gfx908", 0x30, None, Both),
        row("gfx909", 0x31, Some(GFX9), Xnack),
        row("gfx90a", 0x3f, None, Both),
        row("gfx90c", 0x32, Some(GFX9), Xnack),
        row("gfx940", 0x40, None, Both),
        row("gfx941", 0x4b, None, Both),
        row("gfx942", 0x4c, Some(GFX9_4), Both),
        row("gfx950", 0x4f, Some(GFX9_4), Both),
        row("gfx1010", 0x33, Some(GFX10_1), Xnack),
        row("gfx1011", 0x34, Some(GFX10_1), Xnack),
        row("gfx1012", 0x35, Some(GFX10_1), Xnack),
        row("gfx1013", 0x42, Some(GFX10_1), Xnack),
        row("gfx1030", 0x36, Some(GFX10_3), Neither),
        row("gfx1031", 0x37, Some(GFX10_3), Neither),
        row("gfx1032", 0x38, Some(GFX10_3), Neither),
        row("gfx1033", 0x39, Some(GFX10_3), Neither),
        row("gfx1034", 0x3e, Some(GFX10_3), Neither),
        row("gfx1035", 0x3d, Some(GFX10_3), Neither),
        row("gfx1036", 0x45, Some(GFX10_3), Neither),
        row("gfx1100", 0x41, Some(GFX11), Neither),
        row("gfx1101", 0x46, Some(GFX11), Neither),
        row("gfx1102", 0x47, Some(GFX11), Neither),
        row("gfx1103", 0x44, Some(GFX11), Neither),
        row("gfx1150", 0x43, Some(GFX11), Neither),
        row("gfx1151", 0x4a, Some(GFX11), Neither),
        row("gfx1152", 0x55, Some(GFX11), Neither),
        row("gfx1153", 0x58, Some(GFX11), Neither),
        row("gfx1200", 0x48, Some(GFX12), Neither),
        row("gfx1201", 0x4e, Some(GFX12), Neither),
        row("gfx1250", 0x49, Some(GFX12_5), Neither),
        row("gfx1251", 0x5a, Some(GFX12_5), Neither),
        row(GFX9, 0x51, None, Xnack),
        row(GFX9_4, 0x5f, None, Both),
        row(GFX10_1, 0x52, None, Xnack),
        row(GFX10_3, 0x53, None, Neither),
        row(GFX11, 0x54, None, Neither),
        row(GFX12, 0x59, None, Neither),
        row(GFX12_5, 0x5b, None, Neither),
    ]
};

impl Processor {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..ROWS.len()).map(Self)
    }

    /// The processor with this name, in either case.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|processor| processor.name().eq_ignore_ascii_case(name))
    }

    /// The chip with these version numbers: gfx90a is 9, 0, 10.
    pub fn with_version(major: u8, minor: u8, stepping: u8) -> Option<Self> {
        Self::all().find(|processor| processor.version() == Some((major, minor, stepping)))
    }

    pub(crate) fn with_machine(machine: u8) -> Option<Self> {
        Self::all().find(|processor| processor.row().machine == machine)
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// Major, minor and stepping. A generic target has none.
    pub fn version(self) -> Option<(u8, u8, u8)> {
        let digits = self.name().strip_prefix("gfx")?;
        let (major, rest) = digits.split_at(digits.len() - 2);
        let rest = u8::from_str_radix(rest, 16).ok()?;
        Some((major.parse().ok()?, rest >> 4, rest & 0xf))
    }

    pub fn is_generic(self) -> bool {
        self.version().is_none()
    }

    /// The generic target whose code this chip runs.
    pub fn generic(self) -> Option<Self> {
        self.row().generic.and_then(Self::named)
    }

    pub fn has_xnack(self) -> bool {
        self.row().features != Features::Neither
    }

    pub fn has_sramecc(self) -> bool {
        self.row().features == Features::Both
    }

    /// Whether two chips run each other's code. Only gfx1030 to gfx1036 do: the members of other
    /// families differ in the hardware faults that the compiler works around.
    pub(crate) fn is_sibling_of(self, other: Self) -> bool {
        [self, other].iter().all(|chip| chip.row().generic == Some(GFX10_3))
    }

    fn row(self) -> &'static Row {
        &ROWS[self.0]
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
