# shellcheck shell=bash
# Unpacking Debian packages into a folder, without root. Sourced by the sysroot scripts.

# shellcheck source=scripts/lib/stub.sh
source "$(dirname "${BASH_SOURCE[0]}")/stub.sh"

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Writes stdin to the executable file $1, which appears whole or not at all.
put() {
  cat >"$1.new"
  chmod +x "$1.new"
  mv "$1.new" "$1"
}

# is_plain PATH: whether hipcc could live there.
is_plain() {
  [[ $1 =~ ^[A-Za-z0-9_./+-]+$ ]]
}

# plain_path DIR: prints DIR as an absolute path.
plain_path() {
  local path
  path=$(realpath -m "$1")
  is_plain "$path" || die "$path must be a plain path, because hipcc passes it to a shell"
  echo "$path"
}

# Shows each line of stdin on stderr. On a terminal, each takes the place of the last.
show_progress() {
  local line
  if [[ -t 2 && ${TERM:-dumb} != dumb ]]; then
    while read -r line; do printf '\e[K%.79s\r' "$line"; done
    printf '\e[K'
  else
    cat
  fi >&2
}

# unpack DIR SUITE PACKAGE...: unpacks the packages and all that they depend on into DIR/root, and
# lists them in DIR/packages.txt. apt runs on a private state, and checks the signature and every
# hash. DIR stays locked until the script ends. A rerun keeps the package lists of the first.
unpack() {
  local dir=$1 suite=$2
  shift 2
  local state=$dir/apt source archive package count=0 fresh=()
  local keyring=${ROCM_KEYRING:-/usr/share/keyrings/debian-archive-keyring.gpg}
  local mirror=${ROCM_MIRROR:-}
  command -v apt-get >/dev/null || die "this needs apt; elsewhere, install ROCm and set WAVEHOST_ROCM"
  # shellcheck disable=SC2016 # $(REPO_URI) is for apt to expand.
  [ -n "$mirror" ] || mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | sed -n '\#/debian/$#{p;q}')
  [ -n "$mirror" ] || die "apt knows no Debian mirror; set ROCM_MIRROR"
  [ -r "$keyring" ] || die "no keyring at $keyring; install debian-archive-keyring or set ROCM_KEYRING"

  mkdir -p "$state"/{lists/partial,archives/partial,done} "$dir/root"
  exec 9>"$state/script.lock"
  flock 9
  [ ! -s "$state/done/update" ] || [ "$(cat "$state/done/update")" = "$suite" ] || die "$dir holds another suite"
  for source in ${suite/experimental/sid experimental}; do
    echo "deb [signed-by=$keyring] $mirror $source main"
  done >"$state/sources.list"

  local options=(-oDir::Etc::SourceList="$state/sources.list" -oDir::Etc::SourceParts=/dev/null
    -oDir::State="$state" -oDir::State::Lists="$state/lists" -oDir::State::status=/dev/null
    -oDir::Cache="$state" -oDebug::NoLocking=1 -oAcquire::Retries=3)
  if [ ! -s "$state/done/update" ]; then
    echo "Reading the list of Debian's $suite packages" >&2
    apt-get -qq "${options[@]}" update --error-on=any
    echo "$suite" >"$state/done/update"
  fi
  for package; do
    [[ $(apt-cache "${options[@]}" show "$package" 2>/dev/null) ]] ||
      die "Debian's $suite has no $package; another ROCM_SUITE, such as sid, may have it"
  done
  LC_ALL=C apt-get -q "${options[@]}" install -y --download-only --no-install-recommends -t "$suite" "$@" |
    sed -unE 's/^Get:[0-9]+ [^ ]+ [^ ]+ [^ ]+ ([^ ]+) .* \[(.*)\]$/Downloading \1 (\2)/p' | show_progress ||
    die "the download failed; if Debian has since replaced those packages, delete $dir and start again"
  for archive in "$state"/archives/*.deb; do
    [ -e "$state/done/${archive##*/}" ] || fresh+=("$archive")
  done
  for archive in "${fresh[@]}"; do
    echo "Unpacking $((++count)) of ${#fresh[@]}: $(dpkg-deb --field "$archive" Package)"
    dpkg-deb -x "$archive" "$dir/root"
    touch "$state/done/${archive##*/}"
  done | show_progress
  (cd "$state/archives" && ls -- *.deb) >"$dir/packages.txt"
}

# write_in_sysroot DIR LIBRARIES: DIR/bin/in-sysroot runs a program on the sysroot's dynamic loader
# and the colon-separated folders LIBRARIES, which yield to LD_LIBRARY_PATH.
write_in_sysroot() {
  local loader
  loader=$(find "$1/root" -type f -name ld-linux-x86-64.so.2 -print -quit)
  put "$1/bin/in-sysroot" <<EOF
#!/bin/sh
program=\${1:?usage: in-sysroot PROGRAM [ARGUMENT...]}
shift
case \$program in */*) ;; *) program=$1/root/usr/bin/\$program ;; esac
exec $loader --library-path "\${LD_LIBRARY_PATH:+\$LD_LIBRARY_PATH:}$2" "\$program" "\$@"
EOF
}

# write_linker FILE LOADER LIBRARIES NAME...: FILE stands in for the linker of its name. The libraries NAME
# need the C library in LIBRARIES, which may be newer than the host's. So it gives that, and its LOADER,
# to a program that links one of them or links a library that does. Other programs are left alone.
write_linker() {
  local name patterns=()
  for name in "${@:4}"; do
    patterns+=("-l$name" "*/lib$name.so*")
  done
  put "$1" <<EOF
#!/bin/sh
PATH=${1%/*/*}/bin:\$PATH IFS=: last= folders=
is_ours() { [ -f "\$1" ] && objdump -p "\$1" 2>/dev/null | grep -q "RPATH.*$3"; }
finds_ours() { for folder in \$folders; do is_ours "\$folder/lib\$1.so" && return; done; false; }
for argument; do
  case \$last in -[lL]) argument=\$last\$argument ;; esac
  last=\$argument
  case \$argument in
  $(IFS='|' && echo "${patterns[*]}")) ;;
  -L/lib* | -L/usr/lib*) continue ;;
  -L?*) folders=\$folders:\${argument#-L} && continue ;;
  -l?*) finds_ours "\${argument#-l}" || continue ;;
  *.so | *.so.*) is_ours "\$argument" || continue ;;
  *) continue ;;
  esac
  exec ${1##*/} -rpath $3 "\$@" --dynamic-linker $2 --disable-new-dtags --allow-shlib-undefined
done
exec ${1##*/} "\$@"
EOF
}

# rehome DIR FILE OPTION...: edits an ELF file with patchelf, unless it already names the sysroot.
rehome() {
  local dir=$1 file
  file=$(realpath "$2")
  shift 2
  ! grep -qF "$dir/root" "$file" || return 0
  "$dir/bin/in-sysroot" patchelf "$@" --output "$file.new" "$file"
  chmod --reference="$file" "$file.new"
  mv "$file.new" "$file"
}
