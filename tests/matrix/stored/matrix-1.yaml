# yaml-language-server: $schema=matrix.schema.json
# docs/matrix.md describes each key.
schema: 1
upstream: https://github.com/ggml-org/llama.cpp
default_pin: "1.0"

pins:
  "1.0":
    commit: f5e6915c28f10330885fcb9243a93ae98d3115ab
    version: 1.0.0-dev
    revision: 1
    series: "1.0"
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
    revision: 1
    series: "0.5"
    source_package:
      name: llama-cpp-python
      version: 0.3.36
      sha256: 832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e
    web_ui: &web-ui-in-tools { sources: tools/ui, app: tools/ui }
    tests: &tests-of-0-5
      # Unpatched, this commit's generator finds no backend in a build with plugins.
      - { program: test-llama-archs, args: *generate-models, needs_patches: true }
      - program: test-recurrent-state-rollback
        args: [--models, "{scratch}"]
        expect: "qwen35-dense.gguf .*PASS"
        needs_patches: true
      - *test-mtp-checkpoint

  # The commit on which the fix was first described. Only upstream's git has it.
  reference:
    commit: 2ca15f5404760548c39e7b92bd43116a09414a1a
    version: 0.5.0-dev
    revision: 1
    series: "0.5"
    checked: false
    web_ui: *web-ui-in-tools
    tests: *tests-of-0-5

series:
  "1.0": { folder: patches/1.0, mutants: patches/mutants.yaml }
  "0.5": { folder: patches/0.5, mutants: patches/mutants.yaml }

toolchains:
  gcc:
    kind: conda
    packages: [cmake=4, ninja, ccache, openssl=3, patchelf]
    platforms:
      linux-x64: [gxx_linux-64=14, sysroot_linux-64=2.28]
      linux-arm64: [gxx_linux-aarch64=14, sysroot_linux-aarch64=2.28]
    probes:
      - ["{triplet}-g++", --version]
      - ["{triplet}-ld", --version]
      - [cmake, --version]
      - [ninja, --version]
    bundle: [libstdc++.so.6, libgcc_s.so.1, libgomp.so.1, libssl.so.3, libcrypto.so.3]
    licences:
      openssl.txt: openssl/LICENSE.txt
      gcc-runtime-exception.txt: libgcc/gcc-libs/RUNTIME.LIBRARY.EXCEPTION
      gcc-runtime-GPL-3.0.txt: ccache/GPL-3.0.txt # GCC's own packages lack the text
  node:
    kind: conda
    packages: [nodejs=24]
    platforms: { linux-x64: [], linux-arm64: [] }
    probes:
      - [node, --version]
      - [npm, --version]

base_image: debian:12-slim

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

plugins:
  cpu:
    toolchain: gcc
    cmake: { GGML_CPU_ALL_VARIANTS: "ON" }
    target: ggml
    files: libggml-cpu*
    minimal_target: { linux-x64: ggml-cpu-haswell, linux-arm64: ggml-cpu-armv8.0_1 }

variants:
  cpu:
    plugins: [cpu]
    platforms:
      linux-x64: { name: ubuntu-x64 }
      linux-arm64: { name: ubuntu-arm64, checked: false }
    limits:
      glibc: "2.28"
      host_libraries:
        - ld-linux-x86-64.so.2
        - ld-linux-aarch64.so.1
        - libc.so.6
        - libdl.so.2
        - libm.so.6
        - libpthread.so.0
        - librt.so.1
      unpacked_mib: 150
