# shellcheck shell=bash

# write_stub LIBRARY STUB [OPTION...]: a library to link against, with LIBRARY's SONAME and symbol
# versions but none of its dependencies, which may need a newer glibc than the host's linker has.
# Its symbols have the value 0, for which the dynamic loader passes over them.
write_stub() {
  local soname text=0x400000
  soname=$(objdump -p "$1" | awk '/SONAME/ { print $2 }')
  nm -D --defined-only "$1" | awk -v map="$2.map" -v text=$text '
    BEGIN { print "ret" }
    $2 ~ /^[TW]$/ {
      parts = split($3, symbol, /@+/)
      printf ".globl %s\n.type %s,@function\n%s = .text - %s\n", symbol[1], symbol[1], symbol[1], text
      if (parts > 1) nodes[symbol[2]] = nodes[symbol[2]] symbol[1] ";"
    }
    END {
      for (node in nodes) { print node " { global: " nodes[node] " };" > map; versioned = 1 }
      if (!versioned) print "{ global: *; };" > map
    }' >"$2.s"
  gcc -shared -nostdlib -Wa,--noexecstack "$2.s" -o "$2" -Wl,-Ttext=$text \
    "-Wl,--version-script=$2.map,-soname,$soname" "${@:3}"
  rm "$2.s" "$2.map"
}
