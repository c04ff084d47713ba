name: Set up Wavehost
description: Installs the wavehost command and a ROCm toolchain, to run HIP tests on a virtual AMD GPU.

inputs:
  libraries:
    description: ROCm libraries to add to the toolchain, such as "rocthrust rocblas".
    default: ''
  profile:
    description: The Cargo profile that Wavehost is built with.
    default: release

outputs:
  rocm:
    description: The toolchain's prefix. Later steps also have it as $ROCM.
    value: ${{ steps.setup.outputs.rocm }}

runs:
  using: composite
  steps:
    - id: setup
      shell: bash
      env:
        LIBRARIES: ${{ inputs.libraries }}
        PROFILE: ${{ inputs.profile }}
      run: |
        rocm=$("$GITHUB_ACTION_PATH/scripts/toolchain" "$LIBRARIES")
        "$GITHUB_ACTION_PATH/scripts/install" --prefix "$RUNNER_TEMP/wavehost" --profile "$PROFILE"
        echo "$RUNNER_TEMP/wavehost/bin" >>"$GITHUB_PATH"
        echo "rocm=$rocm" >>"$GITHUB_OUTPUT"
        {
          echo "ROCM=$rocm"
          echo "CMAKE_PREFIX_PATH=$rocm${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
          # CMake finds the compiler of an installed ROCm by itself.
          [ ! -e "$rocm/packages.txt" ] || echo "HIPCXX=$rocm/bin/clang++"
        } >>"$GITHUB_ENV"
