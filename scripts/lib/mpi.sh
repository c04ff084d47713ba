# shellcheck shell=bash
# Debian's MPICH and UCX, from a sysroot that has mpich, libmpich-dev and iproute2. Source debian.sh first.

# prepare_mpi SYSROOT: afterwards SYSROOT/bin has mpiexec, and mpicc for C programs that use HIP or RCCL.
# Their programs run through SYSROOT/bin/in-sysroot.
prepare_mpi() {
  local tools=$1/root/usr/bin libraries=$1/root/usr/lib/x86_64-linux-gnu tool library
  # The launcher starts its proxy itself, so both must name the sysroot's loader.
  for tool in mpiexec.hydra hydra_pmi_proxy; do
    rehome "$1" "$tools/$tool" --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$libraries"
  done
  put "$1/bin/mpiexec" <<END
#!/bin/sh
export UCX_MODULE_DIR=$libraries/ucx
exec $tools/mpiexec.hydra -launcher fork -hosts 127.0.0.1 -iface lo "\$@"
END
  mkdir -p "$1/stubs"
  for library in libmpich.so librccl.so; do
    [ ! -e "$libraries/$library" ] || write_stub "$libraries/$library" "$1/stubs/$library"
  done
  put "$1/bin/mpicc" <<END
#!/bin/sh
exec cc -D__HIP_PLATFORM_AMD__ -I$1/include -I$libraries/mpich/include "\$@" -L$1/stubs -L$1/lib -lmpich -lamdhip64
END
}

# on_loopback SYSROOT COMMAND...: runs it for up to ten minutes, in a network namespace that has only
# a loopback device. That needs root or user namespaces.
on_loopback() {
  # shellcheck disable=SC2016 # The inner shell expands these.
  timeout 600 unshare --map-root-user --net sh -c '"$0" ip link set lo up && exec "$@"' "$1/bin/in-sysroot" "${@:2}"
}
