//! The slack that follows a large buffer serves a program, and hides nothing from the checker.

use crate::{Judged, hipcc, wavehost};

#[test]
fn a_read_past_a_large_buffer_runs_and_is_found() {
    let program = hipcc("cli/tests/cli/overread.hip", "overread", &["--offload-arch=gfx1100"]);
    let finding = ["out-of-bounds: read", "4096 bytes past the end of the live 3145728-byte"];
    for source in [None, Some("pool")] {
        wavehost(&["run", "--gpu", "gfx1100"]).arg(&program).args(source).exits_with(0, &[]);
        wavehost(&["check", "--gpu", "gfx1100"]).arg(&program).args(source).exits_with(1, &finding);
    }
}
