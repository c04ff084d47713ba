//! Where to get the libraries of AMD's that we do not replace.

/// The advice for a compiler library, such as `libhiprtc.so.6`.
pub fn how_to_install(soname: &str) -> Option<String> {
    let (name, major) = soname.split_once(".so.")?;
    let (debian, major_in_conda) = match name {
        "libhiprtc" => (name, "6"),
        "libamd_comgr" => ("libamd-comgr", "2"),
        _ => return None,
    };
    let otherwise = match major == major_in_conda {
        true => "run `conda install -c conda-forge hip-runtime-amd`",
        false => "install AMD's package hip-runtime-amd",
    };
    Some(format!(
        "On Debian, run `sudo apt install {debian}{major}`. Elsewhere, {otherwise}, and put its \
         `lib` folder in LD_LIBRARY_PATH."
    ))
}
