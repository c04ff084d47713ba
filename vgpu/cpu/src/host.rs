//! What the engine needs to know about the host's processor.

/// Proof that the host has AVX2 and the extensions that came with it.
#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let vector = has!("avx2") && has!("fma") && has!("f16c");
            let scalar = has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
            (vector && scalar).then_some(Self(()))
        }
        #[cfg(not(target_arch = "x86_64"))]
        None
    }
}
