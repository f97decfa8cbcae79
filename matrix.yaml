# yaml-language-server: $schema=matrix.schema.json
# docs/maintain/matrix.md describes each key.
schema: 1
upstream: https://github.com/ggml-org/llama.cpp
suffix: mtp-fixed
default_pin: "1.0"

pins:
  "1.0":
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    version: 1.0.0-dev
    revision: 3
    build_number: 12651
    series: "1.0"
    stock_fails: [RAM-cache return, slot reuse, slot copy]
    source_package:
      name: llama-cpp-python
      version: 0.3.38
      sha256: 0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f
    web_ui: { sources: ui, app: ui/apps/chat }
    tests:
      - program: test-llama-archs
        args: &generate-models
          - --arch
          - ^(qwen35|qwen35moe|qwen3next|glm4moe|deepseek2|mimo2|gemma4)$
          - --seed
          - "1"
          - --out
          - "{scratch}"
      - program: test-llama-context
        args: [--models, "{scratch}"]
        expect: "qwen35-dense.gguf .*OK" # its closing summary is not always flushed
      - &test-mtp-checkpoint
        program: test-mtp-checkpoint
        args: ["{model}"]
        expect: "[1-9][0-9]* passed, 0 failed"
        needs_patches: true

  "0.5":
    commit: 0c1e57098bba43ac29e6e3b677cdceebdd22334f
    version: 0.5.0-dev
    revision: 3
    series: "0.5"
    stock_fails: [branch, exact repeat, slot file, RAM-cache return, slot reuse, slot copy]
    source_package:
      name: llama-cpp-python
      version: 0.3.36
      sha256: 832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e
    web_ui: &web-ui-in-tools { sources: tools/ui, app: tools/ui }
    tests: &tests-of-0-5
      # Unpatched, this commit's generator finds no backend in a build with plugins.
      # On Windows it has none, and so no models for the next test.
      - { program: test-llama-archs, args: *generate-models, needs_patches: true, not_on: [win-x64] }
      - program: test-recurrent-state-rollback
        not_on: [win-x64]
        args: [--models, "{scratch}"]
        expect: "qwen35-dense.gguf .*PASS"
        needs_patches: true
      - *test-mtp-checkpoint

  # The commit on which the fix was first described. Only upstream's git has it.
  reference:
    commit: 2ca15f5404760548c39e7b92bd43116a09414a1a
    version: 0.5.0-dev
    revision: 3
    series: "0.5"
    checked: false
    web_ui: *web-ui-in-tools
    tests: *tests-of-0-5

series:
  "1.0":
    folder: patches/1.0
    mutants: patches/mutants.yaml
    touches: &core-folders [common, src, tests, tools] # not ggml, so no patch rebuilds a plugin
  "0.5": { folder: patches/0.5, mutants: patches/mutants.yaml, touches: *core-folders }

toolchains:
  gcc:
    kind: conda
    packages: [cmake=4, ninja, ccache, openssl=3, patchelf]
    platforms: &gcc-14
      linux-x64: [gxx_linux-64=14, sysroot_linux-64=2.28]
      linux-arm64: [gxx_linux-aarch64=14, sysroot_linux-aarch64=2.28]
    probes: &gcc-probes
      - &ask-gcc ["{triplet}-g++", --version]
      - ["{triplet}-ld", --version]
      - &ask-cmake [cmake, --version]
      - [ninja, --version]
    bundle: [libstdc++.so.6, libgcc_s.so.1, libgomp.so.1, libssl.so.3, libcrypto.so.3]
    ships: &gcc-runtime [libstdcxx, libgcc, libgomp, openssl]
    licences: &gcc-licences
      openssl.txt: openssl/LICENSE.txt
      gcc-runtime-exception.txt: libgcc/gcc-libs/RUNTIME.LIBRARY.EXCEPTION
      gcc-runtime-GPL-3.0.txt: ccache/GPL-3.0.txt # GCC's own packages lack the text
  gcc-for-arm64:
    kind: conda
    cross: { platform: linux-arm64, libraries: libraries-for-arm64 }
    packages: [cmake=4, ninja, ccache, patchelf]
    platforms:
      linux-x64: [gxx_linux-aarch64=14, sysroot_linux-aarch64=2.28, sysroot_linux-64=2.28]
    probes: *gcc-probes
    bundle:
      - target/lib/libstdc++.so.6
      - target/lib/libgcc_s.so.1
      - target/lib/libgomp.so.1
      - target/lib/libssl.so.3
      - target/lib/libcrypto.so.3
    ships: *gcc-runtime
    licences: *gcc-licences
  libraries-for-arm64:
    kind: conda
    packages: [openssl=3, libgomp, libstdcxx, libgcc]
    platforms: { linux-arm64: [] }
  node:
    kind: conda
    packages: [nodejs=24]
    platforms: { linux-x64: [], linux-arm64: [] }
    probes:
      - [node, --version]
      - [npm, --version]

  vulkan:
    kind: conda
    packages: [cmake=4, ninja, ccache, libvulkan-headers, libvulkan-loader, spirv-headers]
    platforms: *gcc-14
    beside: glslc
    env: { CC: "{triplet}-gcc", CXX: "{triplet}-g++" } # the shader generator is a project of its own
    probes: [*ask-gcc, *ask-cmake, [glslc, --version]]
    licences: &vulkan-licences
      vulkan-headers.txt: libvulkan-headers/LICENSES/Apache-2.0.txt
      spirv-headers.txt: spirv-headers/LICENSE
    ships: [libvulkan-headers, spirv-headers]
    runtime:
      name: Vulkan
      version: "1.2"
      libraries: { libvulkan.so.1: vk }
      container:
        image: debian:13-slim
        # NVIDIA's driver, which its container toolkit brings in, does not load without the GL ones.
        packages: [libvulkan1, mesa-vulkan-drivers, libglvnd0, libgl1, libglx0, libegl1, libgles2]
        env: { NVIDIA_DRIVER_CAPABILITIES: "graphics,compute,utility" }
        options: --device /dev/dri --group-add "$(stat -c %g /dev/dri/renderD128)"
        compose: { devices: [/dev/dri] }
        hint: That is for AMD and Intel. For NVIDIA, hand over the GPU as for CUDA, with --gpus all.
  glslc:
    kind: conda
    packages: [shaderc=2025.5, spirv-tools=2026.4] # shaderc 2026.3 fails on one shader
    platforms: { linux-x64: [], linux-arm64: [] }

  cuda-12.4:
    kind: conda
    packages: &cuda-packages
      - cmake=4
      - ninja
      - ccache
      - cuda-nvcc
      - cuda-cudart-dev
      - cuda-driver-dev
      - cuda-nvml-dev
      - libcublas-dev
    platforms:
      linux-x64: [cuda-version=12.4, gxx_linux-64=12, sysroot_linux-64=2.28]
    probes: &cuda-probes [*ask-gcc, *ask-cmake]
    ships: &cuda-libraries [cuda-cudart, libcublas]
    work_gib: 6
    runtime:
      name: CUDA
      version: "12.4"
      least_driver: 525.60.13
      libraries:
        libcuda.so.1: cu
        libcudart.so.12: cuda
        libcublas.so.12: cublas
        libcublasLt.so.12: cublasLt
        libgcc_s.so.1: _Unwind # cuBLAS names the host's
      companion:
        prefix: cudart
        libraries: [libcudart.so.12, libcublas.so.12, libcublasLt.so.12]
        licences: &nvidia-licences
          nvidia-cuda-runtime.txt: cuda-cudart/LICENSE
          nvidia-cublas.txt: libcublas/LICENSE
      container: &nvidia-container
        env:
          NVIDIA_DRIVER_CAPABILITIES: compute,utility
          NVIDIA_VISIBLE_DEVICES: all # for `runtime: nvidia`, as NVIDIA's own images have it
          LD_LIBRARY_PATH: /usr/local/nvidia/lib64:/usr/local/nvidia/lib # some clusters' driver
        options: --gpus all
        compose:
          deploy:
            resources:
              reservations:
                devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
        driver_libraries: [libcuda.so.1]
  cuda-13:
    kind: conda
    packages: *cuda-packages
    platforms:
      # The nvcc of 13.2 miscompiles for 100 and later.
      linux-x64: [cuda-version=13.1, gxx_linux-64=14, sysroot_linux-64=2.28]
    probes: *cuda-probes
    ships: *cuda-libraries
    work_gib: 6
    runtime:
      name: CUDA
      version: "13.1"
      least_driver: 580.65.06
      libraries:
        libcuda.so.1: cu
        libcudart.so.13: cuda
        libcublas.so.13: cublas
        libcublasLt.so.13: cublasLt
        libgcc_s.so.1: _Unwind
        libstdc++.so.6: _Z # the runtime names the host's
      companion:
        prefix: cudart
        libraries: [libcudart.so.13, libcublas.so.13, libcublasLt.so.13]
        licences: *nvidia-licences
      container: *nvidia-container

  rocm:
    kind: image
    image: rocm/dev-ubuntu-24.04:7.2.4-complete
    vendor_image: true
    work_gib: 6
    packages: [cmake, ninja-build, ccache, g++, patchelf, python3]
    platforms: { linux-x64: [] }
    env: { HIPCXX: /opt/rocm/llvm/bin/clang++, ROCM_PATH: /opt/rocm, HIP_PATH: /opt/rocm }
    probes: [[g++, --version], *ask-cmake, [/opt/rocm/bin/hipconfig, --version]]
    runtime:
      name: ROCm
      version: "7.2"
      glibc: "2.39"
      libraries: &rocm-libraries
        { libamdhip64.so.7: hip, libhipblas.so.3: hipblas, librocblas.so.5: rocblas }
      blas_kernels: /opt/rocm/lib/rocblas/library
      companion:
        prefix: rocm
        folder: /opt/rocm/lib
        # HIP opens the last one by its name, so the loader does not list it.
        libraries: &rocm-runtime [libamdhip64.so.7, libhipblas.so.3, librocblas.so.5, libamd_comgr.so.3]
        kernels: [rocblas/library, hipblaslt/library]
        families: &rocm-families
          gfx110X: [gfx1100, gfx1101, gfx1102]
          gfx120X: [gfx1200, gfx1201]
        # It is 630 MB in Debian, and only these solvers of hipBLAS call it.
        unused: &rocsolver { librocsolver.so.0: "^hipblas.(gels|geqrf|getr)" }
      container:
        image: debian:13-slim
        options: &amd-options --device /dev/kfd --device /dev/dri --group-add "$(stat -c %g /dev/kfd)"
        compose: &amd-devices { devices: [/dev/kfd, /dev/dri] }
  debian:
    kind: image
    image: debian:sid-slim
    work_gib: 6
    packages:
      - cmake
      - ninja-build
      - ccache
      - g++
      - patchelf
      - python3
      - hipcc/experimental
      - libamdhip64-dev/experimental
      - libhipblas-dev/experimental
      - librocblas-dev/experimental
    platforms: { linux-x64: [] }
    env: { HIPCXX: clang++-22 }
    probes: [[g++, --version], *ask-cmake, [clang++-22, --version], [hipconfig, --version]]
    runtime:
      name: ROCm
      version: "7.2"
      glibc: "2.43"
      libraries: *rocm-libraries
      blas_kernels: /usr/lib/*/rocblas
      companion:
        prefix: rocm
        folder: /usr/lib/x86_64-linux-gnu
        libraries: *rocm-runtime
        kernels: [rocblas]
        families: *rocm-families
        unused: *rocsolver
      container: { image: debian:forky-slim, options: *amd-options, compose: *amd-devices }

  xcode:
    kind: host
    packages: [clang, cmake, ninja, ccache, node, npm]
    platforms: { macos-arm64: [] }
    probes: [[clang, --version], *ask-cmake, [node, --version]]
    libraries: openssl-for-macos # Homebrew's is built for the builder's own macOS
    bundle: [target/lib/libssl.3.dylib, target/lib/libcrypto.3.dylib]
    ships: [openssl]
    licences: { openssl.txt: openssl/LICENSE.txt }
  openssl-for-macos:
    kind: conda
    packages: [openssl=3]
    platforms: { macos-arm64: [] }

  mingw:
    kind: conda
    cross: { platform: win-x64, libraries: openssl-for-windows }
    packages: [cmake=4, ninja, ccache]
    platforms: &mingw-14
      linux-x64: [gxx_win-64=14, gcc_win-64=14, sysroot_linux-64=2.28]
    probes: [*ask-gcc, ["{triplet}-ld", --version], *ask-cmake, [ninja, --version]]
    bundle:
      - x86_64-w64-mingw32/lib/libstdc++-6.dll
      - x86_64-w64-mingw32/lib/libgcc_s_seh-1.dll
      - target/Library/bin/libssl-3-x64.dll
      - target/Library/bin/libcrypto-3-x64.dll
      - target/Library/bin/vcruntime140.dll # OpenSSL needs it, and Windows comes without
    ships: [gxx_impl_win-64, gcc_impl_win-64, mingw-w64-ucrt-x86_64-crt-git, openssl, vc14_runtime]
    licences:
      openssl.txt: openssl/LICENSE.txt
      gcc-runtime-exception.txt: libgcc/gcc-libs/RUNTIME.LIBRARY.EXCEPTION
      gcc-runtime-GPL-3.0.txt: ccache/GPL-3.0.txt
      mingw-w64.txt: mingw-w64-ucrt-x86_64-headers-git/COPYING.MinGW-w64/COPYING.MinGW-w64.txt
      microsoft-vc-runtime.txt: vc14_runtime/LICENSE.TXT
  openssl-for-windows:
    kind: conda
    packages: [openssl=3]
    platforms: { win-x64: [] }
  mingw-vulkan:
    kind: conda
    cross: { platform: win-x64 }
    packages: [cmake=4, ninja, ccache, libvulkan-headers, spirv-headers]
    platforms: *mingw-14
    beside: glslc
    probes: [*ask-gcc, *ask-cmake, [glslc, --version]]
    licences: *vulkan-licences
    ships: [libvulkan-headers, spirv-headers]
    runtime: { name: Vulkan, version: "1.2", libraries: { vulkan-1.dll: vk } }

  # Both need a developer prompt of Visual Studio 2022. docs/maintain/variants.md lists the variables.
  msvc:
    kind: host
    packages: [cl, cmake, ninja, node, npm]
    platforms: { win-x64: [] }
    probes: [[cl], *ask-cmake, [node, --version]]
    bundle:
      - $VCToolsRedistDir/x64/Microsoft.VC143.CRT/msvcp140.dll
      - $VCToolsRedistDir/x64/Microsoft.VC143.CRT/vcruntime140.dll
      - $VCToolsRedistDir/x64/Microsoft.VC143.CRT/vcruntime140_1.dll
    licences: { openssl.txt: $OPENSSL_ROOT_DIR/share/openssl/copyright }
  msvc-cuda-12.4:
    kind: host
    packages: [cl, cmake, ninja, nvcc]
    platforms: { win-x64: [] }
    probes: [[cl], *ask-cmake, [nvcc, --version]]
    work_gib: 6
    runtime:
      name: CUDA
      version: "12.4"
      least_driver: "528.33"
      libraries:
        { nvcuda.dll: cu, cudart64_12.dll: cuda, cublas64_12.dll: cublas, cublasLt64_12.dll: cublasLt }
      companion:
        prefix: cudart
        libraries:
          - $CUDA_PATH/bin/cudart64_12.dll
          - $CUDA_PATH/bin/cublas64_12.dll
          - $CUDA_PATH/bin/cublasLt64_12.dll
        licences: { nvidia-cuda.txt: $CUDA_PATH/LICENSE }
      system_libraries:
        - api-ms-win-core-console-l1-1-0.dll
        - api-ms-win-core-debug-l1-1-0.dll
        - api-ms-win-core-errorhandling-l1-1-0.dll
        - api-ms-win-core-file-l1-1-0.dll
        - api-ms-win-core-handle-l1-1-0.dll
        - api-ms-win-core-heap-l1-1-0.dll
        - api-ms-win-core-interlocked-l1-1-0.dll
        - api-ms-win-core-libraryloader-l1-2-0.dll
        - api-ms-win-core-localization-l1-2-0.dll
        - api-ms-win-core-processenvironment-l1-1-0.dll
        - api-ms-win-core-processthreads-l1-1-0.dll
        - api-ms-win-core-processthreads-l1-1-1.dll
        - api-ms-win-core-profile-l1-1-0.dll
        - api-ms-win-core-rtlsupport-l1-1-0.dll
        - api-ms-win-core-string-l1-1-0.dll
        - api-ms-win-core-synch-l1-1-0.dll
        - api-ms-win-core-sysinfo-l1-1-0.dll
        - api-ms-win-security-systemfunctions-l1-1-0.dll

  # The Python inside the client. A distribution's own would need that distribution's glibc.
  python:
    kind: conda
    packages: [python=3.13, libstdcxx, binutils]
    platforms: { linux-x64: [], linux-arm64: [] }

  # The tests run mtpfarm on it, under Wine. No archive uses it.
  python-for-windows:
    kind: conda
    packages: [python=3.13, pip]
    platforms: { win-x64: [] }

  # It pushes container images.
  crane:
    kind: conda
    packages: [crane]
    platforms: { linux-x64: [] }

  # For `lint` and the tests. No archive uses it.
  development:
    kind: conda
    packages: [act=0.2.87, actionlint, powershell, seaweedfs, shellcheck]
    platforms: { linux-x64: [] }

  # The software device of the release workflow and `test --full`. Debian 12's own is too old to be sound.
  lavapipe:
    kind: conda
    packages: [mesa-lavapipe]
    platforms: { linux-x64: [] }

base_image: debian:12-slim

client: { toolchain: python, glibc: "2.28", macos: "13.3", most_mb: 50 }

images:
  packages: [ca-certificates, curl, ffmpeg] # as upstream's images have them
  base_revision: 1
  toolchain: crane

web_ui:
  toolchain: node

core:
  toolchain: gcc
  cmake:
    GGML_CPU: "OFF"
    GGML_RPC: "ON"
    GGML_RPC_RDMA: "OFF"
    LLAMA_OPENSSL: "ON"
    LLAMA_BUILD_EXAMPLES: "OFF"
    LLAMA_BUILD_TOOLS: "ON"
    LLAMA_BUILD_SERVER: "ON"
    MTPFARM_PRECOMPILE: &core-headers >-
      algorithm array chrono cmath filesystem fstream functional map memory mutex optional
      regex set sstream string thread unordered_map unordered_set vector

plugins:
  cpu:
    toolchain: gcc
    cmake:
      GGML_CPU_ALL_VARIANTS: "ON"
      MTPFARM_PRECOMPILE: &kernel-headers stdlib.h math.h immintrin.h algorithm array vector
    target: ggml
    files: libggml-cpu*
    minimal_target: { linux-x64: ggml-cpu-haswell, linux-arm64: ggml-cpu-armv8.0_1 }
  vulkan:
    toolchain: vulkan
    cmake: { GGML_CPU: "OFF", GGML_VULKAN: "ON" }
    target: ggml-vulkan
    files: libggml-vulkan.so
    shards: 2
  cuda-12.4:
    toolchain: cuda-12.4
    cmake: &cuda-flags { GGML_CPU: "OFF", GGML_CUDA: "ON", GGML_CUDA_NCCL: "OFF" }
    target: ggml-cuda
    files: libggml-cuda.so
    shards: 4
  cuda-13:
    { toolchain: cuda-13, cmake: *cuda-flags, target: ggml-cuda, files: libggml-cuda.so, shards: 5 }
  rocm:
    toolchain: rocm
    other_toolchains: [debian]
    cmake: { GGML_CPU: "OFF", GGML_HIP: "ON" }
    target: ggml-hip
    files: libggml-hip.so
    shards: 5
  mingw-cpu:
    toolchain: mingw
    # Windows has no fast OpenMP for GCC, and ggml has threads of its own.
    cmake: { GGML_CPU_ALL_VARIANTS: "ON", GGML_OPENMP: "OFF", MTPFARM_PRECOMPILE: *kernel-headers }
    target: ggml
    files: ggml-cpu*.dll
    minimal_target: { win-x64: ggml-cpu-haswell }
  mingw-vulkan:
    toolchain: mingw-vulkan
    cmake: { GGML_CPU: "OFF", GGML_OPENMP: "OFF", GGML_VULKAN: "ON" }
    target: ggml-vulkan
    files: ggml-vulkan.dll
  msvc-cpu:
    toolchain: msvc
    cmake: { GGML_CPU_ALL_VARIANTS: "ON", GGML_OPENMP: "OFF" }
    target: ggml
    files: ggml-cpu*.dll
    minimal_target: { win-x64: ggml-cpu-haswell }
  msvc-cuda-12.4:
    toolchain: msvc-cuda-12.4
    cmake:
      GGML_CPU: "OFF"
      GGML_CUDA: "ON"
      GGML_CUDA_NCCL: "OFF"
      CMAKE_CUDA_FLAGS: --use-local-env # or nvcc sets up Visual Studio again, which fails in its prompt
    target: ggml-cuda
    files: ggml-cuda.dll

variants:
  cpu:
    plugins: [cpu]
    image: server
    platforms:
      linux-x64: { name: ubuntu-x64, release: required, level: hardware }
      linux-arm64:
        name: ubuntu-arm64
        built_on: linux-x64
        cross_toolchains: { gcc: gcc-for-arm64 }
        release: optional
        level: hardware
    limits:
      glibc: "2.28"
      oldest_image: &bullseye debian:11-slim
      # Every Linux variant has this core, so one of them checks it.
      ca_bundles:
        - /etc/ssl/certs/ca-certificates.crt # Debian, Ubuntu, Arch, distroless
        - /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem # Fedora, Red Hat
        - /etc/pki/tls/certs/ca-bundle.crt # Amazon Linux
        - /etc/ssl/ca-bundle.pem # SUSE
        - /etc/ssl/cert.pem # Alpine
      links_allowed: false
      host_libraries: &glibc
        - ld-linux-x86-64.so.2
        - ld-linux-aarch64.so.1
        - libc.so.6
        - libdl.so.2
        - libm.so.6
        - libpthread.so.0
        - librt.so.1
      unpacked_mib: 150

  vulkan:
    plugins: [cpu, vulkan]
    image: server-vulkan
    gpu: &vulkan
      api: vulkan
      shader_features:
        - SPV_KHR_cooperative_matrix
        - SPV_NV_cooperative_matrix2
        - SPV_KHR_integer_dot_product
        - SPV_KHR_bfloat16
    platforms:
      linux-x64: { name: ubuntu-vulkan-x64, release: required, gpu_runner: gpu-vulkan }
      linux-arm64: { name: ubuntu-vulkan-arm64, checked: false, release: optional }
    limits:
      glibc: "2.28"
      oldest_image: *bullseye
      links_allowed: false
      host_libraries: *glibc
      unpacked_mib: 250

  cuda-12.4:
    plugins: [cpu, cuda-12.4]
    image: server-cuda
    gpu: &cuda-12-cards { api: cuda, archs: ["61", "70", "75", "80", "86", "89", 90+ptx] }
    platforms:
      linux-x64: { name: "ubuntu-cuda-{version}-x64", release: required, gpu_runner: gpu-nvidia }
    limits: &cuda-limits
      glibc: "2.28"
      oldest_image: *bullseye
      links_allowed: false
      host_libraries: *glibc
      unpacked_mib: 1600

  cuda-13:
    plugins: [cpu, cuda-13]
    image: server-cuda13
    gpu: { api: cuda, archs: ["75", "80", "86", "89", 90+ptx, "100", "103", 120a] }
    platforms:
      linux-x64:
        { name: "ubuntu-cuda-{version}-x64", checked: false, release: optional, gpu_runner: gpu-nvidia }
    limits: *cuda-limits

  rocm:
    plugins: [cpu, rocm]
    image: server-rocm
    gpu:
      api: hip
      archs:
        [gfx908, gfx90a, gfx942, gfx1030, gfx1100, gfx1101, gfx1102, gfx1150, gfx1151, gfx1200, gfx1201]
    platforms:
      linux-x64:
        { name: "ubuntu-rocm-{version}-x64", checked: false, release: optional, gpu_runner: gpu-amd }
    limits: { glibc: "2.28", links_allowed: false, host_libraries: *glibc, unpacked_mib: 1600 }

  metal:
    web_ui: { toolchain: xcode }
    core:
      toolchain: xcode
      cmake:
        GGML_METAL: "ON"
        GGML_METAL_EMBED_LIBRARY: "ON"
        GGML_CPU_ALL_VARIANTS: "ON"
        GGML_OPENMP: "OFF"
        GGML_RPC: "ON"
        GGML_RPC_RDMA: "OFF"
        LLAMA_OPENSSL: "ON"
        LLAMA_BUILD_EXAMPLES: "OFF"
        LLAMA_BUILD_TOOLS: "ON"
        LLAMA_BUILD_SERVER: "ON"
    gpu: { api: metal }
    platforms:
      macos-arm64: { name: macos-arm64, checked: false, release: optional, gpu_runner: gpu-apple }
    limits:
      macos: "13.3"
      links_allowed: false
      host_libraries:
        - libSystem.B.dylib
        - libc++.1.dylib
        - libobjc.A.dylib
        - Accelerate
        - CoreFoundation
        - Foundation
        - Metal
        - MetalKit
        - Security
      unpacked_mib: 150

  win-cpu:
    core: &mingw-core
      toolchain: mingw
      cmake: &windows-core-flags
        GGML_CPU: "OFF"
        GGML_OPENMP: "OFF"
        GGML_RPC: "ON"
        GGML_RPC_RDMA: "OFF"
        LLAMA_OPENSSL: "ON"
        LLAMA_BUILD_EXAMPLES: "OFF"
        LLAMA_BUILD_TOOLS: "ON"
        LLAMA_BUILD_SERVER: "ON"
    plugins: [mingw-cpu]
    platforms:
      win-x64: { name: win-cpu-x64, built_on: linux-x64, release: required, level: wine }
    limits:
      windows: "10"
      host_libraries: &windows
        - advapi32.dll
        - api-ms-win-crt-convert-l1-1-0.dll
        - api-ms-win-crt-environment-l1-1-0.dll
        - api-ms-win-crt-filesystem-l1-1-0.dll
        - api-ms-win-crt-heap-l1-1-0.dll
        - api-ms-win-crt-locale-l1-1-0.dll
        - api-ms-win-crt-math-l1-1-0.dll
        - api-ms-win-crt-private-l1-1-0.dll
        - api-ms-win-crt-runtime-l1-1-0.dll
        - api-ms-win-crt-stdio-l1-1-0.dll
        - api-ms-win-crt-string-l1-1-0.dll
        - api-ms-win-crt-time-l1-1-0.dll
        - api-ms-win-crt-utility-l1-1-0.dll
        - bcrypt.dll
        - crypt32.dll
        - kernel32.dll
        - shell32.dll
        - user32.dll
        - ws2_32.dll
      unpacked_mib: 150

  win-vulkan:
    core: *mingw-core
    plugins: [mingw-cpu, mingw-vulkan]
    gpu: *vulkan
    platforms:
      win-x64:
        name: win-vulkan-x64
        built_on: linux-x64
        release: optional
        gpu_runner: gpu-windows-vulkan
    limits: { windows: "10", host_libraries: *windows, unpacked_mib: 250 }

  win-cuda-12.4:
    web_ui: { toolchain: msvc }
    core:
      toolchain: msvc
      cmake: *windows-core-flags
      cannot_build: [test-mtp-checkpoint] # it needs -fno-access-control
    plugins: [msvc-cpu, msvc-cuda-12.4]
    gpu: *cuda-12-cards
    platforms:
      win-x64:
        name: "win-cuda-{version}-x64"
        checked: false
        release: optional
        gpu_runner: gpu-windows-nvidia
    limits: { windows: "10", host_libraries: *windows, unpacked_mib: 1600 }
