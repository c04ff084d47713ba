# shellcheck shell=bash
# The layout of an installation. Sourced by install, package and stage-wheel, from the checkout's root.

# build PROFILE: builds Wavehost, and prints the folder that Cargo put it in.
build() {
  cargo build --locked --profile "$1" >&2 || return
  realpath "${CARGO_TARGET_DIR:-target}/${1/#dev/debug}"
}

# link_against_glibc VERSION: makes the builds that follow run on that glibc. They get their own folder.
link_against_glibc() {
  CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}/glibc-$1")
  local tools=$CARGO_TARGET_DIR/tools
  local sysroot=$tools/x86_64-conda-linux-gnu/sysroot
  [ -d "$sysroot" ] || micromamba create --yes --quiet --prefix "$tools" --channel conda-forge "sysroot_linux-64=$1" >&2
  # Without -B, Debian's compiler prefers its own start files and libraries to the sysroot's. Its
  # libgcc_s needs a newer glibc, but a machine with an older one has its own.
  printf '#!/bin/bash\nexec cc %q %q -Wl,--allow-shlib-undefined "$@"\n' "--sysroot=$sysroot" "-B$sysroot/usr/lib64" |
    install -m 755 /dev/stdin "$tools/cc"
  export CARGO_TARGET_DIR CC=$tools/cc CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$tools/cc
}

# version BUILT
version() {
  "$1/wavehost" --version | cut -d' ' -f2
}

# needed_glibc PREFIX: the oldest glibc that an installation runs on.
needed_glibc() {
  objdump -T "$1"/bin/* "$1"/lib/wavehost/*.so | grep -v '  w  ' | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -1
}

# write FILE: from stdin.
write() {
  install -D -m 644 /dev/stdin "$1"
}

# pkg_config NAME LIBRARY VERSION
pkg_config() {
  cat <<EOF
prefix=\${pcfiledir}/../..
libdir=\${prefix}/lib/wavehost

Name: $1
Description: Wavehost's lib$2
Version: $3
Cflags: -I\${prefix}/include/wavehost
Libs: -L\${libdir} -Wl,-rpath,\${libdir} -l$2
EOF
}

# stage_rocm_path DIR: for packages that look for the runtime under ROCM_PATH.
stage_rocm_path() {
  local name
  mkdir -p "$1/lib"
  for name in libamdhip64.so{,.5,.6,.7} libhsa-runtime64.so{,.1}; do
    ln -sf "../../$name" "$1/lib/"
  done
  ln -sfn ../../../include/wavehost "$1/include"
  # The newest ROCm whose calls Wavehost has.
  echo 10.3.0 | write "$1/.info/version"
}

# stage BUILT PREFIX: installs the build in BUILT. Libraries and headers get folders of their own,
# which no compiler or loader searches, so that they hide nothing of ROCm's. Nothing names PREFIX.
stage() {
  local built=$1 prefix=$2 version file
  version=$(version "$built")
  umask 022
  install -D -s "$built/wavehost" "$prefix/bin/wavehost"
  install -D -s -m 644 -t "$prefix/lib/wavehost" \
    "$built"/{libamdhip64,libhsa_runtime64,libwavehost_{preload,redirect,tracer}}.so
  cp -Pf "$built"/{libamdhip64.so.*,libhsa-runtime64.so*} "$prefix/lib/wavehost/"

  for file in $(cd include && find . -name '*.h'); do
    write "$prefix/include/wavehost/$file" <"include/$file"
  done
  stage_rocm_path "$prefix/lib/wavehost/rocm"
  install -D -m 644 -t "$prefix/lib/cmake/Wavehost" cmake/*.cmake
  sed "s/@VERSION@/$version/" cmake/WavehostConfigVersion.cmake.in |
    write "$prefix/lib/cmake/Wavehost/WavehostConfigVersion.cmake"
  pkg_config wavehost amdhip64 "$version" | write "$prefix/lib/pkgconfig/wavehost.pc"
  pkg_config wavehost-hsa hsa-runtime64 "$version" | write "$prefix/lib/pkgconfig/wavehost-hsa.pc"

  "$built/wavehost" manual | gzip -9n | write "$prefix/share/man/man1/wavehost.1.gz"
  "$built/wavehost" completions bash | write "$prefix/share/bash-completion/completions/wavehost"
  "$built/wavehost" completions zsh | write "$prefix/share/zsh/site-functions/_wavehost"
  "$built/wavehost" completions fish | write "$prefix/share/fish/vendor_completions.d/wavehost.fish"
  install -D -m 644 -t "$prefix/share/doc/wavehost" README.md CHANGELOG.md LICENSE-*
  cp -R docs examples "$prefix/share/doc/wavehost/"
}
