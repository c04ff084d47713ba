//! What the engine needs to know about the host's processor.

/// Proof that the host has AVX2 and the extensions that came with it.
#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

/// Proof that it also has AVX-512, as Ice Lake, Zen 4 and their successors do: F, VL, CD, BW, DQ,
/// VBMI, VBMI2, VNNI and VPOPCNTDQ.
#[derive(Clone, Copy, Debug)]
pub struct Avx512(Avx2);

/// The vector instructions that compiled code may use.
#[derive(Clone, Copy, Debug)]
pub enum Extensions {
    Avx2(Avx2),
    Avx512(Avx512),
}

macro_rules! has {
    ($($feature:tt),+) => {{
        #[cfg(target_arch = "x86_64")]
        let has = $(std::arch::is_x86_feature_detected!($feature))&&+;
        #[cfg(not(target_arch = "x86_64"))]
        let has = false;
        has
    }};
}

impl Avx512 {
    /// Whether `vdpbf16ps` outruns two fused multiply-adds. It does on AMD's processors, which alone
    /// have SSE4a, and not on Intel's.
    pub fn has_fast_brain_floats(self) -> bool {
        has!("avx512bf16", "sse4a")
    }
}

impl Extensions {
    /// Those that the host has, the widest last.
    pub fn of_host() -> impl Iterator<Item = Self> {
        let avx2 =
            has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "popcnt").then_some(Avx2(()));
        let has_avx512 = has!("avx512f", "avx512vl", "avx512cd", "avx512bw", "avx512dq")
            && has!("avx512vbmi", "avx512vbmi2", "avx512vnni", "avx512vpopcntdq");
        let avx512 = avx2.filter(|_| has_avx512).map(Avx512);
        avx2.map(Self::Avx2).into_iter().chain(avx512.map(Self::Avx512))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avx2(_) => "avx2",
            Self::Avx512(_) => "avx512",
        }
    }

    pub fn avx2(self) -> Avx2 {
        match self {
            Self::Avx2(avx2) | Self::Avx512(Avx512(avx2)) => avx2,
        }
    }
}
